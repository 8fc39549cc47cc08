//! Descriptors that stand for events: eventfd, timerfd, signalfd, inotify and pidfd.

use super::{AT_FDCWD, Buffer, CREATION_FLAGS, Transfer, creation_flags, lookup::AT_SYMLINK_NOFOLLOW};
use crate::{
    Errno, Pid,
    abi::Encoder,
    errno::require,
    fs::{
        Body, Events, InodeId, OpenFlags,
        events::{EventCounter, Timer},
        inode::may,
        inotify::{Happening, Inotify},
    },
    signal::SignalSet,
    syscall::{Call, Subject, SysResult, syscalls},
    time::Clock,
    wait::{Wait, WaitKey},
};

const SIGNAL_RECORD_SIZE: usize = 128;
/// SIGKILL and SIGSTOP.
const UNCATCHABLE: u64 = 1 << 8 | 1 << 18;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Event descriptors";
    eventfd(Int) => |call| eventfd(call, 0);
    eventfd2(Int, Flags(CREATION_FLAGS)) => |call| eventfd(call, call.uint(1));
    timerfd_create(Int, Flags(CREATION_FLAGS)) => timerfd_create;
    timerfd_settime(Fd, Hex, Pointer, Pointer) => timerfd_settime;
    timerfd_settime64(Fd, Hex, Pointer, Pointer) => timerfd_settime;
    timerfd_gettime(Fd, Pointer) => timerfd_gettime;
    timerfd_gettime64(Fd, Pointer) => timerfd_gettime;
    signalfd(Fd, InSignalSet, Size) => |call| signalfd(call, 0);
    signalfd4(Fd, InSignalSet, Size, Flags(CREATION_FLAGS)) => |call| signalfd(call, call.uint(3));
    inotify_init() => |call| inotify_init(call, 0);
    inotify_init1(Flags(CREATION_FLAGS)) => |call| inotify_init(call, call.uint(0)), "sees the guest's changes, not the host's";
    inotify_add_watch(Fd, Str, Hex) => inotify_add_watch;
    inotify_rm_watch(Fd, Int) => inotify_rm_watch;
};

fn eventfd(call: &mut Call<'_>, flags: u32) -> SysResult {
    const SEMAPHORE: u32 = 1;
    let counter = EventCounter { value: call.uint(0).into(), is_semaphore: flags & SEMAPHORE != 0 };
    Ok(call.open_anonymous(Body::EventCounter(counter), creation_flags(flags & !SEMAPHORE)? | OpenFlags::READ_WRITE)?)
}

fn timerfd_create(call: &mut Call<'_>) -> SysResult {
    // Two clocks can wake the machine, which takes privilege. The others are the real, monotonic and boot clocks.
    require(!matches!(call.int(0), 8 | 9), Errno::EPERM)?;
    require(matches!(call.int(0), 0 | 1 | 7), Errno::EINVAL)?;
    let timer = Timer { clock: call.int(0), next: None, interval: 0 };
    Ok(call.open_anonymous(Body::Timer(timer), creation_flags(call.uint(1))? | OpenFlags::READ_WRITE)?)
}

fn timer(call: &Call<'_>) -> Result<(InodeId, Timer), Errno> {
    let id = call.inode_of(call.file(0)?);
    if let Body::Timer(timer) = call.inode(id).body { Ok((id, timer)) } else { Err(Errno::EINVAL) }
}

fn write_timer(call: &mut Call<'_>, address: u64, timer: Timer) -> Result<(), Errno> {
    let (now, size) = (call.kernel.nanoseconds(), call.time_size());
    call.encode(address, |out| {
        out.timespec(size, timer.interval).timespec(size, timer.upcoming(now).map_or(0, |next| next - now))
    })
}

