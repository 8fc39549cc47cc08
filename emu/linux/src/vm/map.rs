//! Making, removing and protecting mappings.

use std::ops::Range;

use trapbox_machine::{
    Access, Prot,
    memory::{Backing, Label, Mapping, MappingFlags},
};

use super::{lock, remap};
use crate::{
    Errno, arch,
    errno::require,
    fs::Mappable,
    process::{Resource, ResourceLimits},
    syscall::{Call, Names, Subject, SysResult, named_bits, syscalls},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Mappings";
    brk(Pointer) -> Pointer => brk;
    mmap(Pointer, Size, Flags(PROTECTIONS), EnumAndFlags(TYPE, TYPES, FLAGS), Fd, Hex) -> Pointer
        => |call| mmap(call, call.args[5]), "no huge pages";
    mmap2(Pointer, Size, Flags(PROTECTIONS), EnumAndFlags(TYPE, TYPES, FLAGS), Fd, Hex) -> Pointer
        => |call| mmap(call, call.args[5] * 4096);
    munmap(Pointer, Size) => munmap;
    mprotect(Pointer, Size, Flags(PROTECTIONS)) => mprotect;
    pkey_mprotect(Pointer, Size, Flags(PROTECTIONS), Int) => pkey_mprotect, "as on a CPU without protection keys";
    pkey_alloc(Hex, Hex) => |_| Err(Errno::ENOSPC.into());
    pkey_free(Int) => |_| Err(Errno::EINVAL.into());
    mremap(Pointer, Size, Size, Flags(remap::FLAGS), Pointer) -> Pointer => remap::mremap;
};

named_bits! { PROTECTIONS: u64;
    PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, PROT_EXEC = 4, PROT_SEM = 8, PROT_BTI = 0x10,
    PROT_GROWSDOWN = 0x100_0000, PROT_GROWSUP = 0x200_0000,
}
const TYPE: u64 = 0xf;
const TYPES: Names =
    &[(MAP_SHARED, "MAP_SHARED"), (MAP_PRIVATE, "MAP_PRIVATE"), (MAP_SHARED_VALIDATE, "MAP_SHARED_VALIDATE")];
const MAP_SHARED: u64 = 1;
const MAP_PRIVATE: u64 = 2;
const MAP_SHARED_VALIDATE: u64 = 3;
named_bits! { FLAGS: u64;
    MAP_FIXED = 0x10, MAP_ANONYMOUS = 0x20, MAP_32BIT = 0x40, MAP_GROWSDOWN = 0x100, MAP_DENYWRITE = 0x800,
    MAP_EXECUTABLE = 0x1000, MAP_LOCKED = 0x2000, MAP_NORESERVE = 0x4000, MAP_POPULATE = 0x8000,
    MAP_NONBLOCK = 0x1_0000, MAP_STACK = 0x2_0000, MAP_HUGETLB = 0x4_0000, MAP_FIXED_NOREPLACE = 0x10_0000,
}

/// Linux refuses a single request that is larger than the machine. This is the least that we take a machine to have.
const MIN_OVERCOMMIT: u64 = 64 << 30;

impl Call<'_> {
    /// Whether the guest's own limits let its space grow by `length` bytes. `is_data`: private and writable.
    pub fn require_room(&self, length: u64, is_data: bool) -> Result<(), Errno> {
        let stack = &self.kernel.spaces[self.space].stack;
        let fits = |resource, counts: fn(&Mapping) -> bool| {
            let mappings =
                self.kernel.memory.mappings(self.space).filter(|it| counts(it) && !stack.contains(&it.start));
            let limit = self.limit(resource);
            limit == ResourceLimits::INFINITY
                || mappings.map(Mapping::length).fold(length, u64::saturating_add) <= limit
        };
        require(fits(Resource::As, |_| true) && (!is_data || fits(Resource::Data, holds_data)), Errno::ENOMEM)
    }

    pub fn require_commitment(&self, length: u64) -> Result<(), Errno> {
        require(length <= self.kernel.limits.memory.max(MIN_OVERCOMMIT), Errno::ENOMEM)
    }

    /// Checks an address that the guest insists on.
    pub fn fixed_range(&self, address: u64, length: u64) -> Result<Range<u64>, Errno> {
        let user = &self.kernel.layout.user;
        let end = address.checked_add(length).filter(|&end| end <= user.end).ok_or(Errno::ENOMEM)?;
        require(address.is_multiple_of(self.kernel.page_size), Errno::EINVAL)?;
        require(address >= user.start, Errno::EPERM)?;
        Ok(address..end)
    }

    /// At the hint, if there is room.
    pub fn free_range(&self, hint: u64, length: u64) -> Result<Range<u64>, Errno> {
        let kernel = &*self.kernel;
        let hint = Some(hint / kernel.page_size * kernel.page_size).filter(|&hint| hint != 0);
        let hint = hint.map(|hint| hint.max(kernel.layout.user.start));
        let start = hint.filter(|&hint| kernel.is_free(self.space, hint..hint.saturating_add(length)));
        let start = start.or_else(|| kernel.find_free(self.space, length)).ok_or(Errno::ENOMEM)?;
        Ok(start..start + length)
    }

    /// The bits that this CPU has.
    fn known_protections(&self) -> u64 {
        PROT_READ | PROT_WRITE | PROT_EXEC | if self.kernel.cpu.has("bti") { PROT_BTI } else { PROT_NONE }
    }

    fn protection(&self) -> Prot {
        self.granted(Prot::from_bits_truncate((self.args[2] & self.known_protections()) as u8))
    }

    fn granted(&self, asked: Prot) -> Prot {
        self.kernel.granted_protection(asked, self.process().attributes.reads_imply_execution())
    }
}

