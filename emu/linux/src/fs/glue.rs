//! What processes need of the file system.

use super::{
    Owner, Program,
    walk::{Follow, walk},
};
use crate::{
    Errno, Kernel, Pid, ThreadId,
    syscall::{Call, SysResult},
};

pub(crate) const AT_FDCWD: i32 = -100;

pub(crate) fn open_executable(
    kernel: &mut Kernel,
    thread: ThreadId,
    _: i32,
    path: &[u8],
    _: u32,
) -> Result<Program, Errno> {
    let start = kernel.files.context(kernel.threads[thread].context).directory;
    let id = walk(&mut kernel.files.tree, start, path, Follow::Always)?.existing()?;
    kernel.files.program(id, Owner::ROOT, &mut kernel.memory)
}

pub(crate) fn open_pidfd(_: &mut Call<'_>, _: Pid, _: bool) -> SysResult {
    Err(Errno::ENOSYS.into())
}

pub(crate) fn pidfd_target(_: &Call<'_>, _: i32) -> Result<(Pid, bool), Errno> {
    Err(Errno::EBADF)
}
