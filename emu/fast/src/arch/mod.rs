//! The guests: what the rest of the engine must know of each, and the decoding of a block.

mod aarch64;
mod atomic;
mod riscv64;

use std::collections::BTreeSet;

use trapbox_isa::{Cpu, Route, Shape};
use trapbox_machine::{
    Arch, Mode, Prot, Registers, Reservation,
    memory::{CodePage, PAGE_SIZE},
};

use crate::{
    context::{JUMP_ENTRIES, State},
    ir::{self, Builder, Op, Reg, Target, Variant},
    soft::FloatRules,
};

/// In instructions. A budget that ends inside a block is spent in steps, which are slow.
const LONGEST_BLOCK: usize = 240;
/// What follows a conditional branch may never run, so from this length on a block ends at the next one.
const LONG_ENOUGH: usize = 24;

pub struct Guest {
    /// The integer registers that compilers use most, which get the host's.
    pub busiest: [u8; 10],
    /// Those below it are never accessed.
    pub first_register: u8,
    pub stack_pointer: Reg,
    /// The bits of a data address that count.
    pub address_mask: u64,
    pub instruction_alignment: u64,
    pub float: FloatRules,
    /// Of an instruction, from its first two bytes.
    pub length: fn(u16) -> u8,
    /// `None` for an instruction that isn't translated.
    decode: fn(&mut Builder, &Instruction) -> Option<()>,
    /// For the registers that each architecture has its own way with.
    load_special: fn(&Registers, &mut State),
    store_special: fn(&State, &mut Registers),
}

impl Guest {
    pub fn of(arch: Arch) -> Option<&'static Self> {
        match arch {
            Arch::Riscv64 => Some(&riscv64::GUEST),
            Arch::Aarch64 => Some(&aarch64::GUEST),
            _ => None,
        }
    }

    pub fn jump_index(&self, pc: u64) -> usize {
        (pc >> self.instruction_alignment.trailing_zeros()) as usize % JUMP_ENTRIES
    }

    /// All but pc.
    pub fn load(&self, registers: &Registers, state: &mut State) {
        state.words[..32].copy_from_slice(&registers.gpr);
        state.vectors[..32].copy_from_slice(&registers.vector);
        let Reservation { address, size, value } = registers.reservation;
        (state[Reg::RESERVED_ADDRESS], state[Reg::RESERVED_SIZE]) = (address, size);
        Reg::RESERVED_VALUE.into_iter().zip(value).for_each(|(reg, word)| state[reg] = word);
        (self.load_special)(registers, state);
    }

    pub fn store(&self, state: &State, registers: &mut Registers) {
        registers.gpr.copy_from_slice(&state.words[..32]);
        registers.vector.copy_from_slice(&state.vectors[..32]);
        let (address, size) = (state[Reg::RESERVED_ADDRESS], state[Reg::RESERVED_SIZE]);
        registers.reservation = Reservation { address, size, value: Reg::RESERVED_VALUE.map(|reg| state[reg]) };
        (self.store_special)(state, registers);
    }
}

/// The probes that change how code is translated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Instruments {
    pub observed: bool,
    pub strict_alignment: bool,
}

/// An instruction that is legal on the CPU, in its surroundings.
struct Instruction {
    /// A short one is in the low half.
    word: u32,
    shape: Shape,
    is_first: bool,
    strict_alignment: bool,
    /// Where the CPU has branch target identification: whether the page is guarded.
    guarded: Option<bool>,
}

pub struct Request<'a> {
    pub pc: u64,
    pub variant: Variant,
    pub instruments: Instruments,
    pub breakpoints: &'a BTreeSet<u64>,
    pub page: &'a CodePage<'a>,
    /// The first bytes of the next page, if the instruction at pc goes on there.
    pub tail: Option<[u8; 2]>,
}

pub struct Decoder {
    guest: &'static Guest,
    cpu: Cpu,
    has_bti: bool,
    builder: Builder,
}

