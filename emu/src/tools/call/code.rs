//! Raw machine code, as a JIT would make it.

use trapbox_machine::Arch;

use super::paste::{self, Pasted, Reading, Unit};
use crate::{Error, Prot, Sandbox};

/// Machine code for [`Sandbox::load`], and where and how to map it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Code {
    source: Source,
    thumb: bool,
    at: Option<u64>,
    prot: Prot,
}

#[derive(Clone, Debug)]
enum Source {
    Bytes(Vec<u8>),
    Text(String, Unit),
}

impl Code {
    fn new(source: Source) -> Self {
        Self { source, thumb: false, at: None, prot: Prot::ReadExecute }
    }

    /// These very bytes.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Source::Bytes(bytes.into()))
    }

    /// Bytes in memory order, written as `--hex` takes them: bare hex, an array or a string from source code, or a
    /// listing. `{NAME}` stands for the address of that stub or symbol.
    pub fn hex(text: impl Into<String>) -> Self {
        Self::new(Source::Text(text.into(), Unit::Bytes))
    }

    /// Instructions as a listing prints them, written as `--words` takes them.
    pub fn words(text: impl Into<String>) -> Self {
        Self::new(Source::Text(text.into(), Unit::Words))
    }

    /// Says that this is Thumb code, so its pointer has the low bit set.
    pub fn thumb(self) -> Self {
        Self { thumb: true, ..self }
    }

    /// The address of its first byte. By default it starts a page wherever there is room.
    pub fn at(self, address: u64) -> Self {
        Self { at: Some(address), ..self }
    }

    /// The protection of its pages. The default is `r-x`.
    pub fn prot(self, prot: Prot) -> Self {
        Self { prot, ..self }
    }

    /// Every `{NAME}` in the text, which is known before the architecture is.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let text = if let Source::Text(text, _) = &self.source { text.as_str() } else { "" };
        text.match_indices('{').filter_map(|(at, _)| paste::hole(&text[at..]).map(str::to_owned))
    }

    pub(crate) fn read(&self, arch: Arch) -> Result<Pasted, Error> {
        if self.thumb && arch != Arch::Arm {
            return Err(Error::invalid(format!("only arm has Thumb code, and this is {arch}")));
        }
        match &self.source {
            Source::Bytes(bytes) if bytes.is_empty() => Err(Error::invalid("the code is empty")),
            Source::Bytes(bytes) => Ok(Pasted { bytes: bytes.clone(), holes: Vec::new() }),
            Source::Text(text, unit) => paste::parse(text, Reading { unit: *unit, arch, thumb: self.thumb }),
        }
    }
}

/// ARM code nearly always starts with an unconditional instruction. Thumb code returns with `bx lr` or `pop {.., pc}`.
fn looks_like_thumb(bytes: &[u8]) -> bool {
    let has_return = bytes.chunks_exact(2).any(|half| half == [0x70, 0x47] || half[1] == 0xbd);
    has_return && bytes.get(3).is_none_or(|byte| byte >> 4 != 0xe)
}

impl Sandbox {
    /// Puts code in pages of its own, with the instruction cache flushed. Returns a function pointer to its start.
    ///
    /// ```
    /// use trapbox::{Arch, Cause, Code, Prot, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::Arm)?;
    /// let thunk = sandbox.load(Code::words("4770").thumb().at(0x80000).prot(Prot::ReadWrite))?; // bx lr
    /// assert_eq!(thunk, 0x80001);
    /// assert_eq!(sandbox.call(thunk).run()?.fault.unwrap().cause, Cause::NotExecutable);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn load(&mut self, code: Code) -> Result<u64, Error> {
        let arch = self.machine_arch();
        let Pasted { mut bytes, holes } = code.read(arch)?;
        for (offset, name) in holes {
            let address = self.address_of(&name)?.to_le_bytes();
            bytes[offset..][..arch.word_size()].copy_from_slice(&address[..arch.word_size()]);
        }
        self.host_page()?;
        let start = match code.at {
            Some(address) if arch == Arch::Arm && address & 1 == 1 => {
                return Err(Error::invalid(format!(
                    "{address:#x} is odd: give the code's address, and say Thumb apart"
                )));
            }
            Some(address) => self.map_at(address, bytes.len() as u64, code.prot).map(|()| address)?,
            None => self.map(bytes.len() as u64, code.prot)?,
        };
        self.write(start, &bytes)?;
        if arch == Arch::Arm && !code.thumb && looks_like_thumb(&bytes) {
            self.state.calls.suspected_thumb = Some(start);
        }
        Ok(start | u64::from(code.thumb))
    }
}