fn timerfd_settime(call: &mut Call<'_>) -> SysResult {
    const ABSOLUTE: u32 = 1;
    let interval = call.read_timespec(call.args[2])?;
    let value = call.read_timespec(call.args[2].wrapping_add(2 * call.time_size() as u64))?;
    require(call.uint(1) < 4, Errno::EINVAL)?;
    let (id, former) = timer(call)?;
    let next = match value {
        0 => None,
        _ if call.uint(1) & ABSOLUTE != 0 => Some(Clock::from_id(former.clock)?.deadline(value)),
        _ => Some(call.deadline_after(value)),
    };
    call.inode_mut(id).body = Body::Timer(Timer { next, interval, ..former });
    call.files().notify(id, Events::IN);
    if call.args[3] != 0 {
        write_timer(call, call.args[3], former)?;
    }
    Ok(0)
}

fn timerfd_gettime(call: &mut Call<'_>) -> SysResult {
    write_timer(call, call.args[1], timer(call)?.1)?;
    Ok(0)
}

fn signalfd(call: &mut Call<'_>, flags: u32) -> SysResult {
    require(call.args[2] == 8, Errno::EINVAL)?;
    let (body, flags) = (Body::Signals(call.read_number(call.args[1], 8)? & !UNCATCHABLE), creation_flags(flags)?);
    if call.int(0) == -1 {
        return Ok(call.open_anonymous(body, flags | OpenFlags::READ_WRITE)?);
    }
    let id = call.inode_of(call.file(0)?);
    require(matches!(call.inode(id).body, Body::Signals(_)), Errno::EINVAL)?;
    call.inode_mut(id).body = body;
    call.files().notify(id, Events::IN);
    Ok(call.uint(0).into())
}

fn inotify_init(call: &mut Call<'_>, flags: u32) -> SysResult {
    Ok(call.open_anonymous(Body::Inotify(Inotify::default()), creation_flags(flags)?)?)
}

fn inotify(call: &Call<'_>) -> Result<InodeId, Errno> {
    let id = call.inode_of(call.file(0)?);
    require(matches!(call.inode(id).body, Body::Inotify(_)), Errno::EINVAL).map(|()| id)
}

fn inotify_add_watch(call: &mut Call<'_>) -> SysResult {
    let mask = Happening::from_bits(call.uint(2)).filter(|mask| !mask.is_empty()).ok_or(Errno::EINVAL)?;
    let inotify = inotify(call)?;
    require(!mask.contains(Happening::ADD_TO_MASK | Happening::MUST_BE_NEW), Errno::EINVAL)?;
    let id =
        call.find(AT_FDCWD, call.args[1], if mask.contains(Happening::DONT_FOLLOW) { AT_SYMLINK_NOFOLLOW } else { 0 })?;
    require(call.inode(id).is_directory() || !mask.contains(Happening::ONLY_DIRECTORY), Errno::ENOTDIR)?;
    call.inode(id).permits(call.who(), may::READ)?;
    call.check_buffer_limit()?;
    Ok(call.files().add_watch(inotify, id, mask)? as u64)
}

fn inotify_rm_watch(call: &mut Call<'_>) -> SysResult {
    require(call.kernel.files.remove_watch(inotify(call)?, call.int(1)), Errno::EINVAL)?;
    Ok(0)
}

pub(crate) fn open_pidfd(call: &mut Call<'_>, pid: Pid, is_nonblocking: bool) -> SysResult {
    let flags = (OpenFlags::READ_WRITE | OpenFlags::CLOSE_ON_EXEC).with(OpenFlags::NONBLOCK, is_nonblocking);
    Ok(call.open_anonymous(Body::Process(pid), flags)?)
}

/// The process that a descriptor stands for, and whether it is non-blocking.
pub(crate) fn pidfd_target(call: &Call<'_>, number: i32) -> Result<(Pid, bool), Errno> {
    let file = call.any_file(number)?;
    let &Body::Process(pid) = call.kernel.files.body(file) else { return Err(Errno::EBADF) };
    Ok((pid, call.is_nonblocking(file)))
}

