//! Asking about files.

use super::{
    AT_FDCWD,
    lookup::{AT_EMPTY_PATH, AT_FLAGS, AT_SYMLINK_NOFOLLOW},
};
use crate::{
    Errno,
    errno::require,
    fs::{
        Body, InodeId, Timestamp, Volume,
        arch::Status,
        inode::kind,
        walk::{LONGEST_PATH, Target},
    },
    syscall::{Call, Names, Subject, SysResult, Sysno, syscalls},
};

const ACCESS_MODES: Names = &[(4, "R_OK"), (2, "W_OK"), (1, "X_OK")];
const AT_EACCESS: u32 = 0x200;
/// `AT_NO_AUTOMOUNT` and the two `AT_STATX_` flags, which change nothing here.
const AT_IGNORED: u32 = 0x6800;
const BLOCK_SIZE: u64 = 4096;
/// A directory with more entries says, as on btrfs, that it doesn't count its links.
const MOST_ENTRIES_COUNTED: usize = 256;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "File status";
    stat(Str, OutStat) => |call| stat(call, AT_FDCWD, 0, 0);
    stat64(Str, OutStat) => |call| stat(call, AT_FDCWD, 0, 0);
    lstat(Str, OutStat) => |call| stat(call, AT_FDCWD, 0, AT_SYMLINK_NOFOLLOW);
    lstat64(Str, OutStat) => |call| stat(call, AT_FDCWD, 0, AT_SYMLINK_NOFOLLOW);
    fstat(Fd, OutStat) => fstat;
    fstat64(Fd, OutStat) => fstat;
    newfstatat(DirFd, Str, OutStat, Flags(AT_FLAGS)) => |call| stat(call, call.int(0), 1, call.uint(3));
    fstatat64(DirFd, Str, OutStat, Flags(AT_FLAGS)) => |call| stat(call, call.int(0), 1, call.uint(3));
    statx(DirFd, Str, Flags(AT_FLAGS), Hex, OutStatx) => statx, "no birth time";
    statfs(Str, Pointer) => statfs, "shows the memory limit, never the host's disk";
    statfs64(Str, Size, Pointer) => statfs;
    fstatfs(Fd, Pointer) => fstatfs;
    fstatfs64(Fd, Size, Pointer) => fstatfs;
    access(Str, Flags(ACCESS_MODES)) => |call| access(call, AT_FDCWD, 0, 0);
    faccessat(DirFd, Str, Flags(ACCESS_MODES)) => |call| access(call, call.int(0), 1, 0);
    faccessat2(DirFd, Str, Flags(ACCESS_MODES), Flags(AT_FLAGS)) => |call| access(call, call.int(0), 1, call.uint(3));
    readlink(Str, OutBytes, Size) => |call| readlink(call, AT_FDCWD, 0);
    readlinkat(DirFd, Str, OutBytes, Size) => |call| readlink(call, call.int(0), 1);
};

fn status(call: &mut Call<'_>, id: InodeId) -> Result<Status, Errno> {
    call.kernel.files.refresh_status(id, &mut call.kernel.memory)?;
    let (inode, tree) = (call.inode(id), &call.kernel.files.tree);
    let size = inode.size(&call.kernel.memory);
    let links = match &inode.body {
        Body::Directory(directory)
            if inode.links > 0 && directory.layers.is_empty() && directory.entries.len() <= MOST_ENTRIES_COUNTED =>
        {
            2 + directory.entries.values().flatten().filter(|&&child| tree[child].is_directory()).count() as u32
        }
        Body::Virtual(node) => node.links(call.kernel),
        _ if inode.volume == Volume::Memory || inode.volume.reaches_host() => inode.links,
        _ => 1,
    };
    let represents = match inode.body {
        Body::Device(device) => device.numbers(),
        Body::PtyMaster(_) => (5, 2),
        Body::PtySlave { index, .. } => (136, index),
        Body::Stream(number) if inode.kind() == kind::CHARACTER => (136, number.into()),
        _ => (0, 0),
    };
    Ok(Status {
        device: inode.volume.device_number(),
        number: inode.number,
        mode: inode.kind() | inode.permissions,
        links,
        owner: inode.owner,
        represents,
        size,
        block_size: if represents.0 == 136 || inode.volume == Volume::Proc { 1024 } else { BLOCK_SIZE as u32 },
        blocks: if inode.kind() == kind::LINK { 0 } else { size.div_ceil(BLOCK_SIZE) * (BLOCK_SIZE / 512) },
        times: [inode.accessed, inode.modified, inode.changed],
    })
}

fn write_status(call: &mut Call<'_>, id: InodeId, address: u64) -> SysResult {
    let (status, abi) = (status(call, id)?, call.file_abi());
    let is_wide = matches!(call.sysno, Sysno::stat64 | Sysno::lstat64 | Sysno::fstat64 | Sysno::fstatat64);
    require(is_wide || status.size <= call.arch.word_mask() >> 1, Errno::EOVERFLOW)?;
    let layout = if is_wide { &abi.stat64 } else { &abi.stat };
    call.encode(address, |out| (layout.encode)(out, &status))?;
    Ok(0)
}

fn find_for_status(call: &mut Call<'_>, directory: i32, path_index: usize, flags: u32) -> Result<InodeId, Errno> {
    require(flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_IGNORED) == 0, Errno::EINVAL)?;
    // Only these calls take a null pointer for an empty path.
    if call.args[path_index] == 0 && flags & AT_EMPTY_PATH != 0 {
        return call.find_path(directory, b"", flags);
    }
    call.find(directory, call.args[path_index], flags)
}

