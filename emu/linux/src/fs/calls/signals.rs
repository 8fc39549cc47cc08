//! Asking for signals from files: `O_ASYNC`, `F_NOTIFY`, and whom they go to.

use crate::{
    Errno, Pid, ThreadId,
    errno::require,
    fs::{
        Body, FileId, OpenFlags,
        signals::{FolderChange, Recipient},
    },
    process::is_outside,
    syscall::Call,
};

/// The kinds of `struct f_owner_ex`.
const THREAD: i32 = 0;
const PROCESS: i32 = 1;
const GROUP: i32 = 2;

/// For the file whose descriptor is the first argument. Fails with `ENOTTY` where it can't send signals.
pub(super) fn set_asynchronous(call: &mut Call<'_>, file: FileId, is_on: bool) -> Result<(), Errno> {
    if is_on == call.flags_of(file).contains(OpenFlags::ASYNC) {
        return Ok(());
    }
    match call.kernel.files.body(file) {
        Body::Pipe(_) | Body::Socket(_) | Body::Inotify(_) | Body::PtyMaster(_) | Body::PtySlave { .. } => {}
        Body::Stream(_) => {
            call.kernel.note("O_ASYNC is not emulated for the standard streams: they send no SIGIO".to_owned())
        }
        _ => return Err(Errno::ENOTTY),
    }
    call.kernel.files.set_asynchronous(file, call.int(0), is_on);
    Ok(())
}

/// `F_NOTIFY`.
pub(super) fn watch_folder(call: &mut Call<'_>, file: FileId, bits: u32) -> Result<(), Errno> {
    let (changes, caller) = (FolderChange::from_bits_truncate(bits), Recipient::Process(call.pid));
    if (changes - FolderChange::REPEAT).is_empty() {
        call.files().stop_watching_folder(file);
        return Ok(());
    }
    require(call.inode(call.inode_of(file)).is_directory(), Errno::ENOTDIR)?;
    call.files().file_mut(file).signalling.recipient.get_or_insert(caller);
    call.kernel.files.watch_folder(file, call.int(0), changes);
    Ok(())
}

/// `owner` is a process, or a negated group.
pub(super) fn set_owner(call: &mut Call<'_>, file: FileId, owner: i32) -> Result<(), Errno> {
    set_recipient(call, file, if owner < 0 { GROUP } else { PROCESS }, owner.checked_abs().ok_or(Errno::EINVAL)? as u32)
}

pub(super) fn owner(call: &Call<'_>, file: FileId) -> i32 {
    let (kind, id) = recipient(call, file);
    if kind == GROUP { -(id as i32) } else { id as i32 }
}

pub(super) fn set_recipient(call: &mut Call<'_>, file: FileId, kind: i32, id: u32) -> Result<(), Errno> {
    let recipient = match kind {
        THREAD => Recipient::Thread(ThreadId(id)),
        PROCESS => Recipient::Process(Pid(id)),
        GROUP => Recipient::Group(Pid(id)),
        _ => return Err(Errno::EINVAL),
    };
    let kernel = &call.kernel;
    let is_in_use = kernel.threads.contains(ThreadId(id))
        || kernel.processes.contains(Pid(id))
        || kernel.group_members(Pid(id)).next().is_some()
        || is_outside(Pid(id));
    require(id == 0 || is_in_use, Errno::ESRCH)?;
    call.files().file_mut(file).signalling.recipient = (id != 0).then_some(recipient);
    Ok(())
}

/// As the two fields of `struct f_owner_ex`.
pub(super) fn recipient(call: &Call<'_>, file: FileId) -> (i32, u32) {
    match call.kernel.files.file(file).signalling.recipient {
        None => (THREAD, 0),
        Some(Recipient::Thread(id)) => (THREAD, id.0),
        Some(Recipient::Process(pid)) => (PROCESS, pid.0),
        Some(Recipient::Group(group)) => (GROUP, group.0),
    }
}
