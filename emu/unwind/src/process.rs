//! What the unwinder asks of its target.

use trapbox_machine::Arch;

use crate::{End, Module};

/// A stopped program: a live process, a core file or an emulated guest. All addresses are run-time ones.
pub trait Process {
    /// Fills `buffer` from the target's memory, and says whether all of it could be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;

    /// The module whose code holds `address`. It is asked for every frame, so keep modules and clone them.
    fn module(&self, address: u64) -> Option<Module>;

    /// Whether `address` is executable. A target with generated code, which no module holds, overrides this.
    fn is_code(&self, address: u64) -> bool {
        self.module(address).is_some()
    }
}

impl dyn Process + '_ {
    pub(crate) fn number(&self, address: u64, size: usize) -> Result<u64, End> {
        let mut bytes = [0; 8];
        let is_read = self.read(address, &mut bytes[..size.min(8)]);
        if is_read { Ok(u64::from_le_bytes(bytes)) } else { Err(End::UnreadableMemory(address)) }
    }

    pub(crate) fn word(&self, arch: Arch, address: u64) -> Result<u64, End> {
        self.number(address & arch.word_mask(), arch.word_size())
    }

    /// The code at `address`: as much as the longest instruction takes, or less where the code ends.
    /// Core files leave code out, so the module's file stands in for memory.
    pub(crate) fn code<'a>(&self, address: u64, buffer: &'a mut [u8; 16]) -> &'a [u8] {
        let lengths = std::iter::once(buffer.len()).chain((1..buffer.len()).rev());
        let length = lengths.into_iter().find(|&length| self.read(address, &mut buffer[..length]));
        let length = length.or_else(|| Some(self.module(address)?.read_file(address, buffer)));
        &buffer[..length.unwrap_or(0)]
    }
}
