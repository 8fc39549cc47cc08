//! The syscalls that open files and make pipes.

use super::{AT_FDCWD, CREATION_FLAGS, creation_flags, terminal};
use crate::{
    Errno,
    errno::require,
    fs::{
        Body, Events, FileId, Inode, InodeId, OpenFlags, Volume,
        content::seal,
        device::Device,
        inode::{RegularFile, kind, may},
        inotify::Happening,
        pipe::Pipe,
        tree::Tree,
        walk::Follow,
    },
    syscall::{Call, Names, Subject, SysResult, syscalls},
    wait::Wait,
};

const MEMFD_FLAGS: Names = &[(1, "MFD_CLOEXEC"), (2, "MFD_ALLOW_SEALING"), (8, "MFD_NOEXEC_SEAL"), (0x10, "MFD_EXEC")];
const LONGEST_MEMFD_NAME: usize = 249;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Opening files";
    open(Str, OpenFlags, ByPrevious(open_mode)) => |call| open(call, AT_FDCWD, 0, call.file_abi().decode_flags(call.uint(1)), call.uint(2));
    openat(DirFd, Str, OpenFlags, ByPrevious(open_mode)) => |call| open(call, call.int(0), 1, call.file_abi().decode_flags(call.uint(2)), call.uint(3)), "no `O_TMPFILE` on a writable mount";
    creat(Str, Octal) => creat;
    openat2(DirFd, Str, Pointer, Size) => |_| Err(Errno::ENOSYS.into()), "`ENOSYS`, as before Linux 5.6";
    memfd_create(Str, Flags(MEMFD_FLAGS)) => memfd_create, "no huge pages";
    pipe(OutFdPair) => |call| pipe(call, 0);
    pipe2(OutFdPair, Flags(CREATION_FLAGS)) => |call| pipe(call, call.uint(1)), "no `O_DIRECT`";
};

fn creat(call: &mut Call<'_>) -> SysResult {
    open(call, AT_FDCWD, 0, OpenFlags::CREATE | OpenFlags::WRITE_ONLY | OpenFlags::TRUNCATE, call.uint(1))
}

fn open(call: &mut Call<'_>, directory: i32, path_index: usize, mut flags: OpenFlags, mode: u32) -> SysResult {
    if let Some(file) = call.kernel.files.parked(call.thread) {
        let file = call.files().reference(file);
        return await_partner(call, file, flags);
    }
    if flags.contains(OpenFlags::PATH) {
        flags &= OpenFlags::PATH | OpenFlags::DIRECTORY | OpenFlags::NO_FOLLOW | OpenFlags::CLOSE_ON_EXEC;
    } else if call.arch.word_size() == 8 {
        flags |= OpenFlags::LARGE_FILE;
    }
    require(!flags.contains(OpenFlags::CREATE | OpenFlags::DIRECTORY), Errno::EINVAL)?;
    require(
        !flags.contains(OpenFlags::TEMPORARY) || (flags.contains(OpenFlags::DIRECTORY) && flags.can_write()),
        Errno::EINVAL,
    )?;
    let path = call.read_path(call.args[path_index])?;
    let number = call.free_descriptor(0)?;
    let must_be_new = flags.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE);
    let follow = match (flags.contains(OpenFlags::CREATE), must_be_new || flags.contains(OpenFlags::NO_FOLLOW)) {
        (true, true) => Follow::Never,
        (true, false) => Follow::ForCreation,
        (false, true) => Follow::BeforeSlash,
        (false, false) => Follow::Always,
    };
    let entry = call.entry_of_path(directory, &path, follow)?;
    let id = match entry.inode {
        _ if flags.contains(OpenFlags::CREATE) && entry.ends_in_slash && entry.has_real_name() => {
            return Err(Errno::EISDIR.into());
        }
        None if flags.contains(OpenFlags::CREATE) => {
            let (permissions, author) = (call.masked(mode), call.author());
            call.files().create(&entry, Body::File(RegularFile::default()), permissions, author)?
        }
        None => return Err(Errno::ENOENT.into()),
        Some(_) if must_be_new => return Err(Errno::EEXIST.into()),
        Some(id) if flags.contains(OpenFlags::DIRECTORY) && !call.inode(id).is_directory() => {
            return Err(Errno::ENOTDIR.into());
        }
        Some(id) if flags.contains(OpenFlags::PATH) => return Ok(call.open_at_number(number, id, flags)),
        Some(id) if flags.contains(OpenFlags::TEMPORARY) => create_unnamed(call, id, flags, mode)?,
        Some(id) => prepare_existing(call, id, flags)?,
    };
    call.kernel.files.object(id, &mut call.kernel.memory);
    call.files().announce(id, Happening::OPEN);
    if matches!(call.inode(id).body, Body::Pipe(_)) {
        open_fifo(call, id, flags)
    } else {
        Ok(call.open_at_number(number, id, flags))
    }
}