impl Decoder {
    pub fn new(guest: &'static Guest, cpu: Cpu) -> Self {
        Self { guest, has_bti: cpu.has("bti"), cpu, builder: Builder::new(guest.float.unusual_controls) }
    }

    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// Returns the operations, and where in the page their instructions end. `None` if the first one is stale.
    pub fn decode_block(&mut self, request: Request<'_>) -> Option<(&[Op], usize)> {
        let page_start = request.pc & !(PAGE_SIZE - 1);
        let breakpoint = request.breakpoints.range(request.pc..).find(|&&address| address != request.pc);
        let (mut pc, mut count, prot) = (request.pc, 0, request.page.translation.prot);
        self.builder.start_block(request.variant);
        while let Some((word, length)) = self.fetch(&request, (pc - page_start) as usize) {
            self.builder.start_instruction(pc, length);
            self.decode(word, length, count == 0, request.instruments, prot);
            (pc, count) = (self.builder.next_pc, count + 1);
            let last = self.builder.ops.last()?;
            let is_long_enough = match (request.variant, last) {
                (Variant::Step, _) | (Variant::Ungrouped, Op::JumpIf(..)) => true,
                (_, Op::JumpIf(..)) => count >= LONG_ENOUGH,
                _ => count == LONGEST_BLOCK,
            };
            let at_limit = pc.wrapping_sub(page_start) >= PAGE_SIZE || breakpoint.is_some_and(|&next| next <= pc);
            if last.ends_block() || is_long_enough || at_limit {
                break;
            }
        }
        if !self.builder.ops.last()?.ends_block() {
            self.builder.push(Op::Jump(Target::Fixed(pc), None));
        }
        if request.variant == Variant::Normal {
            ir::share_translations(&mut self.builder.ops);
        }
        Some((&self.builder.ops, pc.wrapping_sub(page_start).min(PAGE_SIZE) as usize))
    }

    /// `None` for an instruction that is stale, or that goes on in a page which isn't at hand.
    fn fetch(&self, request: &Request<'_>, offset: usize) -> Option<(u32, u8)> {
        let bytes = &request.page.bytes()[offset..];
        let low = u16::from_le_bytes(*bytes.first_chunk()?);
        let length = (self.guest.length)(low);
        let high = if length == 2 { [0; 2] } else { bytes[2..].first_chunk().copied().or(request.tail)? };
        let is_stale = request.page.is_stale(offset..offset + bytes.len().min(length.into()));
        (!is_stale).then_some((u32::from(low) | u32::from(u16::from_le_bytes(high)) << 16, length))
    }

    #[cfg(test)]
    pub fn translates(&mut self, word: u32) -> bool {
        self.builder.start_block(Variant::Normal);
        self.builder.start_instruction(0, 4);
        self.decode(word, (self.guest.length)(word as u16), true, Instruments::default(), Prot::RX);
        !matches!(self.builder.ops.last(), Some(Op::Defer(None)))
    }

    fn decode(&mut self, word: u32, length: u8, is_first: bool, instruments: Instruments, prot: Prot) {
        let (cpu, bytes) = (&self.cpu, &word.to_le_bytes()[..length.into()]);
        let guarded = self.has_bti.then(|| prot.contains(Prot::BTI));
        let strict_alignment = instruments.strict_alignment;
        let translated = cpu
            .shape(Mode::Standard, bytes)
            .filter(|shape| shape.route != Route::Declined || cpu.missing_extension(Mode::Standard, bytes).is_none())
            .map(|shape| Instruction { word, shape, is_first, strict_alignment, guarded })
            .and_then(|instruction| (self.guest.decode)(&mut self.builder, &instruction));
        if translated.is_none() {
            self.builder.defer_instruction();
        }
    }
}

/// An instruction's fields.
trait Fields: Copy {
    fn bits(self, high: u32, low: u32) -> u32;
    fn signed_bits(self, high: u32, low: u32) -> i64;

    fn bit(self, number: u32) -> bool {
        self.bits(number, number) != 0
    }

    /// The five bits from `low` up.
    fn number(self, low: u32) -> u8 {
        self.bits(low + 4, low) as u8
    }
}

impl Fields for u32 {
    fn bits(self, high: u32, low: u32) -> u32 {
        self << (31 - high) >> (31 - high + low)
    }

    fn signed_bits(self, high: u32, low: u32) -> i64 {
        ((self as i32) << (31 - high) >> (31 - high + low)).into()
    }
}

/// For encodings that are reserved otherwise.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
