//! POSIX message queues. They have descriptors, and names that are in no directory.

use crate::{
    Errno, Signal, SignalInfo,
    errno::require,
    fs::{
        Body, Events, FileId, InodeId, OpenFlags, may,
        message_queue::{Listener, MessageQueue},
    },
    process::Resource,
    signal::{Notification, SignalEvent, Target, code},
    syscall::{Call, Subject, Suspend, SysResult, syscalls},
    time::Clock,
    wait::Wait,
};

pub(crate) const SYSCALLS: Subject = syscalls! { "POSIX message queues";
    mq_open(Str, OpenFlags, Octal, Pointer) -> Fd => open, "there is no `/dev/mqueue`";
    mq_unlink(Str) => unlink;
    mq_timedsend(Fd, InBytes, Size, Int, InTimespec) => send;
    mq_timedsend_time64(Fd, InBytes, Size, Int, InTimespec) => send;
    mq_timedreceive(Fd, OutBytes, Size, Pointer, InTimespec) => receive;
    mq_timedreceive_time64(Fd, OutBytes, Size, Pointer, InTimespec) => receive;
    mq_notify(Fd, Pointer) => notify, "no `SIGEV_THREAD`";
    mq_getsetattr(Fd, Pointer, Pointer) => exchange_attributes;
};

/// Linux's defaults.
const MAX_QUEUES: usize = 256;
const MAX_CAPACITY: u64 = 10;
const MAX_MESSAGE_SIZE: u64 = 8192;
const MAX_NAME: usize = 255;
const PRIORITIES: u32 = 32_768;

/// Of `struct mq_attr`.
const ATTRIBUTE_WORDS: usize = 8;
/// The progress of a thread that waits for a message, rather than for room or in `poll`.
const RECEIVING: u64 = u64::MAX;

fn state<'c>(call: &'c Call<'_>, id: InodeId) -> Option<&'c MessageQueue> {
    if let Body::MessageQueue(queue) = &call.inode(id).body { Some(queue) } else { None }
}

fn queue<'c>(call: &'c mut Call<'_>, id: InodeId) -> Result<&'c mut MessageQueue, Errno> {
    if let Body::MessageQueue(queue) = &mut call.inode_mut(id).body { Ok(queue) } else { Err(Errno::EBADF) }
}

/// The name in the first argument, and the queue that has it.
fn find(call: &mut Call<'_>) -> Result<(Vec<u8>, Option<InodeId>), Errno> {
    let name = call.read_path(call.args[0])?;
    require(!name.is_empty(), Errno::ENOENT)?;
    require(!name.contains(&b'/') && name != b"." && name != b"..", Errno::EACCES)?;
    require(name.len() <= MAX_NAME, Errno::ENAMETOOLONG)?;
    let has_name = |id: &InodeId| state(call, *id).is_some_and(|queue| !queue.is_unlinked && queue.name == name);
    let found = call.kernel.ipc.posix_queues.iter().copied().find(has_name);
    Ok((name, found))
}

fn open(call: &mut Call<'_>) -> SysResult {
    const CREATE: u32 = 0o100;
    const EXCLUSIVE: u32 = 0o200;
    const ACCESS_MODE: u32 = 3;
    let (bits, (name, found), number) = (call.uint(1), find(call)?, call.free_descriptor(0)?);
    let flags = OpenFlags::from_bits_truncate(bits & (ACCESS_MODE | OpenFlags::NONBLOCK.bits()));
    let id = match found {
        Some(id) => {
            require(bits & (CREATE | EXCLUSIVE) != CREATE | EXCLUSIVE, Errno::EEXIST)?;
            require(bits & ACCESS_MODE != ACCESS_MODE, Errno::EINVAL)?;
            let wanted = u32::from(flags.can_read()) * may::READ + u32::from(flags.can_write()) * may::WRITE;
            call.inode(id).permits(call.who(), wanted).map(|()| id)?
        }
        None => require(bits & CREATE != 0, Errno::ENOENT).and_then(|()| create(call, name))?,
    };
    Ok(call.open_at_number(number, id, flags | OpenFlags::CLOSE_ON_EXEC))
}

