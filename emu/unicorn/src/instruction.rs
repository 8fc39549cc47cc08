//! One guest instruction, and what the engine must know to run it.

use std::ops::Range;

use trapbox_isa::Cpu;
use trapbox_machine::{BranchKind, Memory, MemoryFault, Mode, SpaceId, memory::PAGE_SIZE};

use crate::arch;

pub const LONGEST: usize = 15;

bitflags::bitflags! {
    /// What an instruction or a block may change besides pc and the flags, and what care it needs. Reading a register
    /// from Unicorn takes a call, so a run reads back only what its blocks may have changed.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Effects: u64 {
        /// A bit for each.
        const GPRS = 0xffff_ffff;
        /// A bit for each pair.
        const VECTORS = 0xffff << 32;
        /// Floating-point control and status.
        const FLOAT = 1 << 48;
        const THREAD_POINTER = 1 << 50;
        /// Only the stepper runs it.
        const STEP = 1 << 53;
        /// An x86 string instruction with a `rep` prefix.
        const REPEATS = 1 << 54;
        /// On a block: the runner looks at it each time.
        const SPECIAL = 1 << 55;
        /// On every block, so that the runner can ask to look at all.
        const BLOCK = 1 << 56;
        /// On x86, it needs the flags as they are and not Unicorn's lazy form of them. A code hook brings that about.
        const FLAGS = 1 << 57;
        /// The runner checks alignments before it.
        const CHECK = 1 << 59;
        /// On a block: its first instruction has [`Self::CHECK`].
        const CHECKS_ON_ENTRY = 1 << 60;
        const HOOKED = Self::FLAGS.bits() | Self::CHECK.bits();
    }
}

impl Effects {
    /// Of the register that the low five bits name.
    pub fn gpr(field: u32) -> Self {
        Self::from_bits_retain(1 << (field & 31))
    }

    pub fn vector(field: u32) -> Self {
        Self::from_bits_retain(1 << (32 + (field & 31) / 2))
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }

    /// The numbers of the first `count` integer registers that are included.
    pub fn gprs(self, count: usize) -> impl Iterator<Item = usize> {
        set_bits(self.bits() & ((1 << count) - 1))
    }

    pub fn vectors(self, count: usize) -> impl Iterator<Item = usize> {
        set_bits(self.bits() >> 32 & ((1 << (count / 2)) - 1)).flat_map(|pair| [2 * pair, 2 * pair + 1])
    }
}

fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Who runs an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Unicorn.
    Native,
    Syscall,
    /// The interpreter: it traps, or Unicorn lacks it or gets it wrong.
    Declined,
}

impl From<trapbox_isa::Route> for Route {
    fn from(route: trapbox_isa::Route) -> Self {
        match route {
            trapbox_isa::Route::Legal => Self::Native,
            trapbox_isa::Route::Syscall => Self::Syscall,
            trapbox_isa::Route::Traps => Self::Declined,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub effects: Effects,
    buffer: [u8; LONGEST],
    pub length: u8,
    pub mode: Mode,
    pub route: Route,
    pub branch: Option<BranchKind>,
    /// Thumb's ITSTATE before it.
    pub it_state: u8,
}

/// Bytes that start an instruction.
pub struct Fetched {
    buffer: [u8; LONGEST],
    length: usize,
    /// How many leading bytes were flushed since they were written.
    fresh: usize,
}

impl Fetched {
    /// Reads up to the end of the page, so that the next one is touched only by an instruction that reaches it.
    pub fn at(memory: &mut Memory, space: SpaceId, address: u64) -> Result<Self, MemoryFault> {
        let mut fetched = Self { buffer: [0; LONGEST], length: 0, fresh: 0 };
        fetched.extend(memory, space, address)?;
        Ok(fetched)
    }

    fn extend(&mut self, memory: &mut Memory, space: SpaceId, address: u64) -> Result<(), MemoryFault> {
        let page = memory.code_page(space, address)?;
        let offset = (address % PAGE_SIZE) as usize;
        let count = (LONGEST - self.length).min(PAGE_SIZE as usize - offset);
        self.buffer[self.length..self.length + count].copy_from_slice(&page.bytes()[offset..offset + count]);
        if self.fresh == self.length {
            let is_fresh = |count: &usize| !page.is_stale(offset..offset + count);
            self.fresh += (1..=count).rev().find(is_fresh).unwrap_or(0);
        }
        self.length += count;
        Ok(())
    }

    /// Whether `known` is still what is here.
    pub fn holds(&self, known: &Instruction) -> bool {
        // What makes x86 bytes undefined may lie past the length that they are given.
        self.buffer[..self.fresh].starts_with(known.bytes())
            && (known.route != Route::Declined || self.buffer == known.buffer)
    }

    pub fn is_stale(&self, instruction: &Instruction) -> bool {
        self.fresh < usize::from(instruction.length)
    }

    pub fn decode(
        &mut self,
        cpu: &Cpu,
        (memory, space): (&mut Memory, SpaceId),
        mode: Mode,
        address: u64,
    ) -> Result<Instruction, MemoryFault> {
        let mut shape = cpu.shape(mode, &self.buffer[..self.length]);
        if shape.is_none() && self.length < LONGEST {
            self.extend(memory, space, address.wrapping_add(self.length as u64) & cpu.arch().word_mask())?;
            shape = cpu.shape(mode, &self.buffer[..self.length]);
        }
        let (length, route, branch) = match shape {
            Some(shape) => (shape.length.min(LONGEST as u8), shape.route.into(), shape.branch),
            None => (LONGEST as u8, Route::Declined, None),
        };
        let (buffer, effects) = (self.buffer, Effects::empty());
        let mut instruction = Instruction { address, effects, buffer, length, mode, route, branch, it_state: 0 };
        if route == Route::Native && arch::declines(cpu, &instruction) {
            instruction.route = Route::Declined;
        }
        if instruction.route == Route::Native {
            instruction.effects = arch::effects(cpu.arch(), &instruction);
        }
        Ok(instruction)
    }
}

impl Instruction {
    pub fn in_it_state(self, it_state: u8) -> Self {
        let instruction = Self { it_state, ..self };
        if arch::arm::may_leave_it_block_early(&instruction) {
            Self { route: Route::Declined, ..instruction }
        } else {
            instruction
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..usize::from(self.length)]
    }

    /// The first four bytes as a number. Where the instruction has two, the upper half is zero.
    pub fn word(&self) -> u32 {
        let [a, b, c, d, ..] = self.buffer;
        u32::from_le_bytes(if self.length == 2 { [a, b, 0, 0] } else { [a, b, c, d] })
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }
}

/// Cuts `length` bytes at `start` at page boundaries: the address of each piece, and its offsets in its page.
pub fn pages(start: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let (offset, page) = ((start % PAGE_SIZE) as usize, PAGE_SIZE as usize);
    let second =
        (offset + length > page).then(|| ((start | (PAGE_SIZE - 1)).wrapping_add(1), 0..offset + length - page));
    [(start, offset..page.min(offset + length))].into_iter().chain(second)
}