/// As [`pidfd_target`], but a process's folder in `/proc` will do too.
pub(crate) fn signal_target(call: &Call<'_>, number: i32) -> Result<Pid, Errno> {
    match call.kernel.files.body(call.any_file(number)?) {
        Body::Virtual(node) => node.process().ok_or(Errno::EBADF),
        _ => pidfd_target(call, number).map(|(pid, _)| pid),
    }
}

pub(super) fn read(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    match call.inode(id).body {
        Body::EventCounter(counter) => read_counter(call, id, counter, buffer),
        Body::Timer(timer) => read_timer(call, id, timer, buffer),
        Body::Signals(mask) => read_signals(call, id, mask, buffer),
        _ => read_notices(call, id, buffer),
    }
}

fn read_counter(call: &mut Call<'_>, id: InodeId, counter: EventCounter, buffer: &mut Buffer) -> Transfer {
    require(buffer.left() >= 8, Errno::EINVAL)?;
    if counter.value == 0 {
        return Err(Wait::new("an eventfd to be written").on(id.key()).into());
    }
    let taken = if counter.is_semaphore { 1 } else { counter.value };
    call.inode_mut(id).body = Body::EventCounter(EventCounter { value: counter.value - taken, ..counter });
    call.files().notify(id, Events::OUT);
    Ok(buffer.put_record(call, &taken.to_le_bytes())?)
}

pub(super) fn add_to_counter(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    let Body::EventCounter(counter) = call.inode(id).body else { return Err(Errno::EINVAL.into()) };
    require(buffer.left() >= 8, Errno::EINVAL)?;
    let added = u64::from_le_bytes(buffer.peek(call, 8)?.try_into().map_err(|_| Errno::EFAULT)?);
    require(added <= EventCounter::LARGEST, Errno::EINVAL)?;
    if added > EventCounter::LARGEST - counter.value {
        return Err(Wait::new("an eventfd to be read").on(id.key()).into());
    }
    call.inode_mut(id).body = Body::EventCounter(EventCounter { value: counter.value + added, ..counter });
    call.files().notify(id, Events::IN);
    buffer.done += 8;
    Ok(())
}

fn read_timer(call: &mut Call<'_>, id: InodeId, timer: Timer, buffer: &mut Buffer) -> Transfer {
    require(buffer.left() >= 8, Errno::EINVAL)?;
    let now = call.kernel.nanoseconds();
    if timer.expirations(now) == 0 {
        return Err(Wait::new("a timerfd to expire").on(id.key()).until(timer.next).into());
    }
    call.inode_mut(id).body = Body::Timer(Timer { next: timer.upcoming(now), ..timer });
    // Whoever waits for the next expiry must learn when that is.
    call.files().notify(id, Events::IN);
    Ok(buffer.put_record(call, &timer.expirations(now).to_le_bytes())?)
}

fn read_signals(call: &mut Call<'_>, id: InodeId, mask: u64, buffer: &mut Buffer) -> Transfer {
    require(buffer.left() >= SIGNAL_RECORD_SIZE, Errno::EINVAL)?;
    while buffer.left() >= SIGNAL_RECORD_SIZE
        && let Some(info) = call.kernel.dequeue_signal(call.thread, SignalSet(mask))
    {
        buffer.put_record(call, &info.encode_for_signalfd(call.arch))?;
    }
    if buffer.done == 0 {
        return Err(Wait::new("a signal through a signalfd").on(id.key()).on(WaitKey::Signals(call.pid)).into());
    }
    call.files().notify(id, Events::IN);
    Ok(())
}

fn read_notices(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    while let Some(notice) = call.files().inotify_mut(id).notices.front().cloned() {
        let record = Encoder::new(call.arch).i32(notice.watch).u32(notice.happening.bits()).u32(notice.cookie);
        buffer.put_record(
            call,
            &record.u32(notice.size() as u32 - 16).bytes(&notice.name).pad_to(notice.size()).finish(),
        )?;
        call.files().take_notice(id);
    }
    if buffer.done == 0 { Err(Wait::new("an inotify event").on(id.key()).into()) } else { Ok(()) }
}
