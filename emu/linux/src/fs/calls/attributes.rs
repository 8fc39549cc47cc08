//! Changing a file's permissions, owner and times. Extended attributes are refused.

use super::{
    AT_FDCWD,
    lookup::{AT_EMPTY_PATH, AT_FLAGS, AT_SYMLINK_NOFOLLOW},
};
use crate::{
    Errno,
    errno::require,
    fs::{
        InodeId, Owner, Timestamp, Volume,
        content::seal,
        inode::{kind, may},
        inotify::Happening,
    },
    host::Change,
    syscall::{Call, Subject, SysResult, Sysno, syscalls},
};

const UTIME_NOW: i64 = (1 << 30) - 1;
const UTIME_OMIT: i64 = (1 << 30) - 2;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "File attributes";
    umask(Octal) -> Octal => umask;
    chmod(Str, Octal) => |call| change_mode(call, Which::Path(0));
    fchmod(Fd, Octal) => |call| change_mode(call, Which::Descriptor);
    fchmodat(DirFd, Str, Octal) => |call| change_mode(call, Which::At(0));
    fchmodat2(DirFd, Str, Octal, Flags(AT_FLAGS)) => |call| change_mode(call, Which::At(call.uint(3)));
    chown(Str, Int, Int) => |call| change_owner(call, Which::Path(0)), "never reaches the host";
    chown32(Str, Int, Int) => |call| change_owner(call, Which::Path(0));
    lchown(Str, Int, Int) => |call| change_owner(call, Which::Path(AT_SYMLINK_NOFOLLOW));
    lchown32(Str, Int, Int) => |call| change_owner(call, Which::Path(AT_SYMLINK_NOFOLLOW));
    fchown(Fd, Int, Int) => |call| change_owner(call, Which::Descriptor);
    fchown32(Fd, Int, Int) => |call| change_owner(call, Which::Descriptor);
    fchownat(DirFd, Str, Int, Int, Flags(AT_FLAGS)) => |call| change_owner(call, Which::At(call.uint(4)));
    utime(Str, Pointer) => |call| change_times(call, Which::Path(0), Unit::Seconds);
    utimes(Str, Pointer) => |call| change_times(call, Which::Path(0), Unit::Microseconds);
    futimesat(DirFd, Str, Pointer) => |call| change_times(call, Which::At(0), Unit::Microseconds);
    utimensat(DirFd, Str, Pointer, Flags(AT_FLAGS)) => |call| change_times(call, Which::At(call.uint(3)), Unit::Nanoseconds), "reading a file changes its access time on writable mounts only";
    utimensat_time64(DirFd, Str, Pointer, Flags(AT_FLAGS)) => |call| change_times(call, Which::At(call.uint(3)), Unit::Nanoseconds);
    getxattr(Str, Str, Pointer, Size) => |call| refuse(call, Which::Path(0)), "`EOPNOTSUPP`, as are the calls that set and remove";
    lgetxattr(Str, Str, Pointer, Size) => |call| refuse(call, Which::Path(AT_SYMLINK_NOFOLLOW));
    fgetxattr(Fd, Str, Pointer, Size) => |call| refuse(call, Which::Descriptor);
    setxattr(Str, Str, InBytes, Size, Hex) => |call| refuse(call, Which::Path(0));
    lsetxattr(Str, Str, InBytes, Size, Hex) => |call| refuse(call, Which::Path(AT_SYMLINK_NOFOLLOW));
    fsetxattr(Fd, Str, InBytes, Size, Hex) => |call| refuse(call, Which::Descriptor);
    removexattr(Str, Str) => |call| refuse(call, Which::Path(0));
    lremovexattr(Str, Str) => |call| refuse(call, Which::Path(AT_SYMLINK_NOFOLLOW));
    fremovexattr(Fd, Str) => |call| refuse(call, Which::Descriptor);
    listxattr(Str, Pointer, Size) => |call| list_nothing(call, Which::Path(0)), "the list is empty";
    llistxattr(Str, Pointer, Size) => |call| list_nothing(call, Which::Path(AT_SYMLINK_NOFOLLOW));
    flistxattr(Fd, Pointer, Size) => |call| list_nothing(call, Which::Descriptor);
};

/// How a syscall's first arguments name its file, with `AT_` flags.
#[derive(Clone, Copy)]
enum Which {
    Descriptor,
    Path(u32),
    At(u32),
}

impl Which {
    fn find(self, call: &mut Call<'_>) -> Result<InodeId, Errno> {
        match self {
            Self::Descriptor => Ok(call.inode_of(call.file(0)?)),
            Self::Path(flags) => call.find_first(flags),
            Self::At(flags) => {
                require(flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0, Errno::EINVAL)?;
                call.find(call.int(0), call.args[1], flags)
            }
        }
    }

    /// The index of the argument after those.
    fn next(self) -> usize {
        if matches!(self, Self::At(_)) { 2 } else { 1 }
    }
}

fn umask(call: &mut Call<'_>) -> SysResult {
    let (context, mask) = (call.context(), call.uint(0) & 0o777);
    Ok(std::mem::replace(&mut call.files().context_mut(context).umask, mask).into())
}

fn require_ownership(call: &Call<'_>, id: InodeId) -> Result<(), Errno> {
    require(
        call.inode(id).is_owned_by(call.who()) && !matches!(call.inode(id).volume, Volume::Proc | Volume::Sys),
        Errno::EPERM,
    )
}

