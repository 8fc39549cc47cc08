//! Address spaces as Linux lays them out.

pub(crate) mod advice;
pub(crate) mod caches;
mod lock;
pub(crate) mod map;
mod remap;
mod remote;

use std::{ops::Range, rc::Rc};

use trapbox_machine::{
    Arch, Memory, Prot, SpaceId,
    memory::{Backing, Label, Mapping, MappingFlags, ObjectId, PAGE_SIZE, STACK_GUARD},
};

use crate::{Errno, Kernel, Limit, arch, errno::require, syscall::Call};

/// `vm.mmap_min_addr`.
const LOWEST_ADDRESS: u64 = 0x1_0000;
/// `vm.max_map_count`.
pub(crate) const MAX_MAPPINGS: usize = 65_530;
/// What mappings and page tables may take is a quarter of the memory limit, and at least this.
const MIN_BOOKKEEPING: u64 = 64 << 20;
/// What Linux maps of the stack at once, whatever its limit.
const MIN_STACK: u64 = 128 << 10;
/// What Linux keeps free for the stack to grow into, at least.
const MIN_STACK_GAP: u64 = 128 << 20;

#[derive(Clone)]
pub(crate) struct Layout {
    pub user: Range<u64>,
    pub program_base: u64,
    pub address_bits: u32,
}

impl Layout {
    pub fn new(arch: Arch, page_size: u64, va_bits: Option<u32>) -> Result<Self, String> {
        if ![4 << 10, 16 << 10, 64 << 10].contains(&page_size) {
            return Err(format!("Linux has no pages of {page_size} bytes: use 4K, 16K or 64K"));
        }
        let abi = arch::abi(arch);
        let Some(&(address_bits, end)) =
            abi.address_sizes.iter().find(|&&(bits, _)| va_bits.is_none_or(|wanted| wanted == bits))
        else {
            let mut choices: Vec<_> = abi.address_sizes.iter().map(|(bits, _)| bits.to_string()).collect();
            choices.sort();
            return Err(format!("on {arch}, --va-bits can be {}", choices.join(" or ")));
        };
        let align = |address| address / page_size * page_size;
        Ok(Self { address_bits, user: LOWEST_ADDRESS..align(end), program_base: align((abi.program_base)(end)) })
    }
}

/// What the kernel knows of a space, beside its mappings.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace {
    /// The processes that have it.
    users: u32,
    /// The commands of `membarrier` that it has registered for.
    barriers: u32,
    pub stack: Range<u64>,
    /// Mappings are placed below this.
    mapping_base: u64,
    /// The end needn't be aligned.
    pub heap: Range<u64>,
    pub vdso: u64,
    pub arguments: Range<u64>,
    pub environment: Range<u64>,
    pub auxv: Rc<[(u64, u64)]>,
}

/// The kernel's own code in every process. One copy serves all, so an engine translates it once.
#[derive(Clone, Copy)]
pub(crate) struct KernelCode {
    vdso: Option<ObjectId>,
    /// With its address.
    fixed: Option<(u64, ObjectId)>,
}

impl KernelCode {
    pub fn new(arch: Arch, memory: &mut Memory) -> Self {
        let mut page = |runs: &[(u64, &[u32])]| {
            let mut bytes = vec![0; PAGE_SIZE as usize];
            for (address, words) in runs {
                let code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                bytes[(address % PAGE_SIZE) as usize..][..code.len()].copy_from_slice(&code);
            }
            memory.create_object(PAGE_SIZE, Some(Rc::new(bytes)))
        };
        let abi = arch::abi(arch);
        Self {
            vdso: (!abi.vdso.is_empty()).then(|| page(&[(0, abi.vdso)])),
            fixed: abi.fixed_code.first().map(|(address, _)| (address / PAGE_SIZE * PAGE_SIZE, page(abi.fixed_code))),
        }
    }
}

impl Kernel {
    /// Where `mmap` would put this many bytes, which are a whole number of pages.
    pub fn find_free(&self, space: SpaceId, length: u64) -> Option<u64> {
        self.find_aligned(space, length, self.page_size)
    }

