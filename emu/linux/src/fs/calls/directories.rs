//! Making, removing, moving and listing names, and the working directory.

use std::rc::Rc;

use super::{
    AT_FDCWD,
    lookup::{AT_EMPTY_PATH, AT_FLAGS, AT_SYMLINK_NOFOLLOW},
};
use crate::{
    Errno,
    abi::Encoder,
    errno::require,
    fs::{
        Body, FileId, InodeId,
        inode::{Directory, RegularFile, kind, may},
        inotify::Happening,
        names::Rename,
        open_file::{Listed, Snapshot},
        pipe::Pipe,
        procfs,
        walk::LONGEST_PATH,
    },
    syscall::{Call, Names, Subject, SysResult, syscalls},
};

const AT_REMOVEDIR: u32 = 0x200;
const AT_SYMLINK_FOLLOW: u32 = 0x400;
const RENAME_FLAGS: Names = &[(1, "RENAME_NOREPLACE"), (2, "RENAME_EXCHANGE")];

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Directories";
    getcwd(OutStr, Size) => getcwd;
    chdir(Str) => chdir;
    fchdir(Fd) => |call| enter(call, call.inode_of(call.any_file(call.int(0))?));
    getdents(Fd, Pointer, Size) => |call| list(call, old_entry);
    getdents64(Fd, Pointer, Size) => |call| list(call, entry), "names come in the order of their bytes";
    mkdir(Str, Octal) => |call| mkdir(call, AT_FDCWD, 0);
    mkdirat(DirFd, Str, Octal) => |call| mkdir(call, call.int(0), 1);
    mknod(Str, Octal, Hex) => |call| mknod(call, AT_FDCWD, 0);
    mknodat(DirFd, Str, Octal, Hex) => |call| mknod(call, call.int(0), 1), "no devices; a fifo never reaches the host";
    symlink(Str, Str) => |call| symlink(call, AT_FDCWD, 1);
    symlinkat(Str, DirFd, Str) => |call| symlink(call, call.int(1), 2);
    link(Str, Str) => |call| link(call, (AT_FDCWD, 0), (AT_FDCWD, 1), 0);
    linkat(DirFd, Str, DirFd, Str, Flags(AT_FLAGS)) => |call| link(call, (call.int(0), 1), (call.int(2), 3), call.uint(4));
    unlink(Str) => |call| unlink(call, AT_FDCWD, 0, 0);
    rmdir(Str) => |call| unlink(call, AT_FDCWD, 0, AT_REMOVEDIR);
    unlinkat(DirFd, Str, Flags(&[(AT_REMOVEDIR as u64, "AT_REMOVEDIR")])) => |call| unlink(call, call.int(0), 1, call.uint(2));
    rename(Str, Str) => |call| rename(call, (AT_FDCWD, 0), (AT_FDCWD, 1), 0);
    renameat(DirFd, Str, DirFd, Str) => |call| rename(call, (call.int(0), 1), (call.int(2), 3), 0);
    renameat2(DirFd, Str, DirFd, Str, Flags(RENAME_FLAGS)) => |call| rename(call, (call.int(0), 1), (call.int(2), 3), call.uint(4));
};

/// A directory's descriptor, and the index of the argument with the path.
type At = (i32, usize);

fn getcwd(call: &mut Call<'_>) -> SysResult {
    let directory = call.kernel.files.context(call.context()).directory;
    require(call.inode(directory).links > 0 || matches!(call.inode(directory).body, Body::Virtual(_)), Errno::ENOENT)?;
    let mut path = call.kernel.files.tree.path(directory);
    require(path.len() <= LONGEST_PATH, Errno::ENAMETOOLONG)?;
    path.push(0);
    require(path.len() as u64 <= call.args[1], Errno::ERANGE)?;
    call.write(call.args[0], &path)?;
    Ok(path.len() as u64)
}

fn chdir(call: &mut Call<'_>) -> SysResult {
    let id = call.find_first(0)?;
    enter(call, id)
}

fn enter(call: &mut Call<'_>, id: InodeId) -> SysResult {
    require(call.inode(id).is_directory(), Errno::ENOTDIR)?;
    call.inode(id).permits(call.who(), may::EXECUTE)?;
    let context = call.context();
    let files = call.files();
    files.tree.hold(id);
    let former = std::mem::replace(&mut files.context_mut(context).directory, id);
    files.tree.release(former);
    Ok(0)
}

fn listing(call: &mut Call<'_>, file: FileId) -> Result<Rc<[Listed]>, Errno> {
    let id = call.inode_of(file);
    require(call.inode(id).is_directory(), Errno::ENOTDIR)?;
    let is_virtual = matches!(call.inode(id).body, Body::Virtual(_));
    require(call.inode(id).links > 0 || is_virtual, Errno::ENOENT)?;
    if let Snapshot::Listing(listing) = &call.kernel.files.file(file).snapshot {
        return Ok(Rc::clone(listing));
    }
    call.check_file_limits()?;
    let mut children = vec![(b"."[..].into(), id), (b".."[..].into(), call.kernel.files.tree.parent(id))];
    if !is_virtual {
        children.extend(call.files().present_children(id)?);
    }
    let tree = &call.kernel.files.tree;
    let mut listing: Vec<_> = children
        .into_iter()
        .map(|(name, id)| Listed { name, number: tree[id].number, kind: tree[id].kind() })
        .collect();
    listing.extend(procfs::list(call.kernel, call.thread, id));
    let listing: Rc<[Listed]> = listing.into();
    call.files().set_snapshot(file, Snapshot::Listing(Rc::clone(&listing)));
    Ok(listing)
}