fn create(call: &mut Call<'_>, name: Vec<u8>) -> Result<InodeId, Errno> {
    let (mut capacity, mut message_size) = (MAX_CAPACITY, MAX_MESSAGE_SIZE);
    if call.args[3] != 0 {
        let mut fields = call.decode(call.args[3], ATTRIBUTE_WORDS * call.arch.word_size())?;
        [_, capacity, message_size] = [(); 3].map(|()| fields.word());
    }
    require((1..=MAX_CAPACITY).contains(&capacity) && (1..=MAX_MESSAGE_SIZE).contains(&message_size), Errno::EINVAL)?;
    free_unreachable(call);
    let (new, all) = (MessageQueue::new(name, capacity as usize, message_size as usize), &call.kernel.ipc.posix_queues);
    let cost: u64 = all.iter().filter_map(|&id| state(call, id)).chain([&new]).map(MessageQueue::cost).sum();
    require(all.len() < MAX_QUEUES, Errno::ENOSPC)?;
    require(cost <= call.limit(Resource::Msgqueue), Errno::EMFILE)?;
    let id = call.anonymous_inode(Body::MessageQueue(Box::new(new)));
    call.inode_mut(id).permissions = call.masked(call.uint(2));
    call.kernel.ipc.posix_queues.push(call.kernel.files.tree.hold(id));
    Ok(id)
}

/// Frees the queues that have neither a name nor a descriptor.
fn free_unreachable(call: &mut Call<'_>) {
    let is_unreachable =
        |id: &InodeId| call.inode(*id).holds == 1 && state(call, *id).is_some_and(|queue| queue.is_unlinked);
    let (gone, kept): (Vec<_>, _) = call.kernel.ipc.posix_queues.iter().copied().partition(is_unreachable);
    call.kernel.ipc.posix_queues = kept;
    gone.into_iter().for_each(|id| call.kernel.files.tree.release(id));
}

fn unlink(call: &mut Call<'_>) -> SysResult {
    let (_, found) = find(call)?;
    queue(call, found.ok_or(Errno::ENOENT)?)?.is_unlinked = true;
    Ok(0)
}

/// Waits for the queue to change, as far as its descriptor and the timeout allow.
fn wait(call: &mut Call<'_>, file: FileId, deadline: Option<u64>, what: &'static str) -> Suspend {
    if call.is_nonblocking(file) {
        return Errno::EAGAIN.into();
    }
    if call.has_passed(deadline) {
        return Errno::ETIMEDOUT.into();
    }
    call.block_on(file, Wait::new(what).on(call.inode_of(file).key()).until(deadline))
}

fn deadline(call: &mut Call<'_>) -> Result<Option<u64>, Errno> {
    Ok(call.read_timeout(call.args[4])?.map(|time| Clock::Realtime.deadline(time)))
}

fn send(call: &mut Call<'_>) -> SysResult {
    let (deadline, length, priority) = (deadline(call)?, call.args[2], call.uint(3));
    require(priority < PRIORITIES, Errno::EINVAL)?;
    let file = call.file_to_block_on()?;
    let id = call.inode_of(file);
    require(call.flags_of(file).can_write(), Errno::EBADF)?;
    require(length <= queue(call, id)?.message_size as u64, Errno::EMSGSIZE)?;
    let text = call.read_bytes(call.args[1], length as usize)?;
    let queue = queue(call, id)?;
    if queue.count() == queue.capacity {
        return Err(wait(call, file, deadline, "room in a message queue"));
    }
    queue.push(priority, text);
    if queue.count() == 1 {
        tell_listener(call, id)?;
    }
    call.files().notify(id, Events::READABLE);
    Ok(0)
}