fn stat(call: &mut Call<'_>, directory: i32, path_index: usize, flags: u32) -> SysResult {
    let id = find_for_status(call, directory, path_index, flags)?;
    write_status(call, id, call.args[path_index + 1])
}

fn fstat(call: &mut Call<'_>) -> SysResult {
    write_status(call, call.inode_of(call.any_file(call.int(0))?), call.args[1])
}

fn statx(call: &mut Call<'_>) -> SysResult {
    const BASIC_AND_MOUNT_ID: u32 = 0x17ff;
    const MOUNT_ROOT: u64 = 0x2000;
    require(call.uint(3) & 1 << 31 == 0 && call.uint(2) & 0x6000 != 0x6000, Errno::EINVAL)?;
    let id = find_for_status(call, call.int(0), 1, call.uint(2))?;
    let status = status(call, id)?;
    let attributes = if call.inode(id).is_mount_point && call.inode(id).is_directory() { MOUNT_ROOT } else { 0 };
    call.encode(call.args[4], |out| {
        let out = out.u32(BASIC_AND_MOUNT_ID).u32(status.block_size).u64(attributes).u32(status.links);
        let out = out.u32(status.owner.user).u32(status.owner.group).u16(status.mode as u16);
        let out = out.u64(status.number).u64(status.size).u64(status.blocks).u64(MOUNT_ROOT);
        let [accessed, modified, changed] = status.times;
        let times = [accessed, Timestamp { seconds: 0, nanoseconds: 0 }, changed, modified];
        let out = times.into_iter().fold(out, |out, time| out.u64(time.seconds as u64).u32(time.nanoseconds).u32(0));
        out.u32(status.represents.0)
            .u32(status.represents.1)
            .u32(0)
            .u32(status.device as u32)
            .u64(status.device)
            .pad_to(256)
    })?;
    Ok(0)
}

fn statfs(call: &mut Call<'_>) -> SysResult {
    let id = call.find_first(0)?;
    write_file_system(call, id)
}

fn fstatfs(call: &mut Call<'_>) -> SysResult {
    write_file_system(call, call.inode_of(call.any_file(call.int(0))?))
}

fn write_file_system(call: &mut Call<'_>, id: InodeId) -> SysResult {
    /// `ST_VALID` and `ST_NOATIME`.
    const FLAGS: u64 = 0x420;
    let is_wide = matches!(call.sysno, Sysno::statfs64 | Sysno::fstatfs64);
    require(!is_wide || matches!(call.args[1], 84 | 88), Errno::EINVAL)?;
    let (inode, files, memory) = (call.inode(id), &call.kernel.files, &call.kernel.memory);
    let magic = match (inode.volume, inode.kind()) {
        (Volume::Proc, _) => 0x9fa0,
        (Volume::Sys, _) => 0x6265_6572,
        (Volume::Anonymous, kind::FIFO) => 0x5049_5045,
        (Volume::Anonymous, kind::SOCKET) => 0x534f_434b,
        (Volume::Anonymous, 0) => 0x0904_1934,
        _ => 0x0102_1994,
    };
    let (blocks, inodes) = (memory.options().limit / BLOCK_SIZE, files.limits.inodes);
    let free = blocks.saturating_sub(memory.used() / BLOCK_SIZE);
    let counts = [blocks, free, free, inodes, inodes.saturating_sub(files.tree.len() as u64)];
    let counts = if matches!(inode.volume, Volume::Proc | Volume::Sys | Volume::Anonymous) { [0; 5] } else { counts };
    let (size, device) = (if is_wide { 8 } else { call.arch.word_size() }, inode.volume.device_number() as u32);
    call.encode(call.args[1 + usize::from(is_wide)], |out| {
        let out = counts.into_iter().fold(out.words([magic, BLOCK_SIZE]), |out, count| out.number(size, count));
        out.u32(device).u32(0).words([255, BLOCK_SIZE, FLAGS, 0, 0, 0, 0])
    })?;
    Ok(0)
}

fn access(call: &mut Call<'_>, directory: i32, path_index: usize, flags: u32) -> SysResult {
    let wanted = call.uint(path_index + 1);
    require(wanted <= 7 && flags & !(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0, Errno::EINVAL)?;
    let id = call.find(directory, call.args[path_index], flags)?;
    call.inode(id).permits(call.who(), wanted)?;
    Ok(0)
}

fn readlink(call: &mut Call<'_>, directory: i32, path_index: usize) -> SysResult {
    let room = call.int(path_index + 2);
    require(room > 0, Errno::EINVAL)?;
    let path = call.read_path(call.args[path_index])?;
    let id = call.find_path(directory, &path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)?;
    require(call.inode(id).kind() == kind::LINK, if path.is_empty() { Errno::ENOENT } else { Errno::EINVAL })?;
    let target = match &call.inode(id).body {
        Body::Link(path) => Some(Target::Path(path.clone())),
        Body::Virtual(node) => node.target(call.kernel),
        _ => None,
    };
    let mut text = match target.ok_or(Errno::ENOENT)? {
        Target::Path(path) => path.to_vec(),
        Target::Inode(id) => call.kernel.files.describe(id),
    };
    require(text.len() <= LONGEST_PATH, Errno::ENAMETOOLONG)?;
    text.truncate(room as usize);
    call.write(call.args[path_index + 1], &text)?;
    Ok(text.len() as u64)
}
