//! Futexes: waiting on a word of memory, and what becomes of the locks of a thread that ends.

use trapbox_machine::{Access, SpaceId, memory::Backing};

use crate::{
    Errno, Kernel, ThreadId,
    errno::require,
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
    time::Clock,
    wait::{FutexKey, OnSignal, Wait, WaitKey},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Futexes";
    futex(Pointer, EnumAndFlags(COMMAND, COMMANDS, FLAGS), Int, Pointer, Pointer, Hex) => futex,
        "no requeueing to a priority-inheriting futex";
    futex_time64(Pointer, EnumAndFlags(COMMAND, COMMANDS, FLAGS), Int, Pointer, Pointer, Hex) => futex;
    set_robust_list(Pointer, Size) => set_robust_list;
    get_robust_list(Int, Pointer, Pointer) => get_robust_list;
};

const COMMAND: u64 = 0x7f;
named_bits! { COMMANDS: u32;
    FUTEX_WAIT = 0, FUTEX_WAKE = 1, FUTEX_REQUEUE = 3, FUTEX_CMP_REQUEUE = 4, FUTEX_WAKE_OP = 5, FUTEX_LOCK_PI = 6,
    FUTEX_UNLOCK_PI = 7, FUTEX_TRYLOCK_PI = 8, FUTEX_WAIT_BITSET = 9, FUTEX_WAKE_BITSET = 10,
    FUTEX_WAIT_REQUEUE_PI = 11, FUTEX_CMP_REQUEUE_PI = 12, FUTEX_LOCK_PI2 = 13,
}
named_bits! { FLAGS: u32; FUTEX_PRIVATE_FLAG = 128, FUTEX_CLOCK_REALTIME = 256, }

/// The parts of a robust or priority-inheriting lock's word.
const WAITERS: u32 = 1 << 31;
const OWNER_DIED: u32 = 1 << 30;
const OWNER: u32 = OWNER_DIED - 1;

const ANY: u32 = u32::MAX;
/// While a thread waits, its syscall's progress is its bitset. Nobody waits for no bits, so this marks it as woken.
const WOKEN: u64 = 0;

fn futex(call: &mut Call<'_>) -> SysResult {
    let (operation, value, bits) = (call.uint(1), call.uint(2), call.uint(5));
    let command = operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
    let is_realtime = operation & FUTEX_CLOCK_REALTIME != 0;
    require(
        !is_realtime || matches!(command, FUTEX_WAIT_BITSET | FUTEX_WAIT_REQUEUE_PI | FUTEX_LOCK_PI2),
        Errno::ENOSYS,
    )?;
    let clock = if is_realtime || command == FUTEX_LOCK_PI { Clock::Realtime } else { Clock::Monotonic };
    match command {
        FUTEX_WAIT => wait(call, value, ANY, None),
        FUTEX_WAIT_BITSET => wait(call, value, bits, Some(clock)),
        FUTEX_WAKE => wake(call, ANY),
        FUTEX_WAKE_BITSET => wake(call, bits),
        FUTEX_REQUEUE => requeue(call, None),
        FUTEX_CMP_REQUEUE => requeue(call, Some(bits)),
        FUTEX_WAKE_OP => wake_and_operate(call),
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => lock(call, Some(clock)),
        FUTEX_TRYLOCK_PI => lock(call, None),
        FUTEX_UNLOCK_PI => unlock(call),
        FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI => {
            call.kernel.note("requeueing to a priority-inheriting futex is not implemented".to_owned());
            Err(Errno::ENOSYS.into())
        }
        _ => Err(Errno::ENOSYS.into()),
    }
}

/// For the address in this argument, which the operation accesses in this way.
fn key(call: &Call<'_>, index: usize, access: Access) -> Result<WaitKey, Errno> {
    let address = call.kernel.user_address(call.thread, call.args[index]);
    require(address.is_multiple_of(4), Errno::EINVAL)?;
    require(address < call.kernel.layout.user.end, Errno::EFAULT)?;
    if call.uint(1) & FUTEX_PRIVATE_FLAG != 0 {
        return Ok(WaitKey::Futex(FutexKey::Private(call.space, address)));
    }
    call.kernel.futex_key(call.space, address, access).ok_or(Errno::EFAULT)
}

/// The timeout is a time on `clock`, or a duration if there is none.
fn deadline(call: &mut Call<'_>, clock: Option<Clock>) -> Result<Option<u64>, Errno> {
    let time = call.read_timeout(call.args[3])?;
    Ok(time.map(|time| clock.map_or(call.deadline_after(time), |clock| clock.deadline(time))))
}