/// Once, and only of a message that no thread is waiting to receive.
fn tell_listener(call: &mut Call<'_>, id: InodeId) -> Result<(), Errno> {
    let receives =
        |thread| call.kernel.threads[thread].blocked.as_ref().is_some_and(|it| it.attempt.progress == RECEIVING);
    let is_awaited = call.kernel.waits.waiters(id.key()).any(receives);
    if let Some(Listener { pid, signal, value, .. }) = listener(call, id).filter(|_| !is_awaited) {
        queue(call, id)?.listener = None;
        if let Some(signal) = signal {
            let info = SignalInfo::with_value(call.arch, signal, code::MESSAGE_QUEUE, call.pid, value);
            call.kernel.notify(Target::Process(pid), info);
        }
    }
    Ok(())
}

/// `None` too where the listener has closed its descriptor.
fn listener(call: &Call<'_>, id: InodeId) -> Option<Listener> {
    let (kernel, listener) = (&*call.kernel, state(call, id)?.listener?);
    let table = kernel.threads[*kernel.processes.get(listener.pid)?.threads.first()?].table;
    (call.inode_of(kernel.files.descriptor(table, listener.descriptor).ok()?.file) == id).then_some(listener)
}

fn receive(call: &mut Call<'_>) -> SysResult {
    let (deadline, file, room) = (deadline(call)?, call.file_to_block_on()?, call.args[2]);
    let id = call.inode_of(file);
    require(call.flags_of(file).can_read(), Errno::EBADF)?;
    let queue = queue(call, id)?;
    require(room >= queue.message_size as u64, Errno::EMSGSIZE)?;
    let Some((priority, text)) = queue.pop() else {
        call.attempt.progress = RECEIVING;
        return Err(wait(call, file, deadline, "a message"));
    };
    call.files().notify(id, Events::WRITABLE);
    if call.args[3] != 0 {
        call.write_u32(call.args[3], priority)?;
    }
    call.write(call.args[1], &text)?;
    Ok(text.len() as u64)
}

fn notify(call: &mut Call<'_>) -> SysResult {
    let new = (call.args[1] != 0).then(|| read_listener(call)).transpose()?;
    let id = call.inode_of(call.file(0)?);
    let old = listener(call, id);
    require(new.is_none() || old.is_none(), Errno::EBUSY)?;
    let others = old.filter(|old| old.pid != call.pid);
    queue(call, id)?.listener = new.or(others);
    Ok(0)
}

fn read_listener(call: &mut Call<'_>) -> Result<Listener, Errno> {
    let SignalEvent { value, number, notification } = SignalEvent::read(call, call.args[1])?;
    let signal = match notification {
        Notification::None => None,
        Notification::Signal if (0..=64).contains(&number) => Signal::new(number),
        Notification::NewThread => {
            call.kernel.note("mq_notify with SIGEV_THREAD is not implemented; it failed with ENOSYS".to_owned());
            return Err(Errno::ENOSYS);
        }
        _ => return Err(Errno::EINVAL),
    };
    Ok(Listener { pid: call.pid, descriptor: call.int(0), signal, value })
}

/// Only `O_NONBLOCK` can be set.
fn exchange_attributes(call: &mut Call<'_>) -> SysResult {
    let ([_, new, old, ..], nonblock) = (call.args, u64::from(OpenFlags::NONBLOCK.bits()));
    let new = (new != 0).then(|| call.read_word(new)).transpose()?;
    require(new.is_none_or(|flags| flags & !nonblock == 0), Errno::EINVAL)?;
    let file = call.file(0)?;
    let (flags, queue) = (call.flags_of(file), state(call, call.inode_of(file)).ok_or(Errno::EBADF)?);
    let sizes = [queue.capacity, queue.message_size, queue.count()].map(|size| size as u64);
    if let Some(flags) = new {
        call.files().file_mut(file).flags.set(OpenFlags::NONBLOCK, flags != 0);
    }
    if old != 0 {
        call.encode(old, |fields| fields.word(u64::from(flags.bits()) & nonblock).words(sizes).words([0; 4]))?;
    }
    Ok(0)
}
