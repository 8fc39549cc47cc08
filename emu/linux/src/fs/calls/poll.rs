//! `poll` and `select`.

use super::readiness::{Visited, await_change, readiness};
use crate::{
    Errno,
    errno::require,
    fs::{Events, FileId, OpenFlags},
    syscall::{Call, Subject, Suspend, SysResult, syscalls},
    wait::{OnSignal, Wait},
};

/// What each of `select`'s three sets asks for.
const SELECTED: [Events; 3] = [
    Events::READABLE.union(Events::READ_BAND).union(Events::ALWAYS),
    Events::WRITABLE.union(Events::WRITE_BAND).union(Events::ERROR),
    Events::PRIORITY,
];

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Waiting for descriptors";
    poll(PollFds, Size, Int) => |call| poll(call, milliseconds(call.int(2)));
    ppoll(PollFds, Size, InTimespec, InSignalSet, Size) => ppoll;
    ppoll_time64(PollFds, Size, InTimespec, InSignalSet, Size) => ppoll;
    select(Int, InFdSet, InFdSet, InFdSet, InTimeval) => select_with_timeval;
    _newselect(Int, InFdSet, InFdSet, InFdSet, InTimeval) => select_with_timeval;
    pselect6(Int, InFdSet, InFdSet, InFdSet, InTimespec, Pointer) => pselect;
    pselect6_time64(Int, InFdSet, InFdSet, InFdSet, InTimespec, Pointer) => pselect;
};

/// In nanoseconds. A negative timeout is none.
pub(super) fn milliseconds(timeout: i32) -> Option<u64> {
    u64::try_from(timeout).ok().map(|timeout| timeout * 1_000_000)
}

/// For when nothing is ready: succeeds once the timeout is over.
pub(super) fn await_any(
    call: &mut Call<'_>,
    what: &'static str,
    files: &[(FileId, Events)],
    timeout: Option<u64>,
) -> Result<(), Suspend> {
    let deadline = timeout.map(|timeout| call.deadline_after(timeout));
    if call.has_passed(deadline) {
        return Ok(());
    }
    call.check_buffer_limit()?;
    let visited = &mut Visited::new();
    let wait = Wait::new(if files.is_empty() { "a signal or a timeout" } else { what })
        .until(deadline)
        .on_signal(OnSignal::Fail);
    Err(files.iter().fold(wait, |wait, &(file, wanted)| await_change(call, file, wanted, wait, visited)).into())
}

/// What is left of the timeout, where the syscall is about to return.
fn time_left(call: &Call<'_>, timeout: Option<u64>, outcome: &SysResult) -> Option<u64> {
    let is_over = !matches!(outcome, Err(Suspend::Blocked(_))) || call.is_interrupted();
    timeout
        .filter(|&timeout| is_over && timeout > 0)
        .map(|timeout| call.deadline_after(timeout).saturating_sub(call.kernel.nanoseconds()))
}

/// Runs `wait` with the `timespec` at `address`, and leaves the remaining time there.
fn with_timespec(call: &mut Call<'_>, address: u64, wait: fn(&mut Call<'_>, Option<u64>) -> SysResult) -> SysResult {
    let timeout = call.read_timeout(address)?;
    let outcome = wait(call, timeout);
    if let Some(left) = time_left(call, timeout, &outcome) {
        // The time may be in read-only memory, which Linux allows.
        let _ = call.write_timespec(address, left);
    }
    outcome
}

fn ppoll(call: &mut Call<'_>) -> SysResult {
    call.use_temporary_mask(call.args[3], call.args[4])?;
    with_timespec(call, call.args[2], poll)
}

fn poll(call: &mut Call<'_>, timeout: Option<u64>) -> SysResult {
    require(u64::from(call.uint(1)) <= call.descriptor_limit(), Errno::EINVAL)?;
    let mut entries = call.read_bytes(call.args[0], call.uint(1) as usize * 8)?;
    let (mut ready, mut awaited, visited) = (0, Vec::new(), &mut Visited::new());
    for [a, b, c, d, low, high, returned @ ..] in entries.as_chunks_mut::<8>().0 {
        let (number, wanted) = (
            i32::from_le_bytes([*a, *b, *c, *d]),
            Events::from_bits_truncate(u16::from_le_bytes([*low, *high]).into()),
        );
        let events = match open_file(call, number) {
            Some(file) => {
                awaited.push((file, wanted));
                readiness(call, file, wanted, visited)
            }
            None => Events::INVALID.when(number >= 0),
        };
        *returned = (events.bits() as u16).to_le_bytes();
        ready += u64::from(!events.is_empty());
    }
    call.write(call.args[0], &entries)?;
    if ready == 0 {
        await_any(call, "a descriptor to be ready", &awaited, timeout)?;
    }
    Ok(ready)
}

fn open_file(call: &Call<'_>, number: i32) -> Option<FileId> {
    call.any_file(number).ok().filter(|&file| !call.flags_of(file).contains(OpenFlags::PATH))
}

fn select_with_timeval(call: &mut Call<'_>) -> SysResult {
    let address = call.args[4];
    let mut timeout = None;
    if address != 0 {
        // Unlike other syscalls, this one takes a million microseconds or more.
        let mut fields = call.decode(address, 2 * call.arch.word_size())?;
        let [seconds, microseconds] = [(); 2].map(|()| u64::try_from(fields.signed_word()).map_err(|_| Errno::EINVAL));
        timeout = Some(seconds?.saturating_mul(1_000_000).saturating_add(microseconds?).saturating_mul(1000));
    }
    let outcome = select(call, timeout);
    if let Some(left) = time_left(call, timeout, &outcome) {
        let _ = call.encode(address, |out| out.timeval(left));
    }
    outcome
}

fn pselect(call: &mut Call<'_>) -> SysResult {
    if call.args[5] != 0 {
        let mut mask = call.decode(call.args[5], 2 * call.arch.word_size())?;
        call.use_temporary_mask(mask.word(), mask.word())?;
    }
    with_timespec(call, call.args[4], select)
}

fn select(call: &mut Call<'_>, timeout: Option<u64>) -> SysResult {
    // Linux looks no further than its table reaches, so callers pass numbers far beyond their sets.
    let count =
        usize::try_from(call.int(0)).map_err(|_| Errno::EINVAL)?.min(call.kernel.files.table_size(call.table()));
    let size = count.div_ceil(8).next_multiple_of(call.arch.word_size());
    let mut sets = Vec::new();
    for (address, wanted) in [1, 2, 3].map(|index| call.args[index]).into_iter().zip(SELECTED).filter(|set| set.0 != 0)
    {
        sets.push((address, wanted, call.read_bytes(address, size)?));
    }
    let (mut ready, mut awaited, visited) = (0, Vec::new(), &mut Visited::new());
    for (_, wanted, bits) in &mut sets {
        let asked = std::mem::replace(bits, vec![0; size]);
        for number in (0..count).filter(|number| asked[number / 8] >> (number % 8) & 1 != 0) {
            let file = open_file(call, number as i32).ok_or(Errno::EBADF)?;
            awaited.push((file, *wanted));
            if readiness(call, file, *wanted, visited).intersects(*wanted) {
                bits[number / 8] |= 1 << (number % 8);
                ready += 1;
            }
        }
    }
    if ready == 0 {
        await_any(call, "a descriptor to be ready", &awaited, timeout)?;
    }
    sets.iter().try_for_each(|(address, _, bits)| call.write(*address, bits))?;
    Ok(ready)
}
