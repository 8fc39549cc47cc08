//! Message queues.

use std::{collections::VecDeque, rc::Rc};

use super::{
    IPC_NOWAIT, IPC_RMID, IPC_SET, IPC_STAT, MAY_READ, MAY_WRITE, Object, command, read_mode, seconds, wait_for,
};
use crate::{
    Errno,
    abi::Encoder,
    errno::require,
    syscall::{Call, SysResult},
    wait::WaitKey,
};

/// Linux's defaults, in bytes.
const MAX_MESSAGE: u64 = 8192;
const MAX_CAPACITY: usize = 16_384;

#[derive(Clone, Default)]
pub(super) struct Queue {
    /// Each with its type.
    messages: VecDeque<(i64, Rc<[u8]>)>,
    bytes: usize,
    /// In bytes, and also in messages.
    capacity: usize,
    /// When a message was last sent and received, and by which process.
    sent: (u64, u32),
    received: (u64, u32),
}

impl Queue {
    fn remove(&mut self, index: usize) {
        self.bytes -= self.messages.remove(index).map_or(0, |(_, text)| text.len());
        if self.messages.len() < self.messages.capacity() / 4 {
            self.messages.shrink_to_fit();
        }
    }
}

pub(super) fn get(call: &mut Call<'_>) -> SysResult {
    if let Some(queue) = call.kernel.ipc.queues.find(call.int(0), call.uint(1))? {
        return Ok(queue.id as u64);
    }
    let object = Object::new(call, call.uint(1), Queue { capacity: MAX_CAPACITY, ..Queue::default() })?;
    call.kernel.ipc.queues.add(object)
}

/// The queue that the first argument names.
fn permitted<'c>(call: &'c mut Call<'_>, wanted: u32) -> Result<&'c mut Queue, Errno> {
    let object = call.kernel.ipc.queues.get(call.int(0), call.attempt.is_retry)?;
    object.permits(wanted).map(|()| &mut object.body)
}

pub(super) fn send(call: &mut Call<'_>) -> SysResult {
    let (id, address, length, flags) = (call.int(0), call.args[1], call.args[2], call.uint(3));
    let kind = call.arch.signed(call.read_word(address)?);
    require(length <= MAX_MESSAGE && kind > 0, Errno::EINVAL)?;
    let text = call.read_bytes(address.wrapping_add(call.arch.word_size() as u64), length as usize)?;
    let sent = (seconds(call.kernel), call.pid.0);
    require(call.kernel.ipc.queues.has_room(1, |queue| queue.messages.len()), Errno::ENOMEM)?;
    let queue = permitted(call, MAY_WRITE)?;
    if queue.bytes + text.len() > queue.capacity || queue.messages.len() >= queue.capacity {
        require(flags & IPC_NOWAIT == 0, Errno::EAGAIN)?;
        return Err(wait_for("room in a message queue", id).into());
    }
    (queue.bytes, queue.sent) = (queue.bytes + text.len(), sent);
    queue.messages.push_back((kind, text.into()));
    call.kernel.waits.wake(WaitKey::Ipc(id));
    Ok(0)
}

pub(super) fn receive(call: &mut Call<'_>) -> SysResult {
    const TRUNCATE: u32 = 0o1_0000;
    const EXCEPT: u32 = 0o2_0000;
    const COPY: u32 = 0o4_0000;
    let (id, room, wanted, flags) = (call.int(0), call.long(2), call.long(3), call.uint(4));
    let room = usize::try_from(room).map_err(|_| Errno::EINVAL)?;
    require(flags & COPY == 0 || flags & (EXCEPT | IPC_NOWAIT) == IPC_NOWAIT, Errno::EINVAL)?;
    let received = (seconds(call.kernel), call.pid.0);
    let queue = permitted(call, MAY_READ)?;
    let mut kinds = queue.messages.iter().map(|&(kind, _)| kind);
    let index = match wanted {
        _ if flags & COPY != 0 => usize::try_from(wanted).ok().filter(|&index| index < kinds.len()),
        0 => kinds.next().map(|_| 0),
        1.. => kinds.position(|kind| (kind == wanted) != (flags & EXCEPT != 0)),
        ..0 => kinds.zip(0..).min().filter(|(lowest, _)| -lowest >= wanted).map(|(_, index)| index),
    };
    let Some(index) = index else {
        require(flags & IPC_NOWAIT == 0, Errno::ENOMSG)?;
        return Err(wait_for("a message", id).into());
    };
    let (kind, text) = queue.messages[index].clone();
    require(text.len() <= room || flags & TRUNCATE != 0, Errno::E2BIG)?;
    if flags & COPY == 0 {
        queue.remove(index);
        queue.received = received;
        call.kernel.waits.wake(WaitKey::Ipc(id));
    }
    let text = &text[..text.len().min(room)];
    call.encode(call.args[1], |fields| fields.word(kind as u64).bytes(text))?;
    Ok(text.len() as u64)
}

pub(super) fn control(call: &mut Call<'_>) -> SysResult {
    let (id, command, address) = (call.int(0), command(call, 1)?, call.args[2]);
    let object = call.kernel.ipc.queues.get(id, false)?;
    let state = encode(object, Encoder::new(call.arch)).finish();
    match command {
        IPC_STAT => object.permits(MAY_READ).and_then(|()| call.write(address, &state))?,
        IPC_SET => {
            // After the capacity come two ids and two unused words.
            let offset = state.len() - 8 - 3 * call.arch.word_size();
            let capacity = call.decode(address, state.len())?.seek(offset).word() as usize;
            require(capacity <= MAX_CAPACITY, Errno::EPERM)?;
            let (mode, now) = (read_mode(call, address)?, seconds(call.kernel));
            let object = &mut call.kernel.ipc.queues.objects[id];
            object.set_mode(mode, now);
            object.body.capacity = capacity;
            call.kernel.waits.wake(WaitKey::Ipc(id));
        }
        IPC_RMID => {
            call.kernel.ipc.queues.remove(id);
            call.kernel.waits.wake(WaitKey::Ipc(id));
        }
        _ => return Err(Errno::EINVAL.into()),
    }
    Ok(0)
}

/// `struct msqid64_ds`.
fn encode(object: &Object<Queue>, fields: Encoder) -> Encoder {
    let Queue { messages, bytes, capacity, sent, received } = &object.body;
    let fields = object.encode_permissions(fields).times(&[sent.0, received.0, object.changed]);
    fields
        .words([*bytes, messages.len(), *capacity].map(|count| count as u64))
        .u32(sent.1)
        .u32(received.1)
        .words([0, 0])
}
