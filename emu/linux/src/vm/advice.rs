//! Advice about memory, and questions about it. Nothing is ever swapped out, so most of this only checks its range.

use std::ops::Range;

use trapbox_machine::{
    Access,
    memory::{Backing, Mapping, MappingFlags},
};

use super::{lock, remote};
use crate::{
    Errno,
    errno::require,
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
    system::absent,
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Memory";
    madvise(Pointer, Size, Enum(ADVICE)) => madvise;
    mincore(Pointer, Size, Pointer) => mincore, "an anonymous page is resident once it is written or locked";
    msync(Pointer, Size, Hex) => msync, "waits for the host's disk on writable mounts only";
    mlock(Pointer, Size) => |call| lock::lock(call, 0);
    mlock2(Pointer, Size, Hex) => |call| lock::lock(call, call.uint(2));
    munlock(Pointer, Size) => lock::unlock;
    mlockall(Hex) => lock::lock_all, "checked, without effect";
    munlockall() => lock::unlock_all;
    process_vm_readv(Int, Pointer, Size, Pointer, Size, Hex) => remote::copy_between_processes;
    process_vm_writev(Int, Pointer, Size, Pointer, Size, Hex) => remote::copy_between_processes;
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
        call.require_splits(&range)?;
    }
    let evicts = matches!(advice, MADV_DONTNEED | MADV_FREE | MADV_REMOVE | MADV_COLD | MADV_PAGEOUT);
    require(!evicts || !lock::is_locked(mapping), Errno::EINVAL)?;
    let punches_host_file = advice == MADV_REMOVE && !call.kernel.mapped_parts(call.space, range.clone()).is_empty();
    let (memory, space) = (&mut call.kernel.memory, call.space);
    match (advice, mapping.backing_at(range.start)) {
        (MADV_FREE | MADV_WIPEONFORK, Backing::Object { .. }) | (MADV_REMOVE, Backing::Zeros) => {
            return Err(Errno::EINVAL);
        }
        (MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE, _) => memory.discard(space, range),
        (MADV_REMOVE, Backing::Object { id, offset }) => {
            require(mapping.is_shared() && !mapping.flags.contains(MappingFlags::NEVER_WRITE), Errno::EACCES)?;
            // As for `fallocate`.
            require(!punches_host_file, Errno::EOPNOTSUPP)?;
            memory.punch_object(id, offset..offset + (range.end - range.start))?;
        }
        (MADV_DONTFORK | MADV_DOFORK, _) => {
            memory.set_mapping_flags(space, range, MappingFlags::DONT_FORK, advice == MADV_DONTFORK);
        }
        (MADV_WIPEONFORK | MADV_KEEPONFORK, _) => {
            memory.set_mapping_flags(space, range, MappingFlags::WIPE_ON_FORK, advice == MADV_WIPEONFORK);
        }
        (MADV_POPULATE_READ | MADV_POPULATE_WRITE, _) => {
            let access = if advice == MADV_POPULATE_READ { Access::Read } else { Access::Write };
            require(mapping.prot.allows(access), Errno::EINVAL)?;
            memory.populate(space, range, access);
        }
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
        let is_resident = |mapping: &&Mapping| mapping.object().is_some() || lock::is_locked(mapping);
        for mapping in memory.mappings_in(call.space, batch.clone()).filter(is_resident) {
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
    const INVALIDATE: u32 = 2;
    const SYNC: u32 = 4;
    require(call.uint(2) <= 7 && call.uint(2) & ASYNC_AND_SYNC != ASYNC_AND_SYNC, Errno::EINVAL)?;
    let (range, invalidates) = (call.page_range(Errno::ENOMEM)?, call.uint(2) & INVALIDATE != 0);
    let waits_for_disk = call.uint(2) & SYNC != 0;
    let kernel = &mut *call.kernel;
    require(!invalidates || !kernel.memory.mappings_in(call.space, range.clone()).any(lock::is_locked), Errno::EBUSY)?;
    let parts = kernel.mapped_parts(call.space, range.clone());
    kernel.sync_parts(parts, waits_for_disk)?;
    call.require_mapped(range)?;
    Ok(0)
}

/// One thread runs at a time, so memory is always in order.
pub(crate) fn membarrier(call: &mut Call<'_>) -> SysResult {
    const QUERY: u32 = 0;
    const GLOBAL: u32 = 1;
    const GLOBAL_EXPEDITED: u32 = 2;
    const PRIVATE_EXPEDITED: u32 = 8;
    const SYNC_CORE: u32 = 0x20;
    const GET_REGISTRATIONS: u32 = 0x200;
    /// The command that registers for a barrier has the next bit.
    const REGISTRATIONS: u32 = (GLOBAL_EXPEDITED | PRIVATE_EXPEDITED | SYNC_CORE) << 1;
    const COMMANDS: u32 = GLOBAL | REGISTRATIONS >> 1 | REGISTRATIONS | GET_REGISTRATIONS;
    let (command, registered) = (call.uint(0), call.kernel.spaces[call.space].barriers);
    require(call.uint(1) == 0 && command & !COMMANDS == 0 && command.count_ones() <= 1, Errno::EINVAL)?;
    match command {
        QUERY => return Ok(COMMANDS.into()),
        GET_REGISTRATIONS => return Ok(registered.into()),
        PRIVATE_EXPEDITED | SYNC_CORE => require(registered & command << 1 != 0, Errno::EPERM)?,
        _ => call.kernel.spaces[call.space].barriers |= command & REGISTRATIONS,
    }
    if command == SYNC_CORE && crate::arch::abi(call.arch).sync_core_flushes {
        call.kernel.flush_process(call.thread);
    }
    Ok(0)
}