fn wait(call: &mut Call<'_>, expected: u32, bits: u32, clock: Option<Clock>) -> SysResult {
    let is_retry = call.attempt.is_retry;
    if is_retry && call.attempt.progress == WOKEN {
        return Ok(0);
    }
    let deadline = deadline(call, clock)?;
    require(bits != 0, Errno::EINVAL)?;
    let key = key(call, 0, Access::Read)?;
    if !(is_retry && (call.has_passed(deadline) || call.is_interrupted())) {
        require(call.read_u32(call.args[0])? == expected, Errno::EAGAIN)?;
    }
    require(!call.has_passed(deadline), Errno::ETIMEDOUT)?;
    call.attempt.progress = bits.into();
    let on_signal = if deadline.is_some() { OnSignal::Fail } else { OnSignal::RestartIfAsked };
    Err(Wait::new("a futex").on(key).until(deadline).on_signal(on_signal).into())
}

/// Linux wakes one thread even when asked for none.
fn count_argument(call: &Call<'_>, index: usize) -> usize {
    call.int(index).max(1) as usize
}

fn wake(call: &mut Call<'_>, bits: u32) -> SysResult {
    require(bits != 0, Errno::EINVAL)?;
    let (key, count) = (key(call, 0, Access::Read)?, count_argument(call, 2));
    Ok(call.kernel.wake_futex(key, count, bits))
}

fn requeue(call: &mut Call<'_>, expected: Option<u32>) -> SysResult {
    require(call.int(2) >= 0 && call.int(3) >= 0, Errno::EINVAL)?;
    let (from, to) = (key(call, 0, Access::Read)?, key(call, 4, Access::Read)?);
    if let Some(expected) = expected {
        require(call.read_u32(call.args[0])? == expected, Errno::EAGAIN)?;
    }
    let (to_wake, to_move) = (call.int(2) as usize, call.int(3) as usize);
    let kernel = &mut *call.kernel;
    let woken = kernel.wake_futex(from, to_wake, ANY);
    let moved: Vec<_> = kernel.waits.waiters(from).take(to_move).collect();
    for &thread in &moved {
        kernel.stop_sleeping(thread);
        kernel.threads[thread].blocked.iter_mut().for_each(|blocked| blocked.wait.keys = vec![to]);
        kernel.sleep(thread);
    }
    Ok(woken + moved.len() as u64)
}

fn wake_and_operate(call: &mut Call<'_>) -> SysResult {
    const SHIFTED: i32 = 8;
    let (first, second, encoded) = (key(call, 0, Access::Read)?, key(call, 4, Access::Write)?, call.int(5));
    let (operation, operand, bound) = (encoded >> 28 & 0xf, encoded << 8 >> 20, encoded << 20 >> 20);
    let operand = if operation & SHIFTED != 0 { 1 << (operand & 31) } else { operand };
    let old = call.read_u32(call.args[4])? as i32;
    let results = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
    call.write_u32(call.args[4], *results.get((operation & !SHIFTED) as usize).ok_or(Errno::ENOSYS)? as u32)?;
    let comparisons = [old == bound, old != bound, old < bound, old <= bound, old > bound, old >= bound];
    let holds = *comparisons.get((encoded >> 24 & 0xf) as usize).ok_or(Errno::ENOSYS)?;
    let counts = (count_argument(call, 2), if holds { count_argument(call, 3) } else { 0 });
    Ok(call.kernel.wake_futex(first, counts.0, ANY) + call.kernel.wake_futex(second, counts.1, ANY))
}

/// Takes a priority-inheriting lock. Without a clock for the timeout, it only tries.
fn lock(call: &mut Call<'_>, clock: Option<Clock>) -> SysResult {
    let deadline = if clock.is_some() { deadline(call, clock)? } else { None };
    let (key, address) = (key(call, 0, Access::Write)?, call.args[0]);
    let word = call.read_u32(address)?;
    let owner = ThreadId(word & OWNER);
    if owner == call.thread {
        return if call.attempt.is_retry { Ok(0) } else { Err(Errno::EDEADLK.into()) };
    }
    let is_abandoned = owner.0 != 0 && !call.kernel.threads.contains(owner);
    if owner.0 == 0 || is_abandoned && call.attempt.is_retry {
        let waiters = if call.kernel.waits.waiters(key).next().is_some() { WAITERS } else { 0 };
        let died = if is_abandoned { OWNER_DIED | WAITERS } else { word & OWNER_DIED };
        call.write_u32(address, call.thread.0 | died | waiters)?;
        return Ok(0);
    }
    call.write_u32(address, word | WAITERS)?;
    require(!is_abandoned, Errno::ESRCH)?;
    require(clock.is_some(), Errno::EAGAIN)?;
    require(!call.has_passed(deadline), Errno::ETIMEDOUT)?;
    call.attempt.progress = ANY.into();
    Err(Wait::new("a futex").on(key).on(WaitKey::ThreadGone).until(deadline).on_signal(OnSignal::Restart).into())
}

/// Hands a priority-inheriting lock to the thread that has waited longest.
fn unlock(call: &mut Call<'_>) -> SysResult {
    require(call.read_u32(call.args[0])? & OWNER == call.thread.0, Errno::EPERM)?;
    let key = key(call, 0, Access::Write)?;
    let heir = call.kernel.waits.waiters(key).next();
    call.write_u32(call.args[0], heir.map_or(0, |heir| heir.0 | WAITERS))?;
    call.kernel.wake_futex(key, 1, ANY);
    Ok(0)
}

