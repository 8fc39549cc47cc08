//! Sets of semaphores.

use std::collections::BTreeMap;

use trapbox_machine::Arch;

use super::{
    GETALL, GETNCNT, GETPID, GETVAL, GETZCNT, IPC_NOWAIT, IPC_RMID, IPC_SET, IPC_STAT, MAY_READ, MAY_WRITE, Object,
    SETALL, SETVAL, command, read_mode, seconds, wait_for,
};
use crate::{
    Errno, Kernel, Pid, ThreadId,
    abi::{Decoder, Encoder},
    arch,
    errno::require,
    syscall::{Call, SysResult},
    wait::WaitKey,
};

/// Linux's defaults.
const MAX_SEMAPHORES: usize = 32_000;
const MAX_OPERATIONS: usize = 500;
const MAX_VALUE: i32 = 32_767;

/// A waiting thread's progress once its operations have been carried out for it. Until then it is its [`obstacle`].
const SERVED: u64 = u64::MAX;

/// `struct sembuf`.
#[derive(Clone, Copy)]
struct Operation {
    index: usize,
    change: i32,
    may_wait: bool,
    is_undone_at_exit: bool,
}

impl Operation {
    const SIZE: usize = 6;

    fn decode_all(mut fields: Decoder, count: usize) -> Vec<Self> {
        const UNDO: u32 = 0x1000;
        let decode = |_| {
            let (index, change, flags) = (fields.u16().into(), fields.signed(2) as i32, u32::from(fields.u16()));
            Self { index, change, may_wait: flags & IPC_NOWAIT == 0, is_undone_at_exit: flags & UNDO != 0 }
        };
        (0..count).map(decode).collect()
    }
}

/// For `GETNCNT` and `GETZCNT` to count.
fn obstacle(index: usize, awaits_zero: bool) -> u64 {
    (index as u64) << 1 | u64::from(awaits_zero)
}

#[derive(Clone)]
pub(super) struct Set {
    /// Each value, with who changed it last.
    values: Vec<(i32, Pid)>,
    /// What to add to a semaphore when a process ends.
    adjustments: BTreeMap<(Pid, usize), i32>,
    operated: u64,
}

impl Set {
    fn entries(&self) -> usize {
        self.values.len() + self.adjustments.len()
    }

    /// Carries out all of the operations, or none. Then it returns the obstacle to wait for.
    fn apply(&mut self, operations: &[Operation], pid: Pid, now: u64) -> Result<Option<u64>, Errno> {
        let mut changed = BTreeMap::new();
        for &Operation { index, change, may_wait, is_undone_at_exit } in operations {
            let adjustment = self.adjustments.get(&(pid, index)).copied().unwrap_or(0);
            let before = (self.values.get(index).ok_or(Errno::EFBIG)?.0, adjustment);
            let (value, adjustment) = changed.entry(index).or_insert(before);
            *value += change;
            *adjustment -= if is_undone_at_exit { change } else { 0 };
            if *value < 0 || change == 0 && *value != 0 {
                return require(may_wait, Errno::EAGAIN).map(|()| Some(obstacle(index, change == 0)));
            }
            require(*value <= MAX_VALUE && adjustment.abs() <= MAX_VALUE, Errno::ERANGE)?;
        }
        for (index, (value, adjustment)) in changed {
            self.values[index] = (value, pid);
            self.adjustments.remove(&(pid, index));
            self.adjustments.extend((adjustment != 0).then_some(((pid, index), adjustment)));
        }
        self.operated = now;
        Ok(None)
    }
}

pub(super) fn get(call: &mut Call<'_>) -> SysResult {
    let (count, flags) = (call.uint(1) as usize, call.uint(2));
    require(count <= MAX_SEMAPHORES, Errno::EINVAL)?;
    if let Some(set) = call.kernel.ipc.semaphores.find(call.int(0), flags)? {
        require(count <= set.body.values.len(), Errno::EINVAL)?;
        return Ok(set.id as u64);
    }
    require(count != 0, Errno::EINVAL)?;
    require(call.kernel.ipc.semaphores.has_room(count, Set::entries), Errno::ENOSPC)?;
    let object =
        Object::new(call, flags, Set { values: vec![(0, Pid(0)); count], adjustments: BTreeMap::new(), operated: 0 })?;
    call.kernel.ipc.semaphores.add(object)
}

