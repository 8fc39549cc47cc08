//! Memory as one instruction sees it: without tags in its addresses, and with a record of its accesses.

use trapbox_machine::{Access, Arch, DataAccess, Memory, MemoryFault, SpaceId};

use crate::ir::{Bus, Usage};

pub struct WatchedMemory<'a> {
    pub memory: &'a mut Memory,
    pub space: SpaceId,
    arch: Arch,
    /// `None` where nobody watches.
    accesses: Option<Vec<DataAccess>>,
}

impl<'a> WatchedMemory<'a> {
    pub fn new(memory: &'a mut Memory, space: SpaceId, arch: Arch, is_watched: bool) -> Self {
        Self { memory, space, arch, accesses: is_watched.then(Vec::new) }
    }

    pub fn into_accesses(self) -> impl Iterator<Item = DataAccess> {
        self.accesses.into_iter().flatten()
    }

    /// Checks the bytes at `address`, and reads them if they are to be loaded. Returns the address without its tag.
    pub fn locate(&mut self, usage: Usage, address: u64, buffer: &mut [u8]) -> Result<u64, MemoryFault> {
        let address = self.arch.untagged(address);
        if matches!(usage, Usage::Read | Usage::Modify | Usage::MayRead) {
            self.memory.read(self.space, address, buffer)?;
        }
        if usage.needs_write_permission() {
            self.memory.prepare_write(self.space, address, buffer.len())?;
        }
        for access in usage.accesses() {
            self.record(*access, address, buffer.len());
        }
        Ok(address)
    }

    fn record(&mut self, access: Access, address: u64, size: usize) {
        let Some(accesses) = &mut self.accesses else { return };
        match accesses.last_mut() {
            Some(last) if last.access == access && last.address.wrapping_add(last.size) == address => {
                last.size += size as u64;
            }
            _ => accesses.push(DataAccess { access, address, size: size as u64 }),
        }
    }
}

impl Bus for WatchedMemory<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.locate(Usage::Read, address, buffer).map(drop)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        let address = self.arch.untagged(address);
        self.record(Access::Write, address, bytes.len());
        self.memory.write(self.space, address, bytes)
    }
}