fn set_robust_list(call: &mut Call<'_>) -> SysResult {
    require(call.args[1] == 3 * call.arch.word_size() as u64, Errno::EINVAL)?;
    call.kernel.threads[call.thread].robust_list = call.args[0];
    Ok(0)
}

fn get_robust_list(call: &mut Call<'_>) -> SysResult {
    let head = call.thread_argument(0)?.map_or(0, |thread| call.kernel.threads[thread].robust_list);
    call.write_word(call.args[2], 3 * call.arch.word_size() as u64)?;
    call.write_word(call.args[1], head)?;
    Ok(0)
}

impl Kernel {
    /// For a thread that leaves its address space: gives up its robust locks, and wakes whoever joins it.
    pub(crate) fn release_futexes(&mut self, id: ThreadId) {
        let word = self.user_address(id, self.threads[id].clear_on_exit);
        let thread = &mut self.threads[id];
        let (space, list) = (thread.space, thread.robust_list);
        (thread.robust_list, thread.clear_on_exit) = (0, 0);
        self.waits.wake(WaitKey::ThreadGone);
        if list != 0 {
            self.release_robust_locks(id, space, list);
        }
        if word != 0 && self.memory.write(space, word, &[0; 4]).is_ok() {
            self.wake_one(space, word);
        }
    }

    /// The list is the guest's: the walk ends quietly where it is broken.
    fn release_robust_locks(&mut self, owner: ThreadId, space: SpaceId, head: u64) -> Option<()> {
        const MAX_LOCKS: usize = 2048;
        /// The lowest bit of a link marks a priority-inheriting lock.
        const LINK: u64 = !1;
        let arch = self.arch;
        let read = |kernel: &Self, address: u64| {
            kernel.memory.peek_number(space, kernel.user_address(owner, address), arch.word_size())
        };
        let field = |index: u64| read(self, head.wrapping_add(index * arch.word_size() as u64));
        let (mut entry, offset, unfinished) = (field(0)? & LINK, field(1)?, field(2)? & LINK);
        let word_of =
            |kernel: &Self, entry: u64| kernel.user_address(owner, entry.wrapping_add(offset) & arch.word_mask());
        for _ in 0..MAX_LOCKS {
            if entry == head {
                break;
            }
            let next = read(self, entry)?;
            if entry != unfinished {
                self.abandon_lock(owner, space, word_of(self, entry))?;
            }
            entry = next & LINK;
        }
        // The thread may have released this one and died before it could wake anybody.
        if unfinished != 0 && self.abandon_lock(owner, space, word_of(self, unfinished))? & OWNER == 0 {
            self.wake_one(space, word_of(self, unfinished));
        }
        Some(())
    }

    /// Returns the word as it was.
    fn abandon_lock(&mut self, owner: ThreadId, space: SpaceId, address: u64) -> Option<u32> {
        let word = self.memory.peek_number(space, address, 4)? as u32;
        if word & OWNER == owner.0 {
            self.memory.write(space, address, &(word & WAITERS | OWNER_DIED).to_le_bytes()).ok()?;
            if word & WAITERS != 0 {
                self.wake_one(space, address);
            }
        }
        Some(word)
    }

    /// For an operation without `FUTEX_PRIVATE_FLAG`. Linux refuses a word that nobody could ever change.
    fn futex_key(&self, space: SpaceId, address: u64, access: Access) -> Option<WaitKey> {
        let mapping = self.memory.mapping(space, address).filter(|mapping| mapping.prot.allows(access))?;
        Some(WaitKey::Futex(match mapping.backing_at(address) {
            Backing::Object { id, offset } if mapping.is_shared() => FutexKey::Shared(id, offset),
            Backing::Zeros if !mapping.prot.allows(Access::Write) => return None,
            _ => FutexKey::Unshared(space, address),
        }))
    }

    fn wake_one(&mut self, space: SpaceId, address: u64) {
        if let Some(key) = self.futex_key(space, address, Access::Read) {
            self.wake_futex(key, 1, ANY);
        }
    }

    /// Returns how many threads were woken.
    fn wake_futex(&mut self, key: WaitKey, count: usize, bits: u32) -> u64 {
        let wants = |&thread: &ThreadId| {
            self.threads[thread].blocked.as_ref().is_some_and(|blocked| blocked.attempt.progress & u64::from(bits) != 0)
        };
        let chosen: Vec<_> = self.waits.waiters(key).filter(wants).take(count).collect();
        for &thread in &chosen {
            self.threads[thread].blocked.iter_mut().for_each(|blocked| blocked.attempt.progress = WOKEN);
            self.wake_thread(thread);
        }
        chosen.len() as u64
    }
}
