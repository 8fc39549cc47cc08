//! `ioctl`. No request is ever handed to the host as it came.

use super::terminal;
use crate::{
    Errno,
    fs::{Body, FileId, OpenFlags, inotify::Notice},
    net,
    syscall::{Call, SysResult},
};

const FIONREAD: u32 = 0x541b;
const FIONBIO: u32 = 0x5421;
const FIONCLEX: u32 = 0x5450;
const FIOCLEX: u32 = 0x5451;

pub(super) fn ioctl(call: &mut Call<'_>) -> SysResult {
    let (file, request, address) = (call.file(0)?, call.uint(1), call.args[2]);
    let id = call.inode_of(file);
    match (request, &call.inode(id).body) {
        (FIOCLEX | FIONCLEX, _) => {
            call.kernel.files.set_close_on_exec(call.table(), call.uint(0) as usize, request == FIOCLEX)
        }
        (FIONBIO, _) => {
            let is_on = call.read_u32(address)? != 0;
            call.files().file_mut(file).flags.set(OpenFlags::NONBLOCK, is_on);
        }
        (FIONREAD, _) => {
            let count = readable_bytes(call, file)?;
            call.write_u32(address, count as u32)?;
        }
        (_, Body::Socket(_)) => net::ioctl(call, id, request, address)?,
        _ => return terminal::ioctl(call, id, request, address),
    }
    Ok(0)
}

fn readable_bytes(call: &mut Call<'_>, file: FileId) -> Result<u64, Errno> {
    let (files, inode) = (&call.kernel.files, call.inode(call.inode_of(file)));
    Ok(match &inode.body {
        Body::File(_) => inode.size(&call.kernel.memory).wrapping_sub(files.file(file).position),
        Body::Pipe(pipe) => pipe.bytes.len() as u64,
        Body::Socket(socket) => socket.pending() as u64,
        Body::Inotify(inotify) => inotify.notices.iter().map(Notice::size).sum::<usize>() as u64,
        Body::PtyMaster(pty) => pty.output.len() as u64,
        Body::PtySlave { master, .. } => files.pty(master.ok_or(Errno::EIO)?).pending_input() as u64,
        &Body::Stream(number) => {
            if files.reads_input(number) {
                call.files().pending_input()?
            } else {
                0
            }
        }
        _ => return Err(Errno::ENOTTY),
    })
}