pub(super) fn holds_data(mapping: &Mapping) -> bool {
    mapping.prot.contains(Prot::WRITE) && !mapping.is_shared()
}

fn mmap(call: &mut Call<'_>, offset: u64) -> SysResult {
    let (flags, prot) = (u64::from(call.uint(3)), call.protection());
    let is_shared = flags & TYPE != MAP_PRIVATE;
    require(offset.is_multiple_of(call.kernel.page_size), Errno::EINVAL)?;
    let file = if flags & MAP_ANONYMOUS != 0 {
        Mappable::Zeros
    } else {
        let table = call.table();
        let number = call.int(4);
        call.kernel.files.mappable(table, number, is_shared, prot.contains(Prot::WRITE), &mut call.kernel.memory)?
    };
    require(call.args[1] != 0, Errno::EINVAL)?;
    let length = call.whole_pages(call.args[1]).ok_or(Errno::ENOMEM)?;
    call.require_mapping_slot()?;
    let range = place(call, flags, length)?;
    check_flags(flags)?;
    if flags & MAP_LOCKED != 0 {
        lock::require_allowance(call, &range, Errno::EAGAIN)?;
    }
    let replaced: u64 = call.kernel.memory.mappings_in(call.space, range.clone()).map(|old| old.overlap(&range)).sum();
    let mut mapping = Mapping::zeros(range, prot);
    mapping.flags.set(MappingFlags::SHARED, is_shared);
    mapping.flags.set(MappingFlags::GROWS_DOWN, flags & MAP_GROWSDOWN != 0);
    mapping.flags.set(MappingFlags::LOCKED, flags & MAP_LOCKED != 0);
    call.require_room(length - replaced, holds_data(&mapping))?;
    if flags & MAP_NORESERVE == 0 && (holds_data(&mapping) || is_shared && matches!(file, Mappable::Zeros)) {
        call.require_commitment(length)?;
    }
    let range = mapping.range();
    let covered = call.kernel.mapped_parts(call.space, range.clone());
    let start = install(call, mapping, file, offset)?;
    call.kernel.write_back_parts(covered);
    if flags & MAP_LOCKED != 0 || flags & (MAP_POPULATE | MAP_NONBLOCK) == MAP_POPULATE {
        call.kernel.memory.populate(call.space, range, Access::Write);
    }
    Ok(start)
}

/// Gives a mapping of zeros its backing, and adds it to the caller's space.
fn install(call: &mut Call<'_>, mut mapping: Mapping, file: Mappable, offset: u64) -> SysResult {
    let (is_shared, length) = (mapping.is_shared(), mapping.length());
    let (start, memory) = (mapping.start, &mut call.kernel.memory);
    match file {
        Mappable::Zeros if is_shared => {
            let id = memory.create_object(length, None);
            let label = Label::Special("/dev/zero (deleted)");
            memory.map(call.space, Mapping { backing: Backing::Object { id, offset: 0 }, label, ..mapping });
            memory.release_object(id);
        }
        Mappable::Zeros => memory.map(call.space, mapping),
        Mappable::Object { id, label, never_write } => {
            require(offset.checked_add(length).is_some_and(|end| end <= i64::MAX as u64), Errno::EOVERFLOW)?;
            mapping.flags.set(MappingFlags::NEVER_WRITE, never_write);
            memory.map(
                call.space,
                Mapping { backing: Backing::Object { id, offset }, label: Label::File(label), ..mapping },
            );
        }
    }
    Ok(start)
}

fn check_flags(flags: u64) -> Result<(), Errno> {
    let known = FLAGS.iter().fold(TYPE, |all, (bit, _)| all | bit);
    match flags & TYPE {
        MAP_PRIVATE | MAP_SHARED => {}
        MAP_SHARED_VALIDATE if flags & MAP_ANONYMOUS == 0 => require(flags & !known == 0, Errno::EOPNOTSUPP)?,
        _ => return Err(Errno::EINVAL),
    }
    require(
        flags & MAP_GROWSDOWN == 0 || flags & (TYPE | MAP_ANONYMOUS) == MAP_PRIVATE | MAP_ANONYMOUS,
        Errno::EINVAL,
    )?;
    // As on a machine with no huge pages set aside.
    require(flags & MAP_HUGETLB == 0, if flags & MAP_ANONYMOUS != 0 { Errno::ENOMEM } else { Errno::EINVAL })
}