    pub(crate) fn find_aligned(&self, space: SpaceId, length: u64, alignment: u64) -> Option<u64> {
        let AddressSpace { mapping_base, ref stack, .. } = self.spaces[space];
        let below = |mut end| loop {
            let start = self.memory.find_free(space, length, alignment, self.layout.user.start..end)?;
            let above = self.memory.mappings_in(space, start..start + length + STACK_GUARD).next();
            match above.filter(|above| above.flags.contains(MappingFlags::GROWS_DOWN)) {
                Some(growing) => end = growing.start.checked_sub(STACK_GUARD)?,
                None => return Some(start),
            }
        };
        below(mapping_base).or_else(|| below(stack.start.saturating_sub(STACK_GUARD)))
    }

    /// A space that has only a stack. All of the stack is mapped from the start, since pages cost nothing until used.
    pub(crate) fn create_space(&mut self, stack_limit: u64, stack_prot: Prot) -> SpaceId {
        let (space, end) = (self.memory.create_space(), self.layout.user.end);
        // A sixteenth is what a 32-bit process can spare where the limit is infinite.
        let size = stack_limit.clamp(MIN_STACK, (end / 16).min(4 << 30)).next_multiple_of(self.page_size);
        let (stack, mapping_base) = (end - size..end, end - MIN_STACK_GAP.max(size + STACK_GUARD));
        self.memory
            .map(space, Mapping { label: Label::Special("[stack]"), ..Mapping::zeros(stack.clone(), stack_prot) });
        let heap = self.layout.program_base..self.layout.program_base;
        self.spaces.insert(space, AddressSpace { users: 1, stack, mapping_base, heap, ..AddressSpace::default() });
        space
    }

    pub(crate) fn map_kernel_code(&mut self, space: SpaceId) {
        let code = |range, id, name| Mapping {
            backing: Backing::Object { id, offset: 0 },
            label: Label::Special(name),
            flags: MappingFlags::empty(),
            ..Mapping::zeros(range, Prot::RX)
        };
        if let Some((id, address)) = self.kernel_code.vdso.zip(self.find_free(space, self.page_size)) {
            self.memory.map(space, code(address..address + self.page_size, id, "[vdso]"));
            self.spaces[space].vdso = address;
        }
        if let Some((address, id)) = self.kernel_code.fixed {
            self.memory.map(space, code(address..address + PAGE_SIZE, id, "[vectors]"));
        }
    }

    pub(crate) fn limit_stack(&mut self, space: SpaceId, limit: u64) {
        let stack = &self.spaces[space].stack;
        if limit < stack.end - stack.start { self.shrink_stack(space, limit) } else { self.grow_stack(space, limit) }
    }

    /// What has been used stays, as on Linux. So does the stack of a `vfork`'s parent, which has a limit of its own.
    fn shrink_stack(&mut self, space: SpaceId, limit: u64) {
        let AddressSpace { users: 1, stack, .. } = self.spaces[space].clone() else { return };
        let Some(lowest) = self.memory.mapping(space, stack.start).filter(|it| it.object().is_none()) else { return };
        let used = self.memory.private_pages(space, stack.clone()).next().unwrap_or(stack.end);
        let start = (stack.end - limit.max(MIN_STACK)).next_multiple_of(self.page_size);
        let start = start.min(used.min(lowest.end - 1) / self.page_size * self.page_size);
        if start > stack.start {
            self.memory.unmap(space, stack.start..start);
            self.spaces[space].stack.start = start;
        }
    }

    /// As far as there is room.
    fn grow_stack(&mut self, space: SpaceId, limit: u64) {
        let AddressSpace { mapping_base, stack, .. } = self.spaces[space].clone();
        let below = self.memory.mappings_in(space, mapping_base..stack.start).next_back();
        let floor = below.map_or(mapping_base, |mapping| mapping.end) + STACK_GUARD;
        let start = stack.end.saturating_sub(limit).max(floor).next_multiple_of(self.page_size);
        if let Some(top) =
            self.memory.mapping(space, stack.start).filter(|top| start < stack.start && top.object().is_none())
        {
            self.memory.map(space, Mapping { start, end: stack.start, ..top.clone() });
            self.spaces[space].stack.start = start;
        }
    }

    pub(crate) fn share_space(&mut self, space: SpaceId) -> SpaceId {
        self.spaces[space].users += 1;
        space
    }

    pub(crate) fn fork_space(&mut self, parent: SpaceId) -> SpaceId {
        let child = self.memory.fork_space(parent);
        self.spaces.insert(child, AddressSpace { users: 1, ..self.spaces[parent].clone() });
        child
    }

