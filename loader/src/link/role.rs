//! Which output section an object's section belongs in.

use std::collections::HashMap;

use object::elf;
use trapbox_machine::{Arch, Prot};

use super::{object::Section, resolve::Program};

/// What an output section is for, in the order of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Headers,
    Interpreter,
    Hash,
    DynamicSymbols,
    DynamicStrings,
    SymbolVersions,
    VersionsNeeded,
    DynamicRelocations,
    Code,
    Veneers,
    Constants,
    EhFrameHeader,
    EhFrame,
    Exidx,
    WritableCode,
    ThreadLocal,
    PreinitArray,
    InitArray,
    FiniArray,
    Dynamic,
    Got,
    /// Constants that hold pointers. The dynamic loader protects them once it has filled those.
    RelocatedConstants,
    Data,
    /// Variables of libraries that the code expects at a fixed distance.
    Copies,
    Zeros,
    /// What x86_64's medium code model may put out of the reach of 32 bits.
    LargeZeros,
    Debug,
}

impl Role {
    pub fn prot(self) -> Prot {
        match self {
            Self::Code | Self::Veneers => Prot::RX,
            Self::WritableCode => Prot::RWX,
            Self::Debug => Prot::empty(),
            _ if self >= Self::ThreadLocal => Prot::RW,
            _ => Prot::READ,
        }
    }

    pub fn is_zeros(self) -> bool {
        matches!(self, Self::Copies | Self::Zeros | Self::LargeZeros)
    }

    /// Whether `--section` can put it elsewhere.
    pub fn is_movable(self) -> bool {
        use Role::*;
        matches!(self, Code | WritableCode | Constants | RelocatedConstants | Data | Zeros | LargeZeros)
    }

    /// One that allows all that either does.
    fn joined(self, other: Self) -> Self {
        match self.prot() | other.prot() {
            _ if self == other => self,
            prot if prot == Prot::RWX => Self::WritableCode,
            prot if prot == Prot::RX => Self::Code,
            _ => Self::Data,
        }
    }
}

/// Whether `name` is `family`, or a member such as `.text.startup` is of `.text`.
pub fn belongs_to(name: &str, family: &str) -> bool {
    name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub struct Classifier<'a> {
    arch: Arch,
    is_static: bool,
    /// `__start_NAME` and `__stop_NAME` enclose all sections of that name, whatever their flags.
    enclosed: HashMap<&'a str, Role>,
}

impl<'a> Classifier<'a> {
    pub fn new(program: &Program<'a>) -> Self {
        let mut enclosed = HashMap::new();
        for (_, section) in program.sections().filter(|(_, section)| !section.name.contains('.')) {
            if let Some(role) = Some(by_flags(section, program.arch).0).filter(|role| role.is_movable()) {
                enclosed.entry(section.name).and_modify(|all: &mut Role| *all = all.joined(role)).or_insert(role);
            }
        }
        Self { arch: program.arch, is_static: program.interpreter.is_none(), enclosed }
    }

    /// The role and the name of its output section.
    pub fn classify(&self, section: &Section<'a>) -> (Role, &'a str) {
        match by_flags(section, self.arch) {
            (Role::RelocatedConstants, name) if self.is_static => (Role::Constants, name),
            (role, name) if role.is_movable() => (self.enclosed.get(name).copied().unwrap_or(role), name),
            other => other,
        }
    }
}

fn by_flags<'a>(section: &Section<'a>, arch: Arch) -> (Role, &'a str) {
    const FAMILIES: [&str; 10] = [
        ".text",
        ".rodata",
        ".srodata",
        ".data.rel.ro",
        ".data",
        ".sdata",
        ".bss",
        ".sbss",
        ".gcc_except_table",
        ".ARM.extab",
    ];
    let (name, writable) = (section.name, section.flags.contains(elf::SHF_WRITE));
    let role = match section.kind {
        _ if !section.is_loaded() => return (Role::Debug, name),
        _ if section.flags.contains(elf::SHF_TLS) => return (Role::ThreadLocal, ".tdata"),
        _ if name == ".eh_frame" => return (Role::EhFrame, name),
        elf::SHT_ARM_EXIDX if arch == Arch::Arm => return (Role::Exidx, ".ARM.exidx"),
        kind if kind == elf::SHT_PREINIT_ARRAY || name == ".preinit_array" => {
            return (Role::PreinitArray, ".preinit_array");
        }
        kind if kind == elf::SHT_INIT_ARRAY || belongs_to(name, ".init_array") => {
            return (Role::InitArray, ".init_array");
        }
        kind if kind == elf::SHT_FINI_ARRAY || belongs_to(name, ".fini_array") => {
            return (Role::FiniArray, ".fini_array");
        }
        _ if section.is_code() && writable => Role::WritableCode,
        _ if section.is_code() => Role::Code,
        elf::SHT_NOBITS if belongs_to(name, ".lbss") => return (Role::LargeZeros, ".lbss"),
        elf::SHT_NOBITS => Role::Zeros,
        _ if belongs_to(name, ".data.rel.ro") => Role::RelocatedConstants,
        _ if writable => Role::Data,
        _ => Role::Constants,
    };
    (role, FAMILIES.into_iter().find(|family| belongs_to(name, family)).unwrap_or(name))
}

/// Lower numbers come first in the array, and sections without a number last.
pub fn priority(name: &str) -> u32 {
    match name.rsplit_once('.').and_then(|(family, number)| Some((family, number.parse::<u16>().ok()?))) {
        Some((".ctors" | ".dtors", number)) => u32::from(u16::MAX - number),
        Some((_, number)) => number.into(),
        None => u32::MAX,
    }
}