/// `struct linux_dirent64`. `next` is the position after it.
fn entry(out: Encoder, _word_size: usize, listed: &Listed, next: u64) -> Encoder {
    let size = (19 + listed.name.len() + 1).next_multiple_of(8);
    out.u64(listed.number).u64(next).u16(size as u16).u8((listed.kind >> 12) as u8).bytes(&listed.name).pad_to(size)
}

/// `struct linux_dirent`, which has its type in its last byte.
fn old_entry(out: Encoder, word_size: usize, listed: &Listed, next: u64) -> Encoder {
    let size = (2 * word_size + 2 + listed.name.len() + 2).next_multiple_of(word_size);
    out.words([listed.number, next]).u16(size as u16).bytes(&listed.name).pad_to(size - 1).u8((listed.kind >> 12) as u8)
}

fn list(call: &mut Call<'_>, encode: fn(Encoder, usize, &Listed, u64) -> Encoder) -> SysResult {
    let file = call.file(0)?;
    let listing = listing(call, file)?;
    let (start, mut length) = (call.kernel.files.file(file).position, 0);
    for (listed, next) in listing.iter().skip(start as usize).zip(start + 1..) {
        let record = encode(Encoder::new(call.arch), call.arch.word_size(), listed, next).finish();
        let fits = require(length + record.len() as u64 <= call.uint(2).into(), Errno::EINVAL);
        match fits.and_then(|()| call.write(call.args[1].wrapping_add(length), &record)) {
            Err(errno) if length == 0 => return Err(errno.into()),
            Err(_) => break,
            Ok(()) => length += record.len() as u64,
        }
        call.files().file_mut(file).position = next;
    }
    call.kernel.files.announce(call.inode_of(file), Happening::ACCESS);
    Ok(length)
}

fn create(call: &mut Call<'_>, (directory, path_index): At, body: Body, permissions: u32) -> SysResult {
    let (entry, author) = (call.entry(directory, call.args[path_index])?, call.author());
    call.check_file_limits()?;
    call.files().create(&entry, body, permissions, author)?;
    Ok(0)
}

fn mkdir(call: &mut Call<'_>, directory: i32, path_index: usize) -> SysResult {
    create(
        call,
        (directory, path_index),
        Body::Directory(Directory::default()),
        call.masked(call.uint(path_index + 1) & 0o1777),
    )
}

fn mknod(call: &mut Call<'_>, directory: i32, path_index: usize) -> SysResult {
    let mode = call.uint(path_index + 1);
    let body = match mode & kind::MASK {
        0 | kind::REGULAR => Body::File(RegularFile::default()),
        kind::FIFO => Body::Pipe(Pipe::new(call.kernel.page_size)),
        kind::SOCKET => Body::SocketName,
        kind::CHARACTER | kind::BLOCK => {
            let entry = call.entry(directory, call.args[path_index])?;
            call.kernel.files.check_creatable(&entry, false, call.who())?;
            return Err(Errno::EPERM.into());
        }
        kind::DIRECTORY => return Err(Errno::EPERM.into()),
        _ => return Err(Errno::EINVAL.into()),
    };
    create(call, (directory, path_index), body, call.masked(mode))
}

fn symlink(call: &mut Call<'_>, directory: i32, path_index: usize) -> SysResult {
    let target = call.read_path(call.args[0])?;
    require(!target.is_empty(), Errno::ENOENT)?;
    create(call, (directory, path_index), Body::Link(target.into()), 0o777)
}

fn link(call: &mut Call<'_>, from: At, to: At, flags: u32) -> SysResult {
    require(flags & !(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) == 0, Errno::EINVAL)?;
    let id = call.find(
        from.0,
        call.args[from.1],
        if flags & AT_SYMLINK_FOLLOW == 0 { flags | AT_SYMLINK_NOFOLLOW } else { flags },
    )?;
    let (entry, author) = (call.second_entry(to.0, call.args[to.1])?, call.author());
    call.check_file_limits()?;
    call.files().add_link(id, &entry, author)?;
    Ok(0)
}

fn unlink(call: &mut Call<'_>, directory: i32, path_index: usize, flags: u32) -> SysResult {
    require(flags & !AT_REMOVEDIR == 0, Errno::EINVAL)?;
    let (entry, author) = (call.entry(directory, call.args[path_index])?, call.author());
    if flags == 0 {
        call.files().remove_file(&entry, author)?
    } else {
        call.files().remove_directory(&entry, author)?
    }
    call.kernel.files.collect_garbage(&mut call.kernel.memory);
    Ok(0)
}

fn rename(call: &mut Call<'_>, from: At, to: At, flags: u32) -> SysResult {
    let how = *[Rename::Replace, Rename::KeepTarget, Rename::Exchange].get(flags as usize).ok_or(Errno::EINVAL)?;
    let (from, to, author) =
        (call.entry(from.0, call.args[from.1])?, call.second_entry(to.0, call.args[to.1])?, call.author());
    call.files().rename(&from, &to, how, author)?;
    call.kernel.files.collect_garbage(&mut call.kernel.memory);
    Ok(0)
}