pub(super) fn operate(call: &mut Call<'_>, timeout: u64) -> SysResult {
    if call.attempt.progress == SERVED {
        return Ok(0);
    }
    let (id, count, pid, now) = (call.int(0), call.uint(2) as usize, call.pid, seconds(call.kernel));
    require(count <= MAX_OPERATIONS, Errno::E2BIG)?;
    require(count != 0, Errno::EINVAL)?;
    let operations = Operation::decode_all(call.decode(call.args[1], Operation::SIZE * count)?, count);
    let deadline = call.read_timeout(timeout)?.map(|timeout| call.deadline_after(timeout));
    let sets = &mut call.kernel.ipc.semaphores;
    let undone = operations.iter().filter(|operation| operation.is_undone_at_exit).count();
    require(undone == 0 || sets.has_room(undone, Set::entries), Errno::ENOMEM)?;
    let object = sets.get(id, call.attempt.is_retry)?;
    require(operations.iter().all(|operation| operation.index < object.body.values.len()), Errno::EFBIG)?;
    object.permits(if operations.iter().any(|operation| operation.change != 0) { MAY_WRITE } else { MAY_READ })?;
    if let Some(obstacle) = object.body.apply(&operations, pid, now)? {
        require(!call.has_passed(deadline), Errno::EAGAIN)?;
        call.attempt.progress = obstacle;
        return Err(wait_for("a semaphore", id).until(deadline).into());
    }
    serve_waiters(call.kernel, id);
    Ok(0)
}

/// As on Linux, waiters are served at the moment of a change: when they next run, the values may have moved on.
fn serve_waiters(kernel: &mut Kernel, id: i32) {
    loop {
        let waiters: Vec<_> = kernel.waits.waiters(WaitKey::Ipc(id)).collect();
        if waiters.into_iter().filter(|&thread| serve(kernel, id, thread)).count() == 0 {
            return;
        }
    }
}

/// Returns whether the thread was woken. One whose operations fail now is, and finds that out for itself.
fn serve(kernel: &mut Kernel, id: i32, waiter: ThreadId) -> bool {
    let (now, thread) = (seconds(kernel), &mut kernel.threads[waiter]);
    let Some(blocked) = &mut thread.blocked else { return false };
    let (address, count) = (kernel.arch.untagged(blocked.call.args[1]), blocked.call.args[2] as u32 as usize);
    let mut bytes = vec![0; Operation::SIZE * count];
    kernel.memory.peek(thread.space, address, &mut bytes);
    let (operations, sets) =
        (Operation::decode_all(Decoder::new(kernel.arch, bytes), count), &mut kernel.ipc.semaphores);
    let has_room = !operations.iter().any(|it| it.is_undone_at_exit) || sets.has_room(count, Set::entries);
    let outcome = has_room.then(|| sets.objects[id].body.apply(&operations, thread.pid, now));
    if let Some(Ok(obstacle)) = outcome {
        blocked.attempt.progress = obstacle.unwrap_or(SERVED);
        if obstacle.is_some() {
            return false;
        }
    }
    kernel.wake_thread(waiter);
    true
}

