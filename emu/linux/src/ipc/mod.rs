//! System V's shared memory, semaphores and message queues. Their keys and ids are the sandbox's own.

mod messages;
mod semaphores;
mod shared_memory;

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    Errno, Kernel, USER_ID,
    abi::{Encoder, NANOSECONDS},
    errno::require,
    fs::InodeId,
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
    table::Table,
    wait::{OnSignal, Wait, WaitKey},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "System V IPC";
    shmget(Hex, Size, Octal) => shared_memory::get;
    shmat(Int, Pointer, Hex) -> Pointer => shared_memory::attach;
    shmdt(Pointer) => shared_memory::detach;
    shmctl(Int, Enum(COMMANDS), Pointer) => shared_memory::control, "no listing of all segments";
    semget(Hex, Int, Octal) => semaphores::get;
    semop(Int, Pointer, Size) => |call| semaphores::operate(call, 0);
    semtimedop(Int, Pointer, Size, InTimespec) => |call| semaphores::operate(call, call.args[3]);
    semtimedop_time64(Int, Pointer, Size, InTimespec) => |call| semaphores::operate(call, call.args[3]);
    semctl(Int, Int, Enum(SEMAPHORE_COMMANDS), Hex) => semaphores::control, "no listing of all sets";
    msgget(Hex, Octal) => messages::get;
    msgsnd(Int, Pointer, Size, Hex) => messages::send;
    msgrcv(Int, Pointer, Size, Long, Hex) => messages::receive;
    msgctl(Int, Enum(COMMANDS), Pointer) => messages::control, "no listing of all queues";
};

named_bits! { COMMANDS: u32; IPC_RMID = 0, IPC_SET = 1, IPC_STAT = 2, IPC_INFO = 3, }
named_bits! { SEMAPHORE_COMMANDS: u32;
    GETPID = 11, GETVAL = 12, GETALL = 13, GETNCNT = 14, GETZCNT = 15, SETVAL = 16, SETALL = 17,
}
const IPC_PRIVATE: i32 = 0;
const IPC_NOWAIT: u32 = 0o4000;
/// Of each kind.
const MAX_OBJECTS: usize = 4096;
/// Of messages in all queues, and of semaphores and their adjustments in all sets.
const MAX_ENTRIES: usize = 1 << 20;

/// Bits of a mode. The guest owns every object, so only the owner's count.
const MAY_READ: u32 = 0o400;
const MAY_WRITE: u32 = 0o200;
const MAY_EXECUTE: u32 = 0o100;

#[derive(Clone, Default)]
pub(crate) struct Ipc {
    segments: Registry<shared_memory::Segment>,
    semaphores: Registry<semaphores::Set>,
    queues: Registry<messages::Queue>,
    last_id: i32,
    /// Held until they have neither a name nor a descriptor.
    pub posix_queues: Vec<InodeId>,
}

#[derive(Clone)]
struct Registry<T> {
    objects: Table<i32, Object<T>>,
    ids: Rc<BTreeMap<i32, i32>>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { objects: Table::default(), ids: Rc::default() }
    }
}

#[derive(Clone)]
struct Object<T> {
    id: i32,
    key: i32,
    mode: u32,
    /// Like every time here, in seconds since 1970.
    changed: u64,
    body: T,
}

impl<T: Clone> Registry<T> {
    /// What a `get` syscall finds. `None` where it should make an object.
    fn find(&self, key: i32, flags: u32) -> Result<Option<&Object<T>>, Errno> {
        const CREATE: u32 = 0o1000;
        const CREATE_EXCLUSIVE: u32 = 0o3000;
        let found = self.ids.get(&key).map(|&id| &self.objects[id]);
        if let Some(object) = found {
            require(flags & CREATE_EXCLUSIVE != CREATE_EXCLUSIVE, Errno::EEXIST)?;
            object.permits((flags | flags << 3 | flags << 6) & 0o700)?;
        } else {
            require(key == IPC_PRIVATE || flags & CREATE != 0, Errno::ENOENT)?;
            require(self.objects.len() < MAX_OBJECTS, Errno::ENOSPC)?;
        }
        Ok(found)
    }

    fn add(&mut self, object: Object<T>) -> SysResult {
        let id = object.id;
        if object.key != IPC_PRIVATE {
            Rc::make_mut(&mut self.ids).insert(object.key, id);
        }
        self.objects.insert(id, object);
        Ok(id as u64)
    }

    /// An object that vanishes while a thread waits for it has its own error.
    fn get(&mut self, id: i32, has_waited: bool) -> Result<&mut Object<T>, Errno> {
        self.objects.get_mut(id).ok_or(if has_waited { Errno::EIDRM } else { Errno::EINVAL })
    }

    /// Whether `more` entries fit beside those that `entries` counts in each object.
    fn has_room(&self, more: usize, entries: impl Fn(&T) -> usize) -> bool {
        self.objects.iter().map(|object| entries(&object.body)).sum::<usize>() + more <= MAX_ENTRIES
    }

    fn forget_key(&mut self, id: i32) {
        Rc::make_mut(&mut self.ids).remove(&std::mem::take(&mut self.objects[id].key));
    }

    fn remove(&mut self, id: i32) {
        self.forget_key(id);
        self.objects.remove(id);
    }
}

impl<T> Object<T> {
    /// From the arguments of a `get` syscall.
    fn new(call: &mut Call<'_>, flags: u32, body: T) -> Result<Self, Errno> {
        call.kernel.ipc.last_id = call.kernel.ipc.last_id.checked_add(1).ok_or(Errno::ENOSPC)?;
        Ok(Self {
            id: call.kernel.ipc.last_id,
            key: call.int(0),
            mode: flags & 0o777,
            changed: seconds(call.kernel),
            body,
        })
    }

    fn permits(&self, wanted: u32) -> Result<(), Errno> {
        require(self.mode & wanted == wanted, Errno::EACCES)
    }

    /// `struct ipc64_perm`.
    fn encode_permissions(&self, fields: Encoder) -> Encoder {
        [USER_ID; 4].into_iter().fold(fields.i32(self.key), Encoder::u32).u32(self.mode).u32(0).words([0, 0])
    }

    /// What `IPC_SET` changes. There is no other user to give the object to.
    fn set_mode(&mut self, mode: u32, now: u64) {
        (self.mode, self.changed) = (self.mode & !0o777 | mode & 0o777, now);
    }
}

impl Encoder {
    /// arm splits these in two words, so they aren't aligned to their size.
    fn times(self, times: &[u64]) -> Self {
        times.iter().fold(self, |fields, time| fields.bytes(&time.to_le_bytes()))
    }
}

fn seconds(kernel: &Kernel) -> u64 {
    kernel.realtime() / NANOSECONDS
}

/// The command of a `ctl` syscall. arm's C libraries add a bit that asks for the present layout of the structures.
fn command(call: &mut Call<'_>, index: usize) -> Result<u32, Errno> {
    let command = call.uint(index) & !0x100;
    if command == IPC_INFO {
        call.kernel.note("listing System V objects is not implemented; it failed with EINVAL".to_owned());
        return Err(Errno::EINVAL);
    }
    Ok(command)
}

/// The mode in the `struct ipc64_perm` at `address`.
fn read_mode(call: &mut Call<'_>, address: u64) -> Result<u32, Errno> {
    call.read_u32(address.wrapping_add(20))
}

fn wait_for(what: &'static str, id: i32) -> Wait {
    Wait::new(what).on(WaitKey::Ipc(id)).on_signal(OnSignal::Fail)
}
