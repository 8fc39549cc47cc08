//! The syscalls that open files and make pipes.

use super::{
    AT_FDCWD, CREATION_FLAGS, creation_flags, descriptors::check_status_flags, terminal, transfer::largest_size,
};
use crate::{
    Errno,
    abi::Decoder,
    errno::require,
    fs::{
        Body, Events, FileId, Inode, InodeId, OpenFlags, Volume,
        content::seal,
        device::Device,
        inode::{RegularFile, Role, kind, may},
        inotify::Happening,
        pipe::Pipe,
        tree::Tree,
        walk::{Entry, Follow, Rules},
    },
    syscall::{Call, Names, Subject, SysResult, syscalls},
    wait::Wait,
};

const MEMFD_FLAGS: Names = &[(1, "MFD_CLOEXEC"), (2, "MFD_ALLOW_SEALING"), (8, "MFD_NOEXEC_SEAL"), (0x10, "MFD_EXEC")];
const LONGEST_MEMFD_NAME: usize = 249;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Opening files";
    open(Str, OpenFlags, ByPrevious(open_mode)) => |call| open_at(call, AT_FDCWD, 0);
    openat(DirFd, Str, OpenFlags, ByPrevious(open_mode)) => |call| open_at(call, call.int(0), 1), "no `O_TMPFILE` on a writable mount";
    creat(Str, Octal) => creat;
    openat2(DirFd, Str, Pointer, Size) => openat2;
    memfd_create(Str, Flags(MEMFD_FLAGS)) => memfd_create, "no huge pages";
    pipe(OutFdPair) => |call| pipe(call, 0);
    pipe2(OutFdPair, Flags(CREATION_FLAGS)) => |call| pipe(call, call.uint(1));
};

/// All that `O_PATH` goes with.
const PATH_FLAGS: OpenFlags =
    OpenFlags::PATH.union(OpenFlags::DIRECTORY).union(OpenFlags::NO_FOLLOW).union(OpenFlags::CLOSE_ON_EXEC);

/// `struct open_how`.
#[derive(Clone, Copy)]
struct How {
    flags: OpenFlags,
    mode: u32,
    rules: Rules,
}

impl How {
    fn must_be_new(self) -> bool {
        self.flags.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE)
    }

    fn follow(self) -> Follow {
        match (self.flags.contains(OpenFlags::CREATE), self.must_be_new() || self.flags.contains(OpenFlags::NO_FOLLOW))
        {
            (true, true) => Follow::Never,
            (true, false) => Follow::ForCreation,
            (false, true) => Follow::BeforeSlash,
            (false, false) => Follow::Always,
        }
    }

    /// With the flags that Linux drops and adds.
    fn checked(self, word_size: usize) -> Result<Self, Errno> {
        let flags = if self.flags.contains(OpenFlags::PATH) {
            self.flags & PATH_FLAGS
        } else {
            self.flags
                .with(OpenFlags::LARGE_FILE, word_size == 8)
                .with(OpenFlags::DATA_SYNC, self.flags.contains(OpenFlags::SYNC))
        };
        let is_for_folder = flags.contains(OpenFlags::DIRECTORY);
        require(!(flags.contains(OpenFlags::CREATE) && is_for_folder), Errno::EINVAL)?;
        require(
            !flags.contains(OpenFlags::TEMPORARY) || (is_for_folder && flags.intersects(OpenFlags::ACCESS_MODE)),
            Errno::EINVAL,
        )?;
        let changes = flags.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE | OpenFlags::TEMPORARY);
        require(!(changes && self.rules.contains(Rules::CACHED)), Errno::EAGAIN)?;
        Ok(Self { flags, ..self })
    }
}

fn creat(call: &mut Call<'_>) -> SysResult {
    let flags = OpenFlags::CREATE | OpenFlags::WRITE_ONLY | OpenFlags::TRUNCATE;
    open(call, AT_FDCWD, 0, How { flags, mode: call.uint(1), rules: Rules::empty() })
}

fn open_at(call: &mut Call<'_>, directory: i32, path_index: usize) -> SysResult {
    let (flags, mode) = (call.file_abi().decode_flags(call.uint(path_index + 1)), call.uint(path_index + 2));
    open(call, directory, path_index, How { flags, mode, rules: Rules::empty() })
}

/// Refuses what the older calls ignore.
fn openat2(call: &mut Call<'_>) -> SysResult {
    const KNOWN_SIZE: usize = 24;
    require(call.args[3] >= KNOWN_SIZE as u64, Errno::EINVAL)?;
    require(call.args[3] <= call.kernel.page_size, Errno::E2BIG)?;
    let bytes = call.read_bytes(call.args[2], call.args[3] as usize)?;
    require(bytes[KNOWN_SIZE..].iter().all(|&byte| byte == 0), Errno::E2BIG)?;
    let mut fields = Decoder::new(call.arch, bytes);
    let (bits, mode, rules) = (fields.u64(), fields.u64(), Rules::from_bits(fields.u64()).ok_or(Errno::EINVAL)?);
    let flags = call.file_abi().decode_flags(bits as u32);
    require(u64::from(call.file_abi().encode_flags(flags)) == bits && !rules.contains(Rules::SCOPED), Errno::EINVAL)?;
    require(
        mode <= if flags.intersects(OpenFlags::CREATE | OpenFlags::TEMPORARY) { 0o7777 } else { 0 },
        Errno::EINVAL,
    )?;
    require(!flags.contains(OpenFlags::PATH) || PATH_FLAGS.contains(flags), Errno::EINVAL)?;
    open(call, call.int(0), 1, How { flags, mode: mode as u32, rules })
}