    pub(crate) fn release_space(&mut self, space: SpaceId) {
        self.spaces[space].users -= 1;
        if self.spaces[space].users == 0 {
            let parts = self.mapped_parts(space, self.layout.user.clone());
            self.spaces.remove(space);
            self.memory.destroy_space(space);
            self.write_back_parts(parts);
        }
    }

    /// Ends the run if the guest has passed a limit on memory.
    pub(crate) fn check_memory(&mut self) {
        let amount = MIN_BOOKKEEPING.max(self.limits.memory / 4);
        if self.memory.is_exhausted() {
            self.reach_limit(Limit::memory(self.limits.memory));
        } else if self.memory.bookkeeping() > amount {
            self.reach_limit(Limit { unit: "bytes of memory for mappings and page tables", amount });
        }
    }

    /// What a page allows when this is asked for.
    pub(crate) fn granted_protection(&self, asked: Prot, reads_imply_execution: bool) -> Prot {
        if asked == Prot::EXEC && arch::abi(self.arch).has_execute_only_pages {
            asked | Prot::EXEC_ONLY
        } else if asked.contains(Prot::READ) && reads_imply_execution {
            asked | Prot::EXEC
        } else {
            asked
        }
    }

    /// The first address in `range` that isn't mapped, or else its end.
    pub(crate) fn mapped_end(&self, space: SpaceId, range: Range<u64>) -> u64 {
        let mut end = range.start;
        for mapping in self.memory.mappings_in(space, range.clone()) {
            if mapping.start > end {
                break;
            }
            end = mapping.end;
        }
        end.min(range.end)
    }

    /// Whether a mapping could go there without replacing another.
    pub(crate) fn is_free(&self, space: SpaceId, range: Range<u64>) -> bool {
        let user = &self.layout.user;
        user.start <= range.start && range.end <= user.end && self.memory.mappings_in(space, range).next().is_none()
    }
}

impl Call<'_> {
    /// Rounds up to whole pages.
    pub fn whole_pages(&self, length: u64) -> Option<u64> {
        length.checked_next_multiple_of(self.kernel.page_size).filter(|&length| length <= self.arch.word_mask())
    }

    /// The pages that the first two arguments name. A range that wraps around fails with `overflow`.
    fn page_range(&self, overflow: Errno) -> Result<Range<u64>, Errno> {
        let start = self.arch.untagged(self.args[0]);
        require(start.is_multiple_of(self.kernel.page_size), Errno::EINVAL)?;
        let end = self.whole_pages(self.args[1]).and_then(|length| start.checked_add(length));
        Ok(start..end.filter(|&end| end <= self.arch.word_mask()).ok_or(overflow)?)
    }

    fn require_mapped(&self, range: Range<u64>) -> Result<(), Errno> {
        let is_mapped =
            range.end <= self.kernel.layout.user.end && self.kernel.mapped_end(self.space, range.clone()) == range.end;
        require(range.is_empty() || is_mapped, Errno::ENOMEM)
    }

    /// Whether the mappings that straddle the ends of `range` may be split there.
    fn require_splits(&mut self, range: &Range<u64>) -> Result<(), Errno> {
        let splits = |address| self.kernel.memory.mapping(self.space, address).is_some_and(|it| it.start < address);
        if splits(range.start) || splits(range.end) { self.require_mapping_slot() } else { Ok(()) }
    }

    /// Fails only where it would leave two mappings in the place of one.
    fn unmap(&mut self, range: Range<u64>) -> Result<(), Errno> {
        let first = self.kernel.memory.mapping(self.space, range.start);
        if !range.is_empty() && first.is_some_and(|first| first.start < range.start && range.end < first.end) {
            self.require_mapping_slot()?;
        }
        let parts = self.kernel.mapped_parts(self.space, range.clone());
        self.kernel.memory.unmap(self.space, range);
        self.kernel.write_back_parts(parts);
        Ok(())
    }

    /// Whether the space may have one more mapping.
    pub fn require_mapping_slot(&mut self) -> Result<(), Errno> {
        if self.kernel.memory.mappings(self.space).len() < MAX_MAPPINGS {
            return Ok(());
        }
        self.kernel.note(format!("a process reached Linux's limit of {MAX_MAPPINGS} mappings, and got ENOMEM"));
        Err(Errno::ENOMEM)
    }
}
