//! `ioctl`. No request is ever handed to the host as it came.

use super::{signals, streams, terminal};
use crate::{
    Errno,
    fs::{Body, FileId, OpenFlags, device::Device, inode::kind, inotify::Notice},
    net,
    syscall::{Call, SysResult},
};

const FIONREAD: u32 = 0x541b;
const FIONBIO: u32 = 0x5421;
const FIONCLEX: u32 = 0x5450;
const FIOCLEX: u32 = 0x5451;
const FIOASYNC: u32 = 0x5452;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const FIOGETOWN: u32 = 0x8903;
const SIOCGPGRP: u32 = 0x8904;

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
        (FIOASYNC, _) => {
            let is_on = call.read_u32(address)? != 0;
            signals::set_asynchronous(call, file, is_on)?;
        }
        (_, Body::Device(Device::Random | Device::UnlimitedRandom)) => return Err(Errno::EINVAL.into()),
        (FIONREAD, _) => {
            let count = readable_bytes(call, file)?;
            call.write_u32(address, count as u32)?;
        }
        (FIOSETOWN | SIOCSPGRP, Body::Socket(_)) => {
            let owner = call.read_u32(address)?;
            signals::set_owner(call, file, owner as i32)?;
        }
        (FIOGETOWN | SIOCGPGRP, Body::Socket(_)) => call.write_u32(address, signals::owner(call, file) as u32)?,
        (_, Body::Socket(_)) => net::ioctl(call, id, request, address)?,
        _ => return terminal::ioctl(call, id, request, address),
    }
    Ok(0)
}

fn readable_bytes(call: &mut Call<'_>, file: FileId) -> Result<u64, Errno> {
    let (files, inode) = (&call.kernel.files, call.inode(call.inode_of(file)));
    Ok(match &inode.body {
        _ if inode.kind() == kind::REGULAR => inode.size(&call.kernel.memory).wrapping_sub(files.file(file).position),
        Body::Pipe(pipe) => pipe.bytes.len() as u64,
        Body::Socket(socket) => socket.pending()? as u64,
        Body::Inotify(inotify) => inotify.notices.iter().map(Notice::size).sum::<usize>() as u64,
        Body::PtyMaster(pty) => pty.output.len() as u64,
        Body::PtySlave { master, .. } => files.pty(master.ok_or(Errno::EIO)?).pending_input() as u64,
        &Body::Stream(number) => streams::pending(call, number)?,
        _ => return Err(Errno::ENOTTY),
    })
}
