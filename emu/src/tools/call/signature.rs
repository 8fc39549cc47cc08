//! The parameters of a stub, as in `log(str, i32, f64)`.

use super::{
    Returns,
    convention::{Class, Convention, Location},
    stubs::return_address,
};
use crate::{Error, ground::names, investigation::checks::abi::Malformed, report::guest_text, runner::Now};

/// The most bytes of a string that are shown.
const LONGEST_STRING: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parameter {
    Number(Returns),
    Pointer,
    Str,
    Ellipsis,
}

/// `None` where nothing was declared: then every integer argument register counts.
#[derive(Clone)]
pub(super) struct Signature(Option<Vec<Parameter>>);

/// The name in `NAME` or `NAME(TYPE, ...)`.
pub(super) fn name_of(declaration: &str) -> &str {
    declaration.split('(').next().unwrap_or_default().trim()
}

impl Parameter {
    fn class(&self) -> Class {
        match self {
            Self::Number(number) => number.class(),
            Self::Pointer | Self::Str => Class::Word,
            Self::Ellipsis => Class::Ellipsis,
        }
    }

    fn show(self, bits: u64, now: &Now<'_>) -> Option<String> {
        let mut bytes = [0; LONGEST_STRING];
        let mapped = if self == Self::Str { now.memory.peek(now.space, bits, &mut bytes) } else { 0 };
        match self {
            Self::Number(number) => number.show(bits, now.arch),
            Self::Str if mapped > 0 => {
                let end = bytes[..mapped].iter().position(|&byte| byte == 0);
                let text = guest_text(&bytes[..end.unwrap_or(mapped)]);
                Some(format!("\"{}\"{}", text.escape_debug(), if end.is_none() { "..." } else { "" }))
            }
            Self::Pointer | Self::Str => Some(format!("{bits:#x}")),
            Self::Ellipsis => None,
        }
    }
}

impl Signature {
    pub const UNDECLARED: Self = Self(None);

    pub fn of(declaration: &str) -> Result<Self, Error> {
        let Some((_, rest)) = declaration.split_once('(') else { return Ok(Self::UNDECLARED) };
        let unclosed = || Error::invalid(format!("{declaration:?} should be like NAME(i32, str): it lacks its `)`"));
        let list = rest.trim_end().strip_suffix(')').ok_or_else(unclosed)?;
        let numbers = Returns::NAMES.into_iter().filter(|(number, _)| *number != Returns::Void);
        let others = [(Parameter::Pointer, "ptr"), (Parameter::Str, "str"), (Parameter::Ellipsis, "...")];
        let choices: Vec<_> = numbers.map(|(number, name)| (Parameter::Number(number), name)).chain(others).collect();
        let types = list.split(',').filter(|_| !matches!(list.trim(), "" | "void"));
        let parameters: Vec<_> = types.map(|name| names::choose("type", name, &choices)).collect::<Result<_, _>>()?;
        if parameters.iter().skip_while(|it| **it != Parameter::Ellipsis).any(|it| it.class() == Class::F32) {
            return Err(Error::invalid(format!("{declaration:?} has an f32 after its `...`, where C passes an f64")));
        }
        Ok(Self(Some(parameters)))
    }

    pub fn is_declared(&self) -> bool {
        self.0.is_some()
    }

    pub fn convention(&self, usual: Convention) -> Convention {
        usual.for_function(self.0.iter().flatten().map(Parameter::class))
    }

    /// The arguments of the function that is being entered: their bits, and how a report shows them.
    pub fn read(&self, now: &Now<'_>, convention: Convention) -> (Vec<u64>, Vec<String>) {
        let registers = &[Parameter::Pointer; 8][..now.arch.convention().arguments.len()];
        let mut allocator = convention.allocator();
        let read = |parameter: &Parameter| {
            let class = parameter.class();
            let mut bits =
                convention.load(allocator.next(class), class, now.registers, |offset| read_stack(now, offset));
            if let Parameter::Number(number) = parameter {
                bits &= number.mask();
            }
            Some((bits, parameter.show(bits, now)?))
        };
        self.0.as_deref().unwrap_or(registers).iter().filter_map(read).unzip()
    }

    /// The first declared argument that isn't extended or NaN-boxed as it must be.
    pub fn malformed(&self, now: &Now<'_>, convention: Convention, stub: &str) -> Option<Malformed> {
        let mut allocator = convention.allocator();
        let placed = self.0.iter().flatten().map(|parameter| (*parameter, allocator.next(parameter.class())));
        placed.filter(|(parameter, _)| *parameter != Parameter::Ellipsis).enumerate().find_map(|(position, placed)| {
            let (Parameter::Number(number), location) = placed else { return None };
            // Older versions of clang, such as 14, don't extend what they pass on riscv64's stack.
            if matches!(location, Location::Stack(_)) && !now.target().is_generated(return_address(now)) {
                return None;
            }
            let what = || format!("argument {position} of {stub}");
            convention.malformed((number, location), what, now.registers, |offset| read_stack(now, offset))
        })
    }
}

/// The 8 bytes at this offset among the stack arguments of the function that is being entered.
fn read_stack(now: &Now<'_>, offset: usize) -> u64 {
    let mut bytes = [0; 8];
    let address = now.registers.sp(now.arch).wrapping_add(now.arch.pushed_by_call() + offset as u64);
    now.memory.peek(now.space, address, &mut bytes);
    u64::from_le_bytes(bytes)
}
