use std::collections::BTreeMap;

use trapbox_machine::Arch;

use super::{IPC_NOWAIT, IPC_RMID, IPC_SET, IPC_STAT, Object, command, read_mode, seconds, wait_for};
use crate::{
    Errno, Kernel, Pid,
    abi::Encoder,
    errno::require,
    syscall::{Call, SysResult},
    wait::WaitKey,
};

const MAX_SEMAPHORES: usize = 1024;
const MAX_OPERATIONS: u64 = 500;
const MAX_VALUE: i32 = 32_767;
/// Of what is to be undone in one set.
const MAX_ADJUSTMENTS: usize = 1024;

const GETPID: u32 = 11;
const GETVAL: u32 = 12;
const GETALL: u32 = 13;
const GETNCNT: u32 = 14;
const GETZCNT: u32 = 15;
const SETVAL: u32 = 16;
const SETALL: u32 = 17;

#[derive(Clone)]
pub(super) struct Set {
    /// Each value, with who changed it last.
    values: Vec<(i32, Pid)>,
    /// What to add to a semaphore when a process ends.
    adjustments: BTreeMap<(Pid, usize), i32>,
    operated: u64,
}

impl Set {
    fn assign(&mut self, index: usize, value: i32, pid: Pid) {
        self.values[index] = (value, pid);
        self.adjustments.retain(|&(_, adjusted), _| adjusted != index);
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
    let object =
        Object::new(call, flags, Set { values: vec![(0, Pid(0)); count], adjustments: BTreeMap::new(), operated: 0 })?;
    call.kernel.ipc.semaphores.add(object)
}

/// What a waiting thread keeps as its progress, for `GETNCNT` and `GETZCNT` to count.
fn obstacle(index: usize, awaits_zero: bool) -> u64 {
    (index as u64) << 1 | u64::from(awaits_zero)
}

/// Carries out all of the operations or none.
pub(super) fn operate(call: &mut Call<'_>, timeout: u64) -> SysResult {
    const UNDO: u32 = 0x1000;
    let (id, count, pid, now) = (call.int(0), u64::from(call.uint(2)), call.pid, seconds(call.kernel));
    require(count <= MAX_OPERATIONS, Errno::E2BIG)?;
    require(count != 0, Errno::EINVAL)?;
    let mut fields = call.decode(call.args[1], 6 * count as usize)?;
    let deadline = call.read_timeout(timeout)?.map(|timeout| call.deadline_after(timeout));
    let mut set = call.kernel.ipc.semaphores.get(id, call.attempt.is_retry)?.body.clone();
    for _ in 0..count {
        let (index, change, flags) = (usize::from(fields.u16()), fields.signed(2) as i32, u32::from(fields.u16()));
        let value = set.values.get(index).ok_or(Errno::EFBIG)?.0 + change;
        if value < 0 || change == 0 && value != 0 {
            require(flags & IPC_NOWAIT == 0 && !call.has_passed(deadline), Errno::EAGAIN)?;
            call.attempt.progress = obstacle(index, change == 0);
            return Err(wait_for("a semaphore", id).until(deadline).into());
        }
        let adjustment =
            set.adjustments.remove(&(pid, index)).unwrap_or(0) - if flags & UNDO != 0 { change } else { 0 };
        require(value <= MAX_VALUE && adjustment.abs() <= MAX_VALUE, Errno::ERANGE)?;
        set.adjustments.extend((adjustment != 0).then_some(((pid, index), adjustment)));
        set.values[index] = (value, pid);
    }
    require(set.adjustments.len() <= MAX_ADJUSTMENTS, Errno::ENOMEM)?;
    call.kernel.ipc.semaphores.objects[id].body = Set { operated: now, ..set };
    call.kernel.waits.wake(WaitKey::Ipc(id));
    Ok(0)
}

pub(super) fn control(call: &mut Call<'_>) -> SysResult {
    let (id, index, command, address) = (call.int(0), call.uint(1) as usize, command(call, 2), call.args[3]);
    let object = call.kernel.ipc.semaphores.get(id, false)?.clone();
    let (values, arch) = (&object.body.values, call.arch);
    let chosen = values.get(index).ok_or(Errno::EINVAL);
    match command {
        GETVAL => return Ok(chosen?.0 as u64),
        GETPID => return Ok(chosen?.1.0.into()),
        GETNCNT | GETZCNT => {
            return Ok(chosen.map(|_| count_waiters(call.kernel, id, obstacle(index, command == GETZCNT)))?);
        }
        GETALL => {
            call.encode(address, |fields| values.iter().fold(fields, |fields, (value, _)| fields.u16(*value as u16)))?
        }
        IPC_STAT => call.encode(address, |fields| encode(&object, arch, fields))?,
        SETVAL => chosen.and_then(|_| assign(call, index, &[call.int(3)]))?,
        SETALL => {
            let mut fields = call.decode(address, 2 * values.len())?;
            assign(call, 0, &values.iter().map(|_| fields.u16().into()).collect::<Vec<_>>())?;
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
    let (id, now) = (call.int(0), seconds(call.kernel));
    let object = &mut call.kernel.ipc.semaphores.objects[id];
    (first..).zip(values).for_each(|(index, &value)| object.body.assign(index, value, call.pid));
    object.changed = now;
    call.kernel.waits.wake(WaitKey::Ipc(id));
    Ok(())
}

fn count_waiters(kernel: &Kernel, id: i32, obstacle: u64) -> u64 {
    let blocked = kernel.threads.iter().filter_map(|thread| thread.blocked.as_ref());
    blocked.filter(|it| it.wait.keys == [WaitKey::Ipc(id)] && it.attempt.progress == obstacle).count() as u64
}

/// `struct semid64_ds`.
fn encode(object: &Object<Set>, arch: Arch, fields: Encoder) -> Encoder {
    let (fields, operated) = (object.encode_permissions(fields), object.body.operated);
    let fields = match arch {
        Arch::X86_64 => fields.times(&[operated, 0, object.changed, 0]),
        _ => fields.times(&[operated, object.changed]),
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
            self.waits.wake(WaitKey::Ipc(id));
        }
    }
}