fn place(call: &Call<'_>, flags: u64, length: u64) -> Result<Range<u64>, Errno> {
    let (address, kernel) = (call.args[0], &*call.kernel);
    if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
        let range = call.fixed_range(address, length)?;
        require(flags & MAP_FIXED_NOREPLACE == 0 || kernel.is_free(call.space, range.clone()), Errno::EEXIST)?;
        return Ok(range);
    }
    let range = call.free_range(address, length)?;
    let low = arch::abi(call.arch).low_addresses.clone();
    if let Some(low) = low.filter(|low| flags & MAP_32BIT != 0 && range.end > low.end) {
        let start = kernel.memory.find_free(call.space, length, kernel.page_size, low);
        return start.map(|start| start..start + length).ok_or(Errno::ENOMEM);
    }
    Ok(range)
}

fn munmap(call: &mut Call<'_>) -> SysResult {
    let range = call.page_range(Errno::EINVAL)?;
    require(!range.is_empty() && range.end <= call.kernel.layout.user.end, Errno::EINVAL)?;
    call.unmap(range)?;
    Ok(0)
}

fn mprotect(call: &mut Call<'_>) -> SysResult {
    require(!call.args[2] & (PROT_GROWSDOWN | PROT_GROWSUP) != 0, Errno::EINVAL)?;
    let (mut range, bits, prot) = (call.page_range(Errno::ENOMEM)?, call.args[2], call.protection());
    if range.is_empty() {
        return Ok(0);
    }
    require(bits & !(call.known_protections() | PROT_SEM | PROT_GROWSDOWN) == 0, Errno::EINVAL)?;
    require(range.start < call.kernel.layout.user.end, Errno::ENOMEM)?;
    let first = call.kernel.memory.mapping(call.space, range.start).ok_or(Errno::ENOMEM)?;
    if bits & PROT_GROWSDOWN != 0 {
        let is_stack = call.kernel.spaces[call.space].stack.contains(&range.start);
        require(is_stack || first.flags.contains(MappingFlags::GROWS_DOWN), Errno::EINVAL)?;
        range.start = first.start;
    }
    if call.kernel.memory.mappings_in(call.space, range.clone()).any(|mapping| mapping.prot != prot) {
        call.require_splits(&range)?;
    }
    // As on Linux, what comes before a hole or a refusal is changed.
    let mapped_end = call.kernel.mapped_end(call.space, range.clone());
    let refuses = |mapping: &&Mapping| prot.contains(Prot::WRITE) && mapping.flags.contains(MappingFlags::NEVER_WRITE);
    let refusal = call.kernel.memory.mappings_in(call.space, range.start..mapped_end).find(refuses);
    let end = refusal.map_or(mapped_end, |mapping| mapping.start.max(range.start));
    call.kernel.memory.protect(call.space, range.start..end, prot);
    require(end == mapped_end, Errno::EACCES)?;
    require(end == range.end, Errno::ENOMEM)?;
    Ok(0)
}

fn pkey_mprotect(call: &mut Call<'_>) -> SysResult {
    require(call.int(3) == -1, Errno::EINVAL)?;
    mprotect(call)
}

/// Returns the new end, or the old one where it can't be moved.
fn brk(call: &mut Call<'_>) -> SysResult {
    let (wanted, heap) = (call.args[0], call.kernel.spaces[call.space].heap.clone());
    if wanted < heap.start || resize_heap(call, heap.end, wanted).is_err() {
        return Ok(heap.end);
    }
    call.kernel.spaces[call.space].heap.end = wanted;
    Ok(wanted)
}

fn resize_heap(call: &mut Call<'_>, old_end: u64, new_end: u64) -> Result<(), Errno> {
    let (old_end, new_end) = call.whole_pages(old_end).zip(call.whole_pages(new_end)).ok_or(Errno::ENOMEM)?;
    if new_end <= old_end {
        return call.unmap(new_end..old_end);
    }
    require(call.kernel.is_free(call.space, old_end..new_end.saturating_add(call.kernel.page_size)), Errno::ENOMEM)?;
    call.require_room(new_end - old_end, true)?;
    call.require_commitment(new_end - old_end)?;
    call.require_mapping_slot()?;
    let growth = Mapping::zeros(old_end..new_end, call.granted(Prot::RW));
    call.kernel.memory.map(call.space, Mapping { label: Label::Special("[heap]"), ..growth });
    Ok(())
}
