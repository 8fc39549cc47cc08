//! Reaching into the memory of another process.

use std::ops::Range;

use trapbox_machine::memory::PAGE_SIZE;

use crate::{
    Errno, ThreadId,
    errno::require,
    syscall::{Call, SysResult, Sysno},
};

/// `process_vm_readv` and `process_vm_writev`. Programs also use them to test an address without a signal.
pub(super) fn copy_between_processes(call: &mut Call<'_>) -> SysResult {
    const MAX_TRANSFER: u64 = 0x7fff_f000;
    require(call.args[5] == 0, Errno::EINVAL)?;
    let local = read_ranges(call, 1, Call::user_address)?;
    // The other process's pages are looked up, not accessed, so their addresses may always be tagged.
    let names_pages = |call: &mut Call<'_>, address| Ok(call.arch.untagged(address));
    let remote = if local.is_empty() { Vec::new() } else { read_ranges(call, 3, names_pages)? };
    if remote.is_empty() {
        return Ok(0);
    }
    let other = call.kernel.threads.get(ThreadId(call.uint(0))).ok_or(Errno::ESRCH)?.space;
    let (mine, theirs) = ((call.space, local), (other, remote));
    let ((source, mut from), (sink, mut to)) =
        if call.sysno == Sysno::process_vm_readv { (theirs, mine) } else { (mine, theirs) };
    let (mut done, mut buffer) = (0, [0; PAGE_SIZE as usize]);
    while let (Some(read), Some(written)) = (from.last_mut(), to.last_mut())
        && done < MAX_TRANSFER
    {
        let in_page = |range: &Range<u64>| (range.end - range.start).min(PAGE_SIZE - range.start % PAGE_SIZE);
        let length = in_page(read).min(in_page(written));
        let (memory, chunk) = (&mut call.kernel.memory, &mut buffer[..length as usize]);
        if memory.read(source, read.start, chunk).and_then(|()| memory.write(sink, written.start, chunk)).is_err() {
            return if done == 0 { Err(Errno::EFAULT.into()) } else { Ok(done) };
        }
        (read.start, written.start, done) = (read.start + length, written.start + length, done + length);
        from.pop_if(|range| range.is_empty());
        to.pop_if(|range| range.is_empty());
    }
    Ok(done)
}

/// The array of `iovec` at this argument, last first and without empty ones.
fn read_ranges<'k>(
    call: &mut Call<'k>,
    index: usize,
    locate: impl Fn(&mut Call<'k>, u64) -> Result<u64, Errno>,
) -> Result<Vec<Range<u64>>, Errno> {
    const IOV_MAX: u64 = 1024;
    let (arch, count) = (call.arch, call.args[index + 1]);
    require(count <= IOV_MAX, Errno::EINVAL)?;
    let mut fields = call.decode(call.args[index], count as usize * 2 * arch.word_size())?;
    let mut range = || {
        let (start, length) = (locate(call, fields.word())?, fields.signed_word());
        require(length >= 0, Errno::EINVAL).map(|()| start..start.saturating_add(length as u64))
    };
    let mut ranges = (0..count).map(|_| range()).collect::<Result<Vec<_>, _>>()?;
    ranges.retain(|range| !range.is_empty());
    ranges.reverse();
    Ok(ranges)
}
