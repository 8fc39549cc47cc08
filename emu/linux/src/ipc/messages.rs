use std::{collections::VecDeque, rc::Rc};

use super::{IPC_NOWAIT, IPC_RMID, IPC_SET, IPC_STAT, Object, command, read_mode, seconds, wait_for};
use crate::{
    Errno,
    abi::Encoder,
    errno::require,
    syscall::{Call, SysResult},
    wait::WaitKey,
};

/// Linux's defaults, in bytes.
const MAX_MESSAGE: u64 = 8192;
const CAPACITY: usize = 16_384;
/// Empty messages take host memory too.
const MAX_MESSAGES: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Queue {
    /// Each with its type.
    messages: VecDeque<(i64, Rc<[u8]>)>,
    bytes: usize,
    /// When a message was last sent and received, and by which process.
    sent: (u64, u32),
    received: (u64, u32),
}

pub(super) fn get(call: &mut Call<'_>) -> SysResult {
    if let Some(queue) = call.kernel.ipc.queues.find(call.int(0), call.uint(1))? {
        return Ok(queue.id as u64);
    }
    let object = Object::new(call, call.uint(1), Queue::default())?;
    call.kernel.ipc.queues.add(object)
}

pub(super) fn send(call: &mut Call<'_>) -> SysResult {
    let (id, address, length, flags) = (call.int(0), call.args[1], call.args[2], call.uint(3));
    let kind = call.arch.signed(call.read_word(address)?);
    require(length <= MAX_MESSAGE && kind > 0, Errno::EINVAL)?;
    let text = call.read_bytes(address.wrapping_add(call.arch.word_size() as u64), length as usize)?;
    let sent = (seconds(call.kernel), call.pid.0);
    let queue = &mut call.kernel.ipc.queues.get(id, call.attempt.is_retry)?.body;
    if queue.bytes + text.len() > CAPACITY || queue.messages.len() == MAX_MESSAGES {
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
    let (id, room, wanted, flags) = (call.int(0), call.long(2), call.long(3), call.uint(4));
    let room = usize::try_from(room).map_err(|_| Errno::EINVAL)?;
    let received = (seconds(call.kernel), call.pid.0);
    let queue = &mut call.kernel.ipc.queues.get(id, call.attempt.is_retry)?.body;
    let mut kinds = queue.messages.iter().map(|&(kind, _)| kind);
    let index = match wanted {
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
    queue.messages.remove(index);
    (queue.bytes, queue.received) = (queue.bytes - text.len(), received);
    call.kernel.waits.wake(WaitKey::Ipc(id));
    let text = &text[..text.len().min(room)];
    call.encode(call.args[1], |fields| fields.word(kind as u64).bytes(text))?;
    Ok(text.len() as u64)
}

pub(super) fn control(call: &mut Call<'_>) -> SysResult {
    let (id, address, fields) = (call.int(0), call.args[2], Encoder::new(call.arch));
    let state = encode(call.kernel.ipc.queues.get(id, false)?, fields);
    match command(call, 1) {
        IPC_STAT => call.write(address, &state.finish())?,
        IPC_SET => {
            let (mode, now) = (read_mode(call, address)?, seconds(call.kernel));
            call.kernel.ipc.queues.objects[id].set_mode(mode, now);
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
    let Queue { messages, bytes, sent, received } = &object.body;
    let fields = object.encode_permissions(fields).times(&[sent.0, received.0, object.changed]);
    fields.words([*bytes, messages.len(), CAPACITY].map(|count| count as u64)).u32(sent.1).u32(received.1).words([0, 0])
}
