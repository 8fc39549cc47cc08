//! Advice about memory, and questions about it. Nothing is ever swapped out, so most of this only checks its range.

use std::ops::Range;

use trapbox_machine::{
    Access,
    memory::{Backing, Mapping, MappingFlags},
};

use crate::{
    Errno, ThreadId,
    errno::require,
    process::Resource,
    syscall::{Call, Subject, SysResult, Sysno, named_bits, syscalls, untagged},
    system::absent,
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Memory";
    madvise(Pointer, Size, Enum(ADVICE)) => madvise;
    mincore(Pointer, Size, Pointer) => mincore, "an anonymous page is resident once it is written";
    msync(Pointer, Size, Hex) => msync;
    mlock(Pointer, Size) => lock, "checked, without effect";
    mlock2(Pointer, Size, Hex) => lock;
    munlock(Pointer, Size) => lock;
    mlockall(Hex) => mlockall;
    munlockall() => |_| Ok(0);
    process_vm_readv(Int, Pointer, Size, Pointer, Size, Hex) => copy_between_processes;
    process_vm_writev(Int, Pointer, Size, Pointer, Size, Hex) => copy_between_processes;
    get_mempolicy(Pointer, Pointer, Size, Pointer, Hex) => absent, "fails with ENOSYS, as without NUMA";
    set_mempolicy(Int, Pointer, Size) => absent, "fails with ENOSYS, as without NUMA";
    mbind(Pointer, Size, Int, Pointer, Size, Hex) => absent, "fails with ENOSYS, as without NUMA";
};

named_bits! { ADVICE: i32;
    MADV_NORMAL = 0, MADV_RANDOM = 1, MADV_SEQUENTIAL = 2, MADV_WILLNEED = 3, MADV_DONTNEED = 4, MADV_FREE = 8,
    MADV_REMOVE = 9, MADV_DONTFORK = 10, MADV_DOFORK = 11, MADV_MERGEABLE = 12, MADV_UNMERGEABLE = 13,
    MADV_HUGEPAGE = 14, MADV_NOHUGEPAGE = 15, MADV_DONTDUMP = 16, MADV_DODUMP = 17, MADV_WIPEONFORK = 18,
    MADV_KEEPONFORK = 19, MADV_COLD = 20, MADV_PAGEOUT = 21, MADV_POPULATE_READ = 22, MADV_POPULATE_WRITE = 23,
    MADV_DONTNEED_LOCKED = 24,
}

fn madvise(call: &mut Call<'_>) -> SysResult {
    let advice = call.int(2);
    require(ADVICE.iter().any(|&(known, _)| known == advice as u64), Errno::EINVAL)?;
    let range = call.page_range(Errno::EINVAL)?;
    let within = range.start..range.end.min(call.kernel.layout.user.end);
    // Holes are an error only once the rest has been dealt with.
    for mapping in call.kernel.memory.mappings_in(call.space, within).cloned().collect::<Vec<_>>() {
        advise(call, advice, &mapping, mapping.start.max(range.start)..mapping.end.min(range.end))?;
    }
    call.require_mapped(range)?;
    Ok(0)
}

fn advise(call: &mut Call<'_>, advice: i32, mapping: &Mapping, range: Range<u64>) -> Result<(), Errno> {
    if matches!(advice, MADV_DONTFORK | MADV_DOFORK | MADV_WIPEONFORK | MADV_KEEPONFORK) {
        call.require_mapping_slot()?;
    }
    let (memory, space) = (&mut call.kernel.memory, call.space);
    match (advice, mapping.backing_at(range.start)) {
        (MADV_FREE | MADV_WIPEONFORK, Backing::Object { .. }) | (MADV_REMOVE, Backing::Zeros) => {
            return Err(Errno::EINVAL);
        }
        (MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE, _) => memory.discard(space, range),
        (MADV_REMOVE, Backing::Object { id, offset }) => {
            require(mapping.is_shared() && !mapping.flags.contains(MappingFlags::NEVER_WRITE), Errno::EACCES)?;
            memory.punch_object(id, offset..offset + (range.end - range.start))?;
        }
        (MADV_DONTFORK | MADV_DOFORK, _) => {
            memory.set_mapping_flags(space, range, MappingFlags::DONT_FORK, advice == MADV_DONTFORK);
        }
        (MADV_WIPEONFORK | MADV_KEEPONFORK, _) => {
            memory.set_mapping_flags(space, range, MappingFlags::WIPE_ON_FORK, advice == MADV_WIPEONFORK);
        }
        (MADV_POPULATE_READ, _) => require(mapping.prot.allows(Access::Read), Errno::EINVAL)?,
        (MADV_POPULATE_WRITE, _) => require(mapping.prot.allows(Access::Write), Errno::EINVAL)?,
        _ => {}
    }
    Ok(())
}