/// Returns the inode to open, which for some devices is another.
fn prepare_existing(call: &mut Call<'_>, id: InodeId, flags: OpenFlags) -> Result<InodeId, Errno> {
    let inode = call.inode(id);
    let writes = flags.intersects(OpenFlags::ACCESS_MODE | OpenFlags::TRUNCATE);
    let reads = flags & OpenFlags::ACCESS_MODE != OpenFlags::WRITE_ONLY;
    require(inode.kind() != kind::LINK, Errno::ELOOP)?;
    require(!inode.is_directory() || !(writes || flags.contains(OpenFlags::CREATE)), Errno::EISDIR)?;
    inode.permits(call.who(), (may::READ * u32::from(reads)) | (may::WRITE * u32::from(writes)))?;
    require(!matches!(inode.kind(), 0 | kind::SOCKET), Errno::ENXIO)?;
    match inode.body {
        Body::File(_) if flags.contains(OpenFlags::TRUNCATE) => {
            let now = call.now();
            call.kernel.files.resize(id, 0, now, &mut call.kernel.memory).map(|()| id)
        }
        Body::Device(Device::Terminal) => terminal::controlling(call).ok_or(Errno::ENXIO),
        Body::Device(Device::PtyFactory) | Body::PtyMaster(_) => {
            let author = call.author();
            call.files().create_pty(author)
        }
        Body::PtySlave { master, .. } => terminal::open_slave(call, master.ok_or(Errno::EIO)?, flags),
        _ => Ok(id),
    }
}

/// A regular file that is known by `name` in `directory` without being linked there.
fn unlinked_file(call: &mut Call<'_>, directory: InodeId, name: &[u8], file: RegularFile, permissions: u32) -> InodeId {
    let inode = Inode::new(Body::File(file), Volume::Memory, permissions, call.who(), call.now());
    let id = call.files().tree.insert(inode);
    call.files().tree.set_place(id, directory, name.into());
    id
}

fn create_unnamed(call: &mut Call<'_>, directory: InodeId, flags: OpenFlags, mode: u32) -> Result<InodeId, Errno> {
    call.inode(directory).permits(call.who(), may::WRITE | may::EXECUTE)?;
    require(call.inode(directory).volume == Volume::Memory, Errno::EOPNOTSUPP)?;
    let id = unlinked_file(call, directory, b"#", RegularFile::default(), call.masked(mode));
    let name = format!("#{}", call.inode(id).number);
    call.files().tree.set_place(id, directory, name.as_bytes().into());
    call.inode_mut(id).is_linkable = !flags.contains(OpenFlags::EXCLUSIVE);
    Ok(id)
}

fn open_fifo(call: &mut Call<'_>, id: InodeId, flags: OpenFlags) -> SysResult {
    let (reads, writes) = (flags.can_read(), flags.can_write());
    require(reads || writes, Errno::EINVAL)?;
    require(reads || !flags.contains(OpenFlags::NONBLOCK) || call.inode(id).readers > 0, Errno::ENXIO)?;
    let has_writers = call.inode(id).writers > 0;
    let pipe = call.files().pipe_mut(id);
    let partner_opens = if reads { pipe.write_opens } else { pipe.read_opens };
    pipe.read_opens += u64::from(reads);
    pipe.write_opens += u64::from(writes);
    call.attempt.progress = partner_opens;
    let file = call.files().open_inode(id, flags);
    // A reader sees no hang-up until a writer has come and gone.
    call.files().file_mut(file).writers_seen = if has_writers { 0 } else { partner_opens };
    call.files().notify(id, Events::empty());
    await_partner(call, file, flags)
}

/// Takes over the caller's reference. The attempt's progress is how often the other end had been opened before.
fn await_partner(call: &mut Call<'_>, file: FileId, flags: OpenFlags) -> SysResult {
    let id = call.inode_of(file);
    let (inode, pipe) = (call.inode(id), call.kernel.files.pipe(id).ok_or(Errno::EINVAL)?);
    let (partners, opens) =
        if flags.can_read() { (inode.writers, pipe.write_opens) } else { (inode.readers, pipe.read_opens) };
    let is_ready = partners > 0
        || opens != call.attempt.progress
        || flags.contains(OpenFlags::NONBLOCK)
        || inode.volume == Volume::Anonymous;
    let outcome = if is_ready {
        call.free_descriptor(0).map_err(Into::into)
    } else {
        Err(call.block_on(file, Wait::new("the other end of a fifo to be opened").on(id.key())))
    };
    if outcome.is_err() {
        call.release(file);
    }
    Ok(call.install_at(outcome?, file, flags.contains(OpenFlags::CLOSE_ON_EXEC)))
}

fn memfd_create(call: &mut Call<'_>) -> SysResult {
    let [close_on_exec, may_seal, no_exec, exec] =
        std::array::from_fn(|index| call.args[1] & MEMFD_FLAGS[index].0 != 0);
    require(call.uint(1) & !0x1b == 0 && !(no_exec && exec), Errno::EINVAL)?;
    let name = call.read_string(call.args[0], LONGEST_MEMFD_NAME + 1)?;
    require(name.len() <= LONGEST_MEMFD_NAME, Errno::EINVAL)?;
    let number = call.free_descriptor(0)?;
    let (seals, permissions) =
        if no_exec { (seal::EXEC, 0o666) } else { (if may_seal { 0 } else { seal::SEAL }, 0o777) };
    let file = RegularFile { seals: Some(seals), ..RegularFile::default() };
    let id = unlinked_file(call, Tree::ROOT, &[b"memfd:", &name[..]].concat(), file, permissions);
    call.kernel.files.object(id, &mut call.kernel.memory);
    let mut flags = OpenFlags::READ_WRITE | OpenFlags::LARGE_FILE;
    flags.set(OpenFlags::CLOSE_ON_EXEC, close_on_exec);
    Ok(call.open_at_number(number, id, flags))
}

fn pipe(call: &mut Call<'_>, flags: u32) -> SysResult {
    let flags = creation_flags(flags)?;
    let [reader, writer] = call.free_descriptor_pair(call.args[0])?;
    let id = call.anonymous_inode(Body::Pipe(Pipe::default()));
    call.open_at_number(reader, id, flags | OpenFlags::READ_ONLY);
    call.open_at_number(writer, id, flags | OpenFlags::WRITE_ONLY);
    Ok(0)
}
