//! The stepper's loads and stores, each of which goes through `Memory` with its exact address.

use trapbox_machine::{Access, DataAccess, MemoryFault, memory::PAGE_SIZE};

use crate::run::Run;

/// In pages. Unicorn tells hooks only physical addresses, so each virtual page borrows one of these.
const SLOTS: usize = 4096;
/// More than one instruction can touch.
const SPARE_SLOTS: usize = 256;
pub const WINDOW_SIZE: u64 = (SLOTS + SPARE_SLOTS) as u64 * PAGE_SIZE;

#[derive(Default)]
pub struct Bus {
    /// The virtual page in each slot of the window.
    slots: Vec<u64>,
    /// The address and the bytes of the last load, which Unicorn then collects in aligned pieces.
    loaded: (u64, u64),
    accesses: Vec<DataAccess>,
    /// The first. The rest of the instruction then runs to no effect, since Unicorn can't be stopped at any access.
    pub fault: Option<MemoryFault>,
}

impl Bus {
    /// Readies it for the next instruction. Returns whether the TLB must be flushed.
    pub fn reset(&mut self) -> bool {
        self.accesses.clear();
        self.fault = None;
        let is_full = self.slots.len() >= SLOTS;
        if is_full {
            self.slots.clear();
        }
        is_full
    }

    /// Gives a virtual page an offset in the window.
    pub fn place(&mut self, page: u64) -> u64 {
        self.slots.push(page);
        (self.slots.len() as u64 - 1) * PAGE_SIZE
    }

    fn address(&self, offset: u64) -> u64 {
        self.slots[(offset / PAGE_SIZE) as usize] + offset % PAGE_SIZE
    }

    pub fn load(&mut self, run: &mut Run<'_>, offset: u64, size: usize) {
        let (address, mut bytes) = (self.address(offset), [0; 8]);
        if self.fault.is_none() {
            self.fault = run.memory.read(run.space, run.arch.untagged(address), &mut bytes[..size]).err();
            self.record(run, Access::Read, address, size);
        }
        self.loaded = (address, u64::from_le_bytes(bytes));
    }

    /// The part of the last load that lies at `offset` and after.
    pub fn loaded_piece(&self, offset: u64) -> u64 {
        let (address, value) = self.loaded;
        match self.address(offset).wrapping_sub(address) as i32 {
            distance @ 0..8 => value >> (8 * distance),
            distance @ -7..0 => value << (8 * -distance),
            _ => 0,
        }
    }

    pub fn store(&mut self, run: &mut Run<'_>, offset: u64, size: usize, value: u64) {
        let address = self.address(offset);
        if self.fault.is_none() {
            self.fault = run.memory.write(run.space, run.arch.untagged(address), &value.to_le_bytes()[..size]).err();
            self.record(run, Access::Write, address, size);
        }
    }

    fn record(&mut self, run: &Run<'_>, access: Access, address: u64, size: usize) {
        if !run.probes.watches.is_empty() {
            self.accesses.push(DataAccess { access, address: run.arch.untagged(address), size: size as u64 });
        }
    }

    /// The instruction's accesses that a watch covers, with adjacent ones joined. Loads come first.
    pub fn watched(&mut self, run: &Run<'_>) -> Vec<DataAccess> {
        self.accesses.sort_by_key(|access| (access.access == Access::Write, access.address));
        self.accesses.dedup_by(|next, joined| {
            let touches = next.access == joined.access && next.address - joined.address <= joined.size;
            if touches {
                joined.size = joined.size.max(next.address - joined.address + next.size);
            }
            touches
        });
        self.accesses.iter().copied().filter(|access| run.probes.is_watched(access)).collect()
    }
}