fn open(call: &mut Call<'_>, directory: i32, path_index: usize, how: How) -> SysResult {
    let how = how.checked(call.arch.word_size())?;
    if let Some(file) = call.kernel.files.parked(call.thread) {
        let file = call.files().reference(file);
        return await_partner(call, file, how.flags);
    }
    let path = call.read_path(call.args[path_index])?;
    let number = call.free_descriptor(0)?;
    let (entry, id) = find_or_create_at(call, directory, &path, how)?;
    if entry.inode == Some(id) && entry.has_real_name() && call.inode(id).links > 0 {
        // Of a file's names, this is the one that `/proc` and inotify should give.
        call.files().tree.set_place(id, entry.directory, entry.name);
    }
    if !how.flags.contains(OpenFlags::PATH) {
        call.kernel.files.object(id, &mut call.kernel.memory);
        call.files().announce(id, Happening::OPEN);
        if matches!(call.inode(id).body, Body::Pipe(_)) {
            return open_fifo(call, id, how.flags);
        }
    }
    Ok(call.open_at_number(number, id, how.flags))
}

/// On a writable mount, another host process can make the file between the lookup and the creation.
fn find_or_create_at(call: &mut Call<'_>, directory: i32, path: &[u8], how: How) -> Result<(Entry, InodeId), Errno> {
    const MOST_ATTEMPTS: usize = 16;
    for _ in 0..MOST_ATTEMPTS {
        let entry = call.entry_by_rules(directory, path, how.follow(), how.rules)?;
        if how.follow() == Follow::ForCreation
            && entry.inode.is_none()
            && call.inode(entry.directory).role == Role::StandIn
        {
            // Such a link dangles only because its target is hidden, and a new file there would pass for that one.
            let is_link = call.entry_by_rules(directory, path, Follow::Never, how.rules)?.inode.is_some();
            require(!is_link, Errno::EACCES)?;
        }
        match find_or_create(call, &entry, how) {
            Err(Errno::EEXIST) if !how.must_be_new() => {}
            found => return found.map(|id| (entry, id)),
        }
    }
    Err(Errno::EEXIST)
}

fn find_or_create(call: &mut Call<'_>, entry: &Entry, how: How) -> Result<InodeId, Errno> {
    let How { flags, mode, .. } = how;
    match entry.inode {
        _ if flags.contains(OpenFlags::CREATE) && entry.ends_in_slash && entry.has_real_name() => Err(Errno::EISDIR),
        None if flags.contains(OpenFlags::CREATE) => {
            let (permissions, author) = (call.masked(mode), call.author());
            call.files().create(entry, Body::File(RegularFile::default()), permissions, author)
        }
        None => Err(Errno::ENOENT),
        Some(_) if how.must_be_new() => Err(Errno::EEXIST),
        Some(id) if flags.contains(OpenFlags::DIRECTORY) && !call.inode(id).is_directory() => Err(Errno::ENOTDIR),
        Some(id) if flags.contains(OpenFlags::PATH) => Ok(id),
        Some(id) if flags.contains(OpenFlags::TEMPORARY) => create_unnamed(call, id, flags, mode),
        Some(id) => prepare_existing(call, id, flags),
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
    require(!(flags.contains(OpenFlags::DIRECT) && inode.kind() == kind::FIFO), Errno::EINVAL)?;
    check_status_flags(call, id, flags)?;
    require(call.size_of(id)? <= largest_size(flags), Errno::EOVERFLOW)?;
    if writes {
        call.kernel.require_not_running(id)?;
    }
    match call.inode(id).body {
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
    let flags = (OpenFlags::READ_WRITE | OpenFlags::LARGE_FILE).with(OpenFlags::CLOSE_ON_EXEC, close_on_exec);
    Ok(call.open_at_number(number, id, flags))
}

fn pipe(call: &mut Call<'_>, flags: u32) -> SysResult {
    let direct = call.file_abi().encode_flags(OpenFlags::DIRECT);
    let (has_packets, flags) = (flags & direct != 0, creation_flags(flags & !direct)?);
    let [reader, writer] = call.free_descriptor_pair(call.args[0])?;
    let id = call.anonymous_inode(Body::Pipe(Pipe::new(call.kernel.page_size)));
    call.open_at_number(reader, id, flags | OpenFlags::READ_ONLY);
    call.open_at_number(writer, id, flags.with(OpenFlags::DIRECT, has_packets) | OpenFlags::WRITE_ONLY);
    Ok(0)
}