fn mincore(call: &mut Call<'_>) -> SysResult {
    /// The pages answered for at a time.
    const BATCH: u64 = 4096;
    let (range, page_size) = (call.page_range(Errno::ENOMEM)?, call.kernel.page_size);
    call.require_mapped(range.clone())?;
    for start in range.clone().step_by((BATCH * page_size) as usize) {
        let (batch, memory) = (start..range.end.min(start + BATCH * page_size), &call.kernel.memory);
        let index = |address: u64| ((address.clamp(batch.start, batch.end) - start) / page_size) as usize;
        let mut resident = vec![0; index(batch.end)];
        for mapping in memory.mappings_in(call.space, batch.clone()).filter(|mapping| mapping.object().is_some()) {
            resident[index(mapping.start)..index(mapping.end)].fill(1);
        }
        memory.private_pages(call.space, batch.clone()).for_each(|address| resident[index(address)] = 1);
        call.write(call.args[2].wrapping_add((start - range.start) / page_size), &resident)?;
    }
    Ok(0)
}

/// Mappings and files always agree, so only a writable mount has anything to catch up with.
fn msync(call: &mut Call<'_>) -> SysResult {
    const ASYNC_AND_SYNC: u32 = 5;
    require(call.uint(2) <= 7 && call.uint(2) & ASYNC_AND_SYNC != ASYNC_AND_SYNC, Errno::EINVAL)?;
    let (range, kernel) = (call.page_range(Errno::ENOMEM)?, &mut *call.kernel);
    for object in
        kernel.memory.mappings_in(call.space, range.clone()).filter(|it| it.is_shared()).filter_map(Mapping::object)
    {
        kernel.files.sync_object(object, &kernel.memory)?;
    }
    call.require_mapped(range)?;
    Ok(0)
}

fn lock(call: &mut Call<'_>) -> SysResult {
    let (start, length) = (untagged(call.arch, call.args[0]), call.args[1]);
    require(call.sysno != Sysno::mlock2 || call.uint(2) <= 1, Errno::EINVAL)?;
    require(call.sysno == Sysno::munlock || length <= call.limit(Resource::Memlock), Errno::ENOMEM)?;
    call.require_mapped(start..start.checked_add(length).ok_or(Errno::EINVAL)?)?;
    Ok(0)
}

fn mlockall(call: &mut Call<'_>) -> SysResult {
    const CURRENT_OR_FUTURE: u32 = 3;
    require(call.uint(0) <= 7 && call.uint(0) & CURRENT_OR_FUTURE != 0, Errno::EINVAL)?;
    Ok(0)
}

/// `process_vm_readv` and `process_vm_writev`. Programs also use them to test an address without a signal.
fn copy_between_processes(call: &mut Call<'_>) -> SysResult {
    const MAX_TRANSFER: u64 = 0x7fff_f000;
    const PAGE: u64 = trapbox_machine::memory::PAGE_SIZE;
    require(call.args[5] == 0, Errno::EINVAL)?;
    let (local, remote) = (read_ranges(call, 1)?, read_ranges(call, 3)?);
    let other = call.kernel.threads.get(ThreadId(call.uint(0))).ok_or(Errno::ESRCH)?.space;
    let (mine, theirs) = ((call.space, local), (other, remote));
    let ((source, mut from), (sink, mut to)) =
        if call.sysno == Sysno::process_vm_readv { (theirs, mine) } else { (mine, theirs) };
    let (mut done, mut buffer) = (0, [0; PAGE as usize]);
    while let (Some(read), Some(written)) = (from.last_mut(), to.last_mut())
        && done < MAX_TRANSFER
    {
        let in_page = |range: &Range<u64>| (range.end - range.start).min(PAGE - range.start % PAGE);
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
fn read_ranges(call: &mut Call<'_>, index: usize) -> Result<Vec<Range<u64>>, Errno> {
    const IOV_MAX: u64 = 1024;
    let (arch, count) = (call.arch, call.args[index + 1]);
    require(count <= IOV_MAX, Errno::EINVAL)?;
    let mut fields = call.decode(call.args[index], count as usize * 2 * arch.word_size())?;
    let ranges = (0..count).map(|_| (untagged(arch, fields.word()), fields.word()));
    let mut ranges: Vec<_> = ranges.map(|(start, length)| start..start.saturating_add(length)).collect();
    ranges.retain(|range| !range.is_empty());
    ranges.reverse();
    Ok(ranges)
}
