//! Files as `mmap` and `execve` see them.

use std::rc::Rc;

use trapbox_machine::{
    Memory,
    memory::{FileLabel, ObjectId},
};

use super::{Body, Files, InodeId, OpenFlags, Owner, TableId, content::seal, device::Device, inode::may};
use crate::{Errno, Kernel, errno::require, host::HostKind};

pub(crate) struct Program {
    /// The file holds it, so it is to be mapped before any descriptor is closed.
    pub object: ObjectId,
    pub label: Rc<FileLabel>,
    /// `None` for an image that is no file of the guest's.
    pub inode: Option<InodeId>,
}

pub(crate) enum Mappable {
    Zeros,
    Object { id: ObjectId, label: Rc<FileLabel>, never_write: bool },
}

impl Files {
    /// Checks that `who` may execute it.
    pub(super) fn program(&mut self, id: InodeId, who: Option<Owner>, memory: &mut Memory) -> Result<Program, Errno> {
        let object = self.object(id, memory).ok_or(Errno::EACCES)?;
        who.map_or(Ok(()), |who| self.tree[id].permits(who, may::EXECUTE))?;
        require(self.tree[id].writers == 0 || self.tree[id].is_memfd(), Errno::ETXTBSY)?;
        self.refresh_whole(id, memory)?;
        if let Some(HostKind::File(contents)) = self.tree[id].origin.as_ref().map(|node| &node.kind) {
            contents.keep_open();
        }
        Ok(Program { object, label: self.label(id), inode: Some(id) })
    }

    pub fn mappable(
        &mut self,
        table: TableId,
        number: i32,
        is_shared: bool,
        is_writable: bool,
        memory: &mut Memory,
    ) -> Result<Mappable, Errno> {
        let file = self.file(self.descriptor(table, number)?.file);
        let (id, flags) = (file.inode, file.flags);
        require(!flags.contains(OpenFlags::PATH), Errno::EBADF)?;
        require(flags.can_read() && (flags.can_write() || !(is_shared && is_writable)), Errno::EACCES)?;
        if matches!(self.tree[id].body, Body::Device(Device::Zero)) {
            return Ok(Mappable::Zeros);
        }
        let object = self.tree[id].object().ok_or(Errno::ENODEV)?;
        let is_sealed = self.tree[id].has_seal(seal::WRITE | seal::FUTURE_WRITE);
        require(!(is_sealed && is_shared && is_writable), Errno::EPERM)?;
        let never_write = is_shared && (is_sealed || !flags.can_write());
        self.refresh_whole(id, memory)?;
        if is_shared {
            self.mark_mapped_shared(id, !never_write, memory)?;
        }
        Ok(Mappable::Object { id: object, label: self.label(id), never_write })
    }
}

impl Kernel {
    /// Holds the file of a program that has been mapped, and lets go of those that no process has any longer.
    pub(crate) fn hold_program(&mut self, program: &Program) {
        let Self { files, memory, processes, .. } = self;
        let is_in_use = |number: u64, id: InodeId| {
            files.tree[id].object().is_some_and(|object| memory.is_object_mapped(object))
                || processes.iter().flat_map(|process| &process.program).any(|label| label.inode == number)
        };
        let programs = Rc::make_mut(&mut files.programs);
        let over: Vec<_> = programs.extract_if(.., |&number, id| !is_in_use(number, *id)).collect();
        if let Some(id) = program.inode
            && programs.insert(program.label.inode, id).is_none()
        {
            files.tree.hold(id);
        }
        over.into_iter().for_each(|(_, id)| files.tree.release(id));
        files.collect_garbage(memory);
    }

    /// Fails where a process runs this file.
    pub(super) fn require_not_running(&self, id: InodeId) -> Result<(), Errno> {
        let number = self.files.tree[id].number;
        let mut programs =
            self.processes.iter().filter(|process| !process.has_ended()).flat_map(|process| &process.program);
        let is_running = self.files.programs.contains_key(&number) && programs.any(|label| label.inode == number);
        require(!is_running, Errno::ETXTBSY)
    }
}
