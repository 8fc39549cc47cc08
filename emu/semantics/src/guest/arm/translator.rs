//! What all instructions have in common: their fields, pc as a register, and conditional execution.

use trapbox_isa::Trap;
use trapbox_machine::{BranchKind, Mode};

use super::{PC, WORD, table::Fields};
use crate::ir::{BinaryOp, Builder, Condition, Op, Operand, Reg, Target, Test};

/// The most operations that are run in vain rather than skipped, since a branch may be mispredicted.
const MOST_SPECULATED: usize = 3;

/// What a value that is written to pc does to the instruction set (A2.3.2).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PcWrite {
    /// `BranchWritePC`: it stays.
    Branch,
    /// `BXWritePC`: bit 0 selects Thumb.
    Exchange,
}

/// One instruction under translation.
pub struct Translator<'a> {
    pub b: &'a mut Builder,
    pub mode: Mode,
    pub bytes: &'a [u8],
    /// As the manual draws it: in Thumb the first of two halfwords is on top.
    pub word: u32,
    /// Of its row.
    pub fields: &'static Fields,
    pub branch: Option<BranchKind>,
    pub strict_alignment: bool,
    pub in_it_block: bool,
    condition: Option<Condition>,
    /// The temporary that stands for pc as a destination.
    new_pc: Option<(Reg, PcWrite)>,
}

/// `None` for the codes that always hold (A8.3).
pub fn condition(code: u32) -> Option<Condition> {
    Condition::ALL[..14].get(code as usize).copied()
}

/// A 32-bit constant. It is signed, so that small steps down are small numbers.
pub fn constant(value: u32) -> Operand {
    Operand::Imm(value.cast_signed().into())
}

impl<'a> Translator<'a> {
    pub fn new(b: &'a mut Builder, mode: Mode, bytes: &'a [u8]) -> Self {
        let stored = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        let word = if mode == Mode::Thumb && bytes.len() == 4 { stored.rotate_left(16) } else { stored };
        Self {
            b,
            mode,
            bytes,
            word,
            fields: &Fields::NONE,
            branch: None,
            strict_alignment: false,
            in_it_block: false,
            condition: None,
            new_pc: None,
        }
    }

    pub fn is_thumb(&self) -> bool {
        self.mode == Mode::Thumb
    }

    /// Whether it is a 16-bit instruction.
    pub fn is_narrow(&self) -> bool {
        self.bytes.len() == 2
    }

    #[inline]
    pub fn has(&self, letter: char) -> bool {
        self.fields.mask(letter) != 0
    }

    #[inline]
    pub fn field(&self, letter: char) -> u32 {
        self.fields.extract(letter, self.word)
    }

    pub fn field_or(&self, letter: char, default: u32) -> u32 {
        if self.has(letter) { self.field(letter) } else { default }
    }

    /// For a field of one bit.
    #[inline]
    pub fn flag(&self, letter: char) -> bool {
        self.word & self.fields.mask(letter) != 0
    }

    /// What pc reads as.
    pub fn pc(&self) -> u32 {
        (self.b.pc as u32).wrapping_add(if self.is_thumb() { 4 } else { 8 })
    }

    /// `Align(PC, 4)`, which literals are relative to.
    pub fn aligned_pc(&self) -> u32 {
        self.pc() & !3
    }

    pub fn operand(&self, number: u32) -> Operand {
        if number == PC { constant(self.pc()) } else { Reg(number as u8).into() }
    }

    pub fn in_register(&mut self, operand: Operand) -> Reg {
        match operand {
            Operand::Reg(reg) => reg,
            Operand::Imm(0) => Reg::ZERO,
            _ => {
                let temporary = self.b.temporary();
                self.b.set_at(WORD, temporary, operand);
                temporary
            }
        }
    }

    pub fn register(&mut self, number: u32) -> Reg {
        self.in_register(self.operand(number))
    }

    /// The register that the field names, to be read.
    pub fn source(&mut self, letter: char) -> Reg {
        self.register(self.field(letter))
    }

