//! One whole call, as the command line and `trapbox.toml` describe it.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use trapbox_machine::{Arch, Register, Slot};

use super::{Caller, Code, Function, Returns, files::read_file, signature::name_of};
use crate::{Arg, Builder, Error, Prot, Sandbox, sandbox::named_register};

/// Each field is the option of `trapbox call` with that name. Paths start from the builder's current folder.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub files: Vec<PathBuf>,
    pub symbol: Option<String>,
    pub arch: Option<Arch>,
    pub hex: Option<String>,
    pub words: Option<String>,
    pub raw: Option<PathBuf>,
    pub thumb: bool,
    pub at: Option<u64>,
    pub prot: Option<Prot>,
    pub args: Vec<Arg>,
    pub returns: Returns,
    pub stubs: Vec<Named>,
    pub sections: Vec<Named>,
    pub registers: Vec<Named>,
}

/// `NAME[=VALUE]`.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub name: String,
    pub value: Option<Arg>,
}

impl FromStr for Named {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        if name.trim().is_empty() {
            return Err(Error::invalid(format!("{text:?} has no name before its `=`")));
        }
        Ok(Self { name: name.trim().to_owned(), value: value.map(str::parse).transpose()? })
    }
}

/// Refuses the two kinds of file that are given to `--raw` by mistake, and would run as nonsense.
fn read_raw(builder: &Builder, path: &Path) -> Result<Vec<u8>, Error> {
    let (bytes, name) = (read_file(builder, path)?, path.display());
    let is_hex_text = |byte: &u8| byte.is_ascii_hexdigit() || byte.is_ascii_whitespace() || b"x,\\".contains(byte);
    if bytes.starts_with(b"\x7fELF") {
        Err(Error::invalid(format!("{name} is an ELF file: give it without --raw, and with --symbol NAME")))
    } else if bytes.len() >= 8 && bytes.iter().all(is_hex_text) {
        Err(Error::invalid(format!("{name} is text, not machine code: use --hex \"$(cat {name})\"")))
    } else {
        Ok(bytes)
    }
}

impl Request {
    /// Loads everything, and stops before the function's first instruction. [`Caller::run_and_finish`] goes on.
    pub fn start(&self, builder: Builder) -> Result<Sandbox, Error> {
        let code = self.code(&builder)?;
        let mut sandbox = self.sandbox(builder, code.as_ref())?;
        // Where start-up has failed, that is what there is to report.
        if sandbox.guest().end.is_some() {
            return Ok(sandbox);
        }
        let function = match (code, &self.symbol) {
            (Some(code), _) => Function::Address(sandbox.load(code)?),
            (None, symbol) => Function::Name(symbol.clone().unwrap_or_default()),
        };
        let registers = self.register_values(&mut sandbox)?;
        // The call takes its stack and the values to preserve from these, and then overwrites some.
        registers.iter().try_for_each(|&(register, bits)| sandbox.set_register(register.name, bits))?;
        sandbox.call(function).args(self.args.iter().cloned()).returns(self.returns).start()?;
        let (sp, is_live) = (Slot::Gpr(sandbox.machine_arch().convention().sp), sandbox.guest().end.is_none());
        for (register, bits) in registers.into_iter().filter(|(register, _)| is_live && register.slot != sp) {
            sandbox.set_register(register.name, bits)?;
        }
        Ok(sandbox)
    }

    fn register_values(&self, sandbox: &mut Sandbox) -> Result<Vec<(&'static Register, u64)>, Error> {
        let arch = sandbox.machine_arch();
        let value_of = |Named { name, value }: &Named| {
            let value = value.as_ref().ok_or_else(|| Error::invalid(format!("--register takes {name}=VALUE")))?;
            let register = named_register(arch, name)?;
            if register.slot == Slot::Pc || Some(register.slot) == arch.convention().link.map(Slot::Gpr) {
                return Err(Error::invalid(format!("--register can't set {name}: the call needs it")));
            }
            let scalar = Caller::new(sandbox).scalar(value)?.0;
            Ok((register, if let Slot::Half(_) = register.slot { scalar.boxed(arch) } else { scalar.bits }))
        };
        self.registers.iter().map(value_of).collect()
    }

    /// `None` where a symbol is to be called.
    fn code(&self, builder: &Builder) -> Result<Option<Code>, Error> {
        let mut code = match (&self.symbol, &self.hex, &self.words, &self.raw) {
            (Some(_), None, None, None) if self.thumb || self.prot.is_some() => {
                return Err(Error::invalid("--thumb and --prot are for raw code: a file says both by itself"));
            }
            (Some(_), None, None, None) => return Ok(None),
            (None, Some(text), None, None) => Code::hex(text),
            (None, None, Some(text), None) => Code::words(text),
            (None, None, None, Some(path)) => Code::bytes(read_raw(builder, path)?),
            (None, None, None, None) if !self.files.is_empty() => {
                return Err(Error::invalid("say which function to call, with --symbol NAME"));
            }
            _ => {
                return Err(Error::invalid("say what to call, with exactly one of --symbol, --hex, --words and --raw"));
            }
        };
        code = code.prot(self.prot.unwrap_or(Prot::ReadExecute));
        code = self.at.into_iter().fold(code, Code::at);
        Ok(Some(if self.thumb { code.thumb() } else { code }))
    }

    fn sandbox(&self, mut builder: Builder, code: Option<&Code>) -> Result<Sandbox, Error> {
        for Named { name, value } in &self.stubs {
            builder = builder.stub(name, value.clone().unwrap_or(Arg::Void));
        }
        for Named { name, value } in &self.sections {
            let Some(Arg::Word(address @ 0..)) = value else {
                return Err(Error::invalid(format!("--section takes {name}=ADDRESS")));
            };
            builder = builder.section(name, *address as u64);
        }
        match (self.arch, self.files.is_empty(), code) {
            (None, true, Some(_)) => {
                return Err(Error::invalid("say what the code is for, with --arch riscv64, aarch64, arm or x86_64"));
            }
            (None, true, None) => {
                return Err(Error::invalid("give the files that hold the symbol, or --arch for the C library"));
            }
            _ => builder.link.arch = self.arch,
        }
        let values = self.args.iter().chain(self.stubs.iter().chain(&self.registers).flat_map(|named| &named.value));
        let symbols = values.filter_map(|value| if let Arg::Symbol(name) = value { Some(name.clone()) } else { None });
        let mut roots: Vec<String> = code.into_iter().flat_map(Code::names).chain(symbols).collect();
        roots.retain(|root| self.stubs.iter().all(|stub| name_of(&stub.name) != root));
        roots.extend(self.symbol.clone());
        if let Some(arch) = self.arch.filter(|_| self.files.is_empty() && roots.is_empty() && self.sections.is_empty())
        {
            return builder.empty(crate::Arch::of(arch));
        }
        builder = roots.into_iter().fold(builder, Builder::require);
        builder = self.at.filter(|_| code.is_none()).into_iter().fold(builder, Builder::base);
        builder.files(&self.files)
    }
}