fn mark_changed(call: &mut Call<'_>, id: InodeId, happening: Happening) -> SysResult {
    call.inode_mut(id).changed = call.now();
    call.files().announce(id, happening);
    Ok(0)
}

fn change_mode(call: &mut Call<'_>, which: Which) -> SysResult {
    let (id, permissions) = (which.find(call)?, call.uint(which.next()) & 0o7777);
    let inode = call.inode(id);
    require(inode.kind() != kind::LINK, Errno::EOPNOTSUPP)?;
    require_ownership(call, id)?;
    require(!inode.has_seal(seal::EXEC) || (inode.permissions ^ permissions) & 0o111 == 0, Errno::EPERM)?;
    if let Some(node) = inode.on_host() {
        Change::SetPermissions { node: &node, permissions }.make(&mut call.files().journal).map_err(Errno::from)?;
    }
    call.inode_mut(id).permissions = permissions;
    mark_changed(call, id, Happening::ATTRIBUTES)
}

fn change_owner(call: &mut Call<'_>, which: Which) -> SysResult {
    let id = which.find(call)?;
    // The first calls of a 32-bit architecture have 16-bit ids.
    let is_narrow = call.arch.word_size() == 4 && matches!(call.sysno, Sysno::chown | Sysno::lchown | Sysno::fchown);
    let unchanged = if is_narrow { 0xffff } else { u32::MAX };
    let [user, group] =
        [0, 1].map(|index| Some(call.uint(which.next() + index) & unchanged).filter(|&id| id != unchanged));
    let (former, who) = (call.inode(id).owner, call.who());
    let owner = Owner { user: user.unwrap_or(former.user), group: group.unwrap_or(former.group) };
    if user.or(group).is_some() {
        require_ownership(call, id)?;
        require(owner == who, Errno::EPERM)?;
    }
    let inode = call.inode_mut(id);
    let permissions = if inode.is_directory() { inode.permissions } else { inode.permissions_without_set_ids() };
    let is_news = user.or(group).is_some() || permissions != inode.permissions;
    (inode.owner, inode.permissions) = (owner, permissions);
    mark_changed(call, id, if is_news { Happening::ATTRIBUTES } else { Happening::empty() })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Seconds,
    Microseconds,
    Nanoseconds,
}

/// The seconds and nanoseconds of the two times, of which the latter may be `UTIME_NOW` or `UTIME_OMIT`.
fn read_times(call: &mut Call<'_>, address: u64, unit: Unit) -> Result<[(i64, i64); 2], Errno> {
    if address == 0 {
        return Ok([(0, UTIME_NOW); 2]);
    }
    let size = call.time_size();
    let mut fields = call.decode(address, if unit == Unit::Seconds { 2 * size } else { 4 * size })?;
    let times = [(); 2].map(|()| if unit == Unit::Seconds { (fields.signed(size), 0) } else { fields.timespec(size) });
    let times = times
        .map(|(seconds, part)| (seconds, if unit == Unit::Microseconds { part.saturating_mul(1000) } else { part }));
    Ok(times)
}

fn change_times(call: &mut Call<'_>, which: Which, unit: Unit) -> SysResult {
    let times = read_times(call, call.args[which.next()], unit)?;
    if times.iter().all(|time| time.1 == UTIME_OMIT) {
        return Ok(0);
    }
    let id = match which {
        Which::At(flags) if call.args[1] == 0 && call.int(0) != AT_FDCWD => {
            require(flags == 0, Errno::EINVAL).and_then(|()| Which::Descriptor.find(call))?
        }
        _ => which.find(call)?,
    };
    require(times.iter().all(|time| matches!(time.1, 0..1_000_000_000 | UTIME_NOW | UTIME_OMIT)), Errno::EINVAL)?;
    if times.iter().any(|time| time.1 != UTIME_NOW) {
        require_ownership(call, id)?;
    } else if !call.inode(id).is_owned_by(call.who()) {
        call.inode(id).permits(call.who(), may::WRITE)?;
    }
    if let Some(node) = call.inode(id).on_host() {
        Change::SetTimes { node: &node, times }.make(&mut call.files().journal).map_err(Errno::from)?;
    }
    let now = call.now();
    let inode = call.inode_mut(id);
    inode.is_dirty |= times[1].1 != UTIME_OMIT;
    for (field, (seconds, nanoseconds)) in [&mut inode.accessed, &mut inode.modified].into_iter().zip(times) {
        match nanoseconds {
            UTIME_OMIT => {}
            UTIME_NOW => *field = now,
            _ => *field = Timestamp { seconds, nanoseconds: nanoseconds as u32 },
        }
    }
    let happening = match times.map(|time| time.1) {
        [UTIME_OMIT, _] => Happening::MODIFY,
        [_, UTIME_OMIT] => Happening::ACCESS,
        _ => Happening::ATTRIBUTES,
    };
    mark_changed(call, id, happening)
}

fn refuse(call: &mut Call<'_>, which: Which) -> SysResult {
    which.find(call)?;
    Err(Errno::EOPNOTSUPP.into())
}

fn list_nothing(call: &mut Call<'_>, which: Which) -> SysResult {
    which.find(call)?;
    Ok(0)
}
