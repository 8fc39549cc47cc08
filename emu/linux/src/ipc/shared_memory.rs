//! Shared memory segments.

use trapbox_machine::{
    Prot,
    memory::{Backing, Label, Mapping, MappingFlags, ObjectId},
};

use super::{IPC_RMID, IPC_SET, IPC_STAT, MAY_EXECUTE, MAY_READ, MAY_WRITE, Object, command, read_mode, seconds};
use crate::{
    Errno, Kernel, Pid,
    abi::Encoder,
    errno::require,
    syscall::{Call, SysResult},
};

/// The bit of its mode that marks a segment to go when its last mapping does.
const DOOMED: u32 = 0o1000;
const LABEL: Label = Label::Special("/SYSV (deleted)");

#[derive(Clone)]
pub(super) struct Segment {
    contents: ObjectId,
    size: u64,
    creator: Pid,
    last_user: Pid,
    attached: u64,
    detached: u64,
}

pub(super) fn get(call: &mut Call<'_>) -> SysResult {
    let (size, flags) = (call.args[1], call.uint(2));
    sweep(call.kernel);
    if let Some(segment) = call.kernel.ipc.segments.find(call.int(0), flags)? {
        require(size <= segment.body.size, Errno::EINVAL)?;
        return Ok(segment.id as u64);
    }
    let length = call.whole_pages(size).filter(|&length| length != 0).ok_or(Errno::EINVAL)?;
    call.require_commitment(length)?;
    let contents = call.kernel.memory.create_object(length, None);
    let segment = Segment { contents, size, creator: call.pid, last_user: Pid(0), attached: 0, detached: 0 };
    let object = Object::new(call, flags, segment)?;
    call.kernel.ipc.segments.add(object)
}

pub(super) fn attach(call: &mut Call<'_>) -> SysResult {
    const READ_ONLY: u32 = 0o1_0000;
    const ROUND: u32 = 0o2_0000;
    const REMAP: u32 = 0o4_0000;
    const EXECUTE: u32 = 0o10_0000;
    let (id, flags, page_size) = (call.int(0), call.uint(2), call.kernel.page_size);
    let address = if flags & ROUND != 0 { call.args[1] / page_size * page_size } else { call.args[1] };
    sweep(call.kernel);
    require(address.is_multiple_of(page_size) && (flags & REMAP == 0 || address != 0), Errno::EINVAL)?;
    let (object, mut prot) = (call.kernel.ipc.segments.get(id, false)?, Prot::READ);
    object.permits(MAY_READ)?;
    for (is_asked, permission, bit) in
        [(flags & READ_ONLY == 0, MAY_WRITE, Prot::WRITE), (flags & EXECUTE != 0, MAY_EXECUTE, Prot::EXEC)]
    {
        if is_asked {
            object.permits(permission)?;
            prot |= bit;
        }
    }
    let Segment { contents, size, .. } = object.body;
    let length = size.next_multiple_of(page_size);
    let range = if address == 0 { call.free_range(0, length)? } else { call.fixed_range(address, length)? };
    require(flags & REMAP != 0 || call.kernel.is_free(call.space, range.clone()), Errno::EINVAL)?;
    call.require_mapping_slot()?;
    call.require_room(length, false)?;

    let mut mapping =
        Mapping { backing: Backing::Object { id: contents, offset: 0 }, label: LABEL, ..Mapping::zeros(range, prot) };
    mapping.flags.set(MappingFlags::SHARED, true);
    mapping.flags.set(MappingFlags::NEVER_WRITE, flags & READ_ONLY != 0);
    let (start, now) = (mapping.start, seconds(call.kernel));
    let covered = call.kernel.mapped_parts(call.space, mapping.range());
    call.kernel.memory.map(call.space, mapping);
    call.kernel.write_back_parts(covered);
    let segment = &mut call.kernel.ipc.segments.objects[id].body;
    (segment.attached, segment.last_user) = (now, call.pid);
    Ok(start)
}

pub(super) fn detach(call: &mut Call<'_>) -> SysResult {
    let (start, now, kernel) = (call.args[0], seconds(call.kernel), &mut *call.kernel);
    let first = kernel.memory.mapping(call.space, start).filter(|mapping| mapping.label == LABEL);
    let Some(Backing::Object { id: contents, offset: 0 }) = first.map(|mapping| mapping.backing_at(start)) else {
        return Err(Errno::EINVAL.into());
    };
    // `mprotect` may have split the mapping.
    let pieces = kernel.memory.mappings_in(call.space, start..start + kernel.memory.object_length(contents));
    let pieces = pieces.filter(|piece| piece.backing == Backing::Object { id: contents, offset: piece.start - start });
    for range in pieces.map(Mapping::range).collect::<Vec<_>>() {
        kernel.memory.unmap(call.space, range);
    }
    let id = kernel.ipc.segments.objects.iter().find(|it| it.body.contents == contents).map(|it| it.id);
    if let Some(segment) = id.map(|id| &mut kernel.ipc.segments.objects[id].body) {
        (segment.detached, segment.last_user) = (now, call.pid);
    }
    sweep(kernel);
    Ok(0)
}

pub(super) fn control(call: &mut Call<'_>) -> SysResult {
    const LOCK: u32 = 11;
    const UNLOCK: u32 = 12;
    let (id, command, address) = (call.int(0), command(call, 1)?, call.args[2]);
    sweep(call.kernel);
    let object = call.kernel.ipc.segments.get(id, false)?.clone();
    match command {
        IPC_RMID => {
            call.kernel.ipc.segments.forget_key(id);
            call.kernel.ipc.segments.objects[id].mode |= DOOMED;
            sweep(call.kernel);
        }
        IPC_SET => {
            let (mode, now) = (read_mode(call, address)?, seconds(call.kernel));
            call.kernel.ipc.segments.objects[id].set_mode(mode, now);
        }
        IPC_STAT => {
            object.permits(MAY_READ)?;
            let count = count_attachments(call.kernel, object.body.contents);
            call.encode(address, |fields| encode(&object, count, fields))?;
        }
        LOCK | UNLOCK => {}
        _ => return Err(Errno::EINVAL.into()),
    }
    Ok(0)
}

/// `struct shmid64_ds`.
fn encode(object: &Object<Segment>, attachments: u64, fields: Encoder) -> Encoder {
    let segment = &object.body;
    let fields = object.encode_permissions(fields).word(segment.size).times(&[
        segment.attached,
        segment.detached,
        object.changed,
    ]);
    fields.u32(segment.creator.0).u32(segment.last_user.0).words([attachments, 0, 0])
}

fn count_attachments(kernel: &Kernel, contents: ObjectId) -> u64 {
    let live = kernel.processes.iter().filter(|process| !process.has_ended());
    let mappings = live.flat_map(|process| kernel.memory.mappings(process.space));
    mappings.filter(|mapping| mapping.object() == Some(contents)).count() as u64
}

/// Frees the doomed segments that nobody maps any more.
fn sweep(kernel: &mut Kernel) {
    let is_garbage = |it: &&Object<Segment>| it.mode & DOOMED != 0 && !kernel.memory.is_object_mapped(it.body.contents);
    let garbage: Vec<_> =
        kernel.ipc.segments.objects.iter().filter(is_garbage).map(|it| (it.id, it.body.contents)).collect();
    for (id, contents) in garbage {
        kernel.ipc.segments.remove(id);
        kernel.memory.release_object(contents);
    }
}
