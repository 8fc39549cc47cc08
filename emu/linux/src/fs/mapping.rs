//! Files as `mmap` and `execve` see them.

use std::rc::Rc;

use trapbox_machine::{
    Memory,
    memory::{FileLabel, ObjectId},
};

use super::{Body, Files, InodeId, OpenFlags, Owner, TableId, content::seal, device::Device, inode::may};
use crate::{Errno, errno::require, host::HostKind};

pub(crate) struct Program {
    /// The file holds it, so it is to be mapped before any descriptor is closed.
    pub object: ObjectId,
    pub label: Rc<FileLabel>,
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
        if let Some(HostKind::File(contents)) = self.tree[id].origin.as_ref().map(|node| &node.kind) {
            contents.keep_open();
        }
        Ok(Program { object, label: self.label(id) })
    }

    pub fn mappable(
        &mut self,
        table: TableId,
        number: i32,
        is_shared: bool,
        is_writable: bool,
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
        if is_shared && !never_write {
            self.mark_mapped_shared(id);
        }
        Ok(Mappable::Object { id: object, label: self.label(id), never_write })
    }
}
