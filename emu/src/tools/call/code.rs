//! Raw machine code, as a JIT would make it.

use trapbox_machine::{Arch, Mode};

use super::Caller;
use crate::{
    Error, Prot,
    ground::paste::{self, Pasted, Reading, Unit},
};

/// Machine code for [`Sandbox::load`](crate::Sandbox::load), and where and how to map it.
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

impl Caller<'_> {
    pub(super) fn load(&mut self, code: Code) -> Result<u64, Error> {
        let arch = self.sandbox.machine_arch();
        let Pasted { mut bytes, holes } = code.read(arch)?;
        for (offset, name) in holes {
            let address = self.address_of(&name)?.to_le_bytes();
            bytes[offset..][..arch.word_size()].copy_from_slice(&address[..arch.word_size()]);
        }
        self.host_page()?;
        let start = match code.at {
            Some(address) if arch.code_mode(address) == Mode::Thumb => {
                return Err(Error::invalid(format!(
                    "{address:#x} is odd: give the code's address, and say Thumb apart"
                )));
            }
            Some(address) => self.sandbox.map_at(address, bytes.len() as u64, code.prot).map(|()| address)?,
            None => self.sandbox.map(bytes.len() as u64, code.prot)?,
        };
        self.sandbox.write(start, &bytes)?;
        if arch == Arch::Arm && !code.thumb && looks_like_thumb(&bytes) {
            self.calls_mut().suspected_thumb = Some(start);
        }
        Ok(if code.thumb { Mode::Thumb.pointer_to(start) } else { start })
    }
}