    /// The register that the field names, to be written.
    pub fn destination(&mut self, letter: char) -> Reg {
        self.written(self.field(letter), PcWrite::Branch)
    }

    /// For pc it gives a temporary, and the instruction ends in a jump to that.
    pub fn written(&mut self, number: u32, write: PcWrite) -> Reg {
        if number != PC {
            return Reg(number as u8);
        }
        let temporary = self.new_pc.map_or_else(|| self.b.temporary(), |(temporary, _)| temporary);
        self.new_pc = Some((temporary, write));
        temporary
    }

    pub fn binary(&mut self, op: BinaryOp, dst: Reg, left: Reg, right: impl Into<Operand>) {
        self.b.binary(op, WORD, dst, left, right);
    }

    /// Has `translate` add the operations, which take effect only if the flags meet the condition with this code.
    pub fn conditionally(&mut self, code: Option<u32>, translate: impl FnOnce(&mut Self) -> Result<(), Trap>) {
        let start = self.b.ops.len();
        let condition = code.and_then(condition);
        self.condition = condition;
        self.skip_unless_passed();
        match translate(self) {
            Ok(()) => self.jump_to_new_pc(),
            Err(trap) => {
                self.b.ops.truncate(start);
                self.condition = condition;
                self.skip_unless_passed();
                self.b.trap(trap);
            }
        }
        if let Some(condition) = self.condition
            && !self.select_instead_of_skipping(start, condition)
        {
            self.b.push(Op::Join);
        }
    }

    /// Skips don't nest, so an instruction that has joined one of its own calls this again.
    pub fn skip_unless_passed(&mut self) {
        if let Some(condition) = self.condition {
            self.b.push(Op::SkipIf(Test::Flags(condition.opposite())));
        }
    }

    /// For operations that run whatever the condition. They must be the instruction's first.
    pub fn regardless_of_condition(&mut self, write: impl FnOnce(&mut Builder)) {
        let skip = self.condition.and_then(|_| self.b.ops.pop());
        write(self.b);
        self.b.ops.extend(skip);
    }

    /// For an instruction that tests its condition itself, and has no operations yet.
    pub fn take_condition(&mut self) -> Option<Condition> {
        self.condition.take().inspect(|_| _ = self.b.ops.pop())
    }

    fn jump_to_new_pc(&mut self) {
        let Some((reg, write)) = self.new_pc else { return };
        if write == PcWrite::Branch && self.is_thumb() {
            self.binary(BinaryOp::Or, reg, reg, 1);
        }
        let mask = if write == PcWrite::Branch && !self.is_thumb() { !3 } else { !0 };
        self.b.push(Op::Jump(Target::Register { reg, mask }, self.branch));
    }

    /// Does so for a little arithmetic that writes one register. `start` is where the skip is.
    fn select_instead_of_skipping(&mut self, start: usize, condition: Condition) -> bool {
        let writes_temporary = |op: &mut Op| speculable_destination(op).is_some_and(|dst| dst.is_temporary());
        let [Op::SkipIf(_), earlier @ .., last] = &mut self.b.ops[start..] else { return false };
        if earlier.len() >= MOST_SPECULATED || !earlier.iter_mut().all(writes_temporary) {
            return false;
        }
        let Some(written) = speculable_destination(last) else { return false };
        let dst = std::mem::replace(written, Reg::T0);
        let then = match *last {
            Op::Move { src: Operand::Reg(src), .. } if src.is_guest_register() => {
                self.b.ops.pop();
                src
            }
            _ => Reg::T0,
        };
        self.b.ops.remove(start);
        self.b.select(dst, Test::Flags(condition), then, dst);
        true
    }
}

/// The destination of an operation that is quick, and does nothing but write it.
fn speculable_destination(op: &mut Op) -> Option<&mut Reg> {
    match op {
        Op::Binary { op: BinaryOp::Div { .. }, .. } => None,
        Op::Move { dst, .. }
        | Op::Binary { dst, .. }
        | Op::Unary { dst, .. }
        | Op::MulAdd { dst, .. }
        | Op::Field { dst, .. } => Some(dst),
        _ => None,
    }
}