pub(super) fn control(call: &mut Call<'_>) -> SysResult {
    let (id, index, command, address) = (call.int(0), call.uint(1) as usize, command(call, 2)?, call.args[3]);
    let (arch, new_value) = (call.arch, call.int(3));
    let object = call.kernel.ipc.semaphores.get(id, false)?;
    let chosen = object.body.values.get(index).copied().ok_or(Errno::EINVAL);
    if command == SETVAL {
        require((0..=MAX_VALUE).contains(&new_value), Errno::ERANGE).and(chosen)?;
    }
    object.permits(match command {
        IPC_STAT | GETPID..=GETZCNT => MAY_READ,
        SETVAL | SETALL => MAY_WRITE,
        _ => 0,
    })?;
    let (values, fields) = (&object.body.values, Encoder::new(arch));
    match command {
        GETVAL => return Ok(chosen?.0 as u64),
        GETPID => return Ok(chosen?.1.0.into()),
        GETNCNT | GETZCNT => {
            return Ok(chosen.map(|_| count_waiters(call.kernel, id, obstacle(index, command == GETZCNT)))?);
        }
        GETALL => {
            let bytes = values.iter().fold(fields, |fields, (value, _)| fields.u16(*value as u16)).finish();
            call.write(address, &bytes)?;
        }
        IPC_STAT => {
            let bytes = encode(object, arch, fields).finish();
            call.write(address, &bytes)?;
        }
        SETVAL => assign(call, index, &[new_value])?,
        SETALL => {
            let count = values.len();
            let mut fields = call.decode(address, 2 * count)?;
            assign(call, 0, &(0..count).map(|_| fields.u16().into()).collect::<Vec<_>>())?;
        }
        IPC_SET => {
            let (mode, now) = (read_mode(call, address)?, seconds(call.kernel));
            call.kernel.ipc.semaphores.objects[id].set_mode(mode, now);
        }
        IPC_RMID => {
            call.kernel.ipc.semaphores.remove(id);
            call.kernel.waits.wake(WaitKey::Ipc(id));
        }
        _ => return Err(Errno::EINVAL.into()),
    }
    Ok(0)
}

fn assign(call: &mut Call<'_>, first: usize, values: &[i32]) -> Result<(), Errno> {
    require(values.iter().all(|value| (0..=MAX_VALUE).contains(value)), Errno::ERANGE)?;
    let (id, now, indices) = (call.int(0), seconds(call.kernel), first..first + values.len());
    let object = &mut call.kernel.ipc.semaphores.objects[id];
    indices.clone().zip(values).for_each(|(index, &value)| object.body.values[index] = (value, call.pid));
    object.body.adjustments.retain(|(_, index), _| !indices.contains(index));
    object.changed = now;
    serve_waiters(call.kernel, id);
    Ok(())
}

fn count_waiters(kernel: &Kernel, id: i32, obstacle: u64) -> u64 {
    let blocked = kernel.waits.waiters(WaitKey::Ipc(id)).filter_map(|thread| kernel.threads[thread].blocked.as_ref());
    blocked.filter(|blocked| blocked.attempt.progress == obstacle).count() as u64
}

/// `struct semid64_ds`.
fn encode(object: &Object<Set>, arch: Arch, fields: Encoder) -> Encoder {
    let (fields, operated) = (object.encode_permissions(fields), object.body.operated);
    let fields = if arch::abi(arch).pads_semaphore_times {
        fields.times(&[operated, 0, object.changed, 0])
    } else {
        fields.times(&[operated, object.changed])
    };
    fields.words([object.body.values.len() as u64, 0, 0])
}

impl Kernel {
    /// Takes back the operations that a process marked with `SEM_UNDO`.
    pub(crate) fn undo_semaphores(&mut self, pid: Pid) {
        let own = (pid, 0)..=(pid, usize::MAX);
        let sets =
            self.ipc.semaphores.objects.iter().filter(|set| set.body.adjustments.range(own.clone()).next().is_some());
        for id in sets.map(|set| set.id).collect::<Vec<_>>() {
            let Set { values, adjustments, .. } = &mut self.ipc.semaphores.objects[id].body;
            for ((_, index), adjustment) in adjustments.extract_if(own.clone(), |_, _| true) {
                values[index] = ((values[index].0 + adjustment).clamp(0, MAX_VALUE), pid);
            }
            serve_waiters(self, id);
        }
    }
}
