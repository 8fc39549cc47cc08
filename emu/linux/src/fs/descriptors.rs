//! The tables of descriptors.

use std::rc::Rc;

use trapbox_machine::Memory;

use super::{FileId, Files, OpenFlags, locks::LockOwner};
use crate::Errno;

const SLOT_SIZE: u64 = size_of::<Option<Descriptor>>() as u64;

/// Names a table of descriptors: what `CLONE_FILES` shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableId(u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub file: FileId,
    pub close_on_exec: bool,
}

#[derive(Clone, Default)]
pub(super) struct Descriptors {
    slots: Rc<Vec<Option<Descriptor>>>,
    /// All below this are in use.
    lowest_free: usize,
    users: u32,
}

impl Files {
    /// With the standard streams open.
    pub fn first_table(&mut self, memory: &mut Memory) -> TableId {
        let table = TableId(self.tables.insert(Descriptors { users: 1, ..Descriptors::default() }));
        for number in 0..3 {
            let file = self.open_stream(number, memory);
            self.set_descriptor(table, number, Some(Descriptor { file, close_on_exec: false }), memory);
        }
        table
    }

    pub fn share_table(&mut self, table: TableId) -> TableId {
        self.tables.get_mut(table.0).users += 1;
        table
    }

    pub fn copy_table(&mut self, table: TableId) -> TableId {
        let copy = Descriptors { users: 1, ..self.tables.get(table.0).clone() };
        for descriptor in copy.slots.iter().flatten() {
            self.reference(descriptor.file);
        }
        self.buffered += copy.slots.len() as u64 * SLOT_SIZE;
        TableId(self.tables.insert(copy))
    }

    /// Gives up `table` for one that nobody else uses.
    pub fn unshare_table(&mut self, table: TableId) -> TableId {
        if self.tables.get(table.0).users == 1 {
            return table;
        }
        self.tables.get_mut(table.0).users -= 1;
        self.copy_table(table)
    }

    pub fn release_table(&mut self, table: TableId, memory: &mut Memory) {
        self.tables.get_mut(table.0).users -= 1;
        if self.tables.get(table.0).users == 0 {
            self.close_where(table, memory, |_, _| true);
            self.buffered -= self.tables.remove(table.0).slots.len() as u64 * SLOT_SIZE;
        }
    }

    /// Returns the table that the new program uses, which nobody shares.
    pub fn close_on_exec(&mut self, table: TableId, memory: &mut Memory) -> TableId {
        let table = self.unshare_table(table);
        self.close_where(table, memory, |_, descriptor| descriptor.close_on_exec);
        table
    }

    pub(super) fn close_where(
        &mut self,
        table: TableId,
        memory: &mut Memory,
        chosen: impl Fn(usize, Descriptor) -> bool,
    ) {
        let numbers: Vec<_> =
            self.descriptors(table).filter(|&(number, descriptor)| chosen(number, descriptor)).collect();
        for (number, _) in numbers {
            self.set_descriptor(table, number, None, memory);
        }
    }

    pub fn descriptors(&self, table: TableId) -> impl Iterator<Item = (usize, Descriptor)> {
        self.tables.get(table.0).slots.iter().enumerate().filter_map(|(number, slot)| Some((number, (*slot)?)))
    }

    /// How many descriptors Linux's table would have room for.
    pub(super) fn table_size(&self, table: TableId) -> usize {
        self.tables.get(table.0).slots.len().next_power_of_two().max(64)
    }

    pub fn descriptor(&self, table: TableId, number: i32) -> Result<Descriptor, Errno> {
        self.tables.get(table.0).slots.get(number as usize).copied().flatten().ok_or(Errno::EBADF)
    }

    /// The lowest free number from `lowest` on.
    pub(super) fn free_descriptor(&mut self, table: TableId, lowest: usize) -> usize {
        let Descriptors { slots, lowest_free, .. } = self.tables.get_mut(table.0);
        let first_free = |start: usize| {
            (start..slots.len()).find(|&number| slots[number].is_none()).unwrap_or(slots.len().max(start))
        };
        *lowest_free = first_free(*lowest_free);
        first_free(lowest.max(*lowest_free))
    }

    pub(super) fn set_close_on_exec(&mut self, table: TableId, number: usize, close_on_exec: bool) {
        if let Some(Some(descriptor)) = Rc::make_mut(&mut self.tables.get_mut(table.0).slots).get_mut(number) {
            descriptor.close_on_exec = close_on_exec;
        }
    }

    pub fn close(&mut self, table: TableId, number: i32, memory: &mut Memory) -> Result<(), Errno> {
        self.descriptor(table, number)?;
        self.set_descriptor(table, number as usize, None, memory);
        Ok(())
    }

    /// Takes over the caller's reference, and closes what was there.
    pub(super) fn set_descriptor(
        &mut self,
        table: TableId,
        number: usize,
        new: Option<Descriptor>,
        memory: &mut Memory,
    ) {
        let descriptors = self.tables.get_mut(table.0);
        descriptors.lowest_free = descriptors.lowest_free.min(number);
        let slots = Rc::make_mut(&mut descriptors.slots);
        if slots.len() <= number {
            self.buffered += (number + 1 - slots.len()) as u64 * SLOT_SIZE;
            slots.resize(number + 1, None);
        }
        if let Some(Descriptor { file, .. }) = std::mem::replace(&mut slots[number], new) {
            if !self.file(file).flags.contains(OpenFlags::PATH) {
                self.unlock_all(self.file(file).inode, LockOwner::Table(table), memory);
                self.stop_watching_folder(file);
            }
            self.release(file, memory);
        }
    }
}
