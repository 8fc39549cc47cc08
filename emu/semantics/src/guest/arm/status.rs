//! CPSR (B1.3.3) and FPSCR (B4.1.58): where their fields are kept, and the instructions that move them.

use trapbox_isa::condition::{self, IT_STATE};
use trapbox_machine::{Arch, Mode, Registers};

use super::{PC, Translator, WORD, data::a32_expand_imm, execution_state, it_state_of, mode_of, translator::constant};
use crate::{
    ExecutionState, State,
    guest::Bits,
    ir::{BinaryOp, Op, Operand, Reg, Shift, Test, Vector},
};

/// CPSR.GE, with a byte of ones or of zeros for each of its bits, which is how `sel` uses it.
pub const GE: Reg = Reg(16);
/// FPSCR's N, Z, C and V, in the low four bits.
pub const FLOAT_FLAGS: Reg = Reg(17);

const NZCV_SHIFT: u8 = 28;
const NZCV: u64 = 15 << NZCV_SHIFT;
/// CPSR.Q stays in its place in [`Reg::OTHER_FLAGS`].
const Q_SHIFT: u8 = 27;
const GE_SHIFT: u8 = 16;
const THUMB: u64 = 1 << 5;

/// FPSCR's Len and Stride.
pub const VECTOR_LENGTH: u64 = 7 << 16;
pub const VECTOR_STRIDE: u64 = 3 << 20;
/// QC and the cumulative exception bits.
const FLOAT_STATUS: u64 = Vector::SATURATION | 0x9f;
/// AHP, DN, FZ and RMode too. No exception can be trapped, so the bits that enable that read as zero.
const FLOAT_CONTROL: u64 = 0x1f << 22 | VECTOR_STRIDE | VECTOR_LENGTH;

/// A product with this has bit `n` of a nibble in bit 0 of byte `n`.
const SPREAD: u64 = 0x0020_4081;
const LOWEST_OF_EACH_BYTE: u64 = 0x0101_0101;
/// Bit `n` of byte `n`. A product with [`LOWEST_OF_EACH_BYTE`] then gathers those in the top byte.
const DIAGONAL: u64 = 0x0804_0201;

pub fn load(registers: &Registers, state: &mut State) -> ExecutionState {
    let (cpsr, fpscr) = (registers.flags, u64::from(registers.fp_control));
    for (halves, &quad) in state.vectors.as_chunks_mut().0.iter_mut().zip(&registers.vector[..16]) {
        *halves = [quad, quad >> 64];
    }
    state[Reg::FLAGS] = (cpsr & NZCV) >> NZCV_SHIFT;
    state[GE] = (((cpsr >> GE_SHIFT & 15) * SPREAD) & LOWEST_OF_EACH_BYTE) * 0xff;
    state[Reg::OTHER_FLAGS] = cpsr & !(NZCV | 15 << GE_SHIFT | IT_STATE | THUMB);
    state[FLOAT_FLAGS] = fpscr >> NZCV_SHIFT;
    state[Reg::FLOAT_STATUS] = fpscr & FLOAT_STATUS;
    state[Reg::FLOAT_CONTROL] = fpscr & !(NZCV | FLOAT_STATUS);
    execution_state(registers.mode(Arch::Arm), condition::it_state(cpsr))
}

pub fn store(state: &State, execution: ExecutionState, registers: &mut Registers) {
    for (quad, &[low, high]) in registers.vector[..16].iter_mut().zip(state.vectors.as_chunks().0) {
        *quad = high << 64 | u128::from(low as u64);
    }
    for borrowed in [GE, FLOAT_FLAGS] {
        registers.gpr[usize::from(borrowed.0)] = 0;
    }
    let ge = ((state[GE] & DIAGONAL) * LOWEST_OF_EACH_BYTE) >> 24 & 15;
    let thumb = if mode_of(execution) == Mode::Thumb { THUMB } else { 0 };
    let cpsr = (state[Reg::FLAGS] & 15) << NZCV_SHIFT | ge << GE_SHIFT | thumb | state[Reg::OTHER_FLAGS];
    registers.flags = condition::with_it_state(cpsr, it_state_of(execution));
    let fpscr = state[FLOAT_FLAGS] << NZCV_SHIFT | state[Reg::FLOAT_STATUS] | state[Reg::FLOAT_CONTROL];
    registers.fp_control = fpscr as u32;
}

impl Translator<'_> {
    /// Sets the sticky saturation flag.
    pub fn set_q_if(&mut self, test: Test) {
        // The last one, since an instruction may come here more often than there are temporaries.
        let saturated = Reg::TEMPORARIES[7];
        self.b.push(Op::SetIf { dst: saturated, test });
        self.b.or(Reg::OTHER_FLAGS, Reg::OTHER_FLAGS, Operand::Shifted(saturated, Shift::Left, Q_SHIFT));
    }

    pub fn mrs(&mut self) -> Option<()> {
        let [apsr, ge] = [self.b.temporary(), self.b.temporary()];
        self.b.push(Op::GetFlags { dst: apsr });
        self.b.set_at(WORD, apsr, Operand::Shifted(apsr, Shift::Left, NZCV_SHIFT));
        self.b.and(ge, GE, DIAGONAL as i64);
        self.binary(BinaryOp::Mul, ge, ge, LOWEST_OF_EACH_BYTE as i64);
        self.b.extract(ge, ge, 24, 4);
        self.b.or(apsr, apsr, Operand::Shifted(ge, Shift::Left, GE_SHIFT));
        let dst = self.destination('d');
        self.b.or(dst, apsr, Reg::OTHER_FLAGS);
        Some(())
    }

    /// Field `k` has a bit for each byte. In the low two a program could change only E, and data stays little-endian.
    pub fn msr(&mut self) -> Option<()> {
        let immediate = constant(a32_expand_imm(self.field('i')));
        let value = if self.has('n') { self.source('n') } else { self.in_register(immediate) };
        if self.field('k').bit(3) {
            self.set_nzcv(value);
            self.b.merge(WORD, Reg::OTHER_FLAGS, value.into(), 1 << Q_SHIFT);
        }
        if self.field('k').bit(2) {
            self.b.extract(GE, value, GE_SHIFT, 4);
            self.binary(BinaryOp::Mul, GE, GE, SPREAD as i64);
            self.b.and(GE, GE, LOWEST_OF_EACH_BYTE as i64);
            self.binary(BinaryOp::Mul, GE, GE, 0xff);
        }
        Some(())
    }

    fn set_nzcv(&mut self, word: Reg) {
        self.b.push(Op::SetFlags(Operand::Shifted(word, Shift::Right, NZCV_SHIFT)));
    }

    /// A coprocessor's word goes to register `t`, where 15 stands for the flags.
    pub fn receive(&mut self, word: Reg) -> Option<()> {
        match self.field('t') {
            PC => self.set_nzcv(word),
            number => self.b.set(Reg(number as u8), word),
        }
        Some(())
    }

    pub fn vmrs(&mut self) -> Option<()> {
        if self.field('t') == PC {
            self.b.push(Op::SetFlags(FLOAT_FLAGS.into()));
            return Some(());
        }
        let dst = self.destination('t');
        self.b.push(Op::CollectFloatFlags);
        self.b.or(dst, Reg::FLOAT_STATUS, Reg::FLOAT_CONTROL);
        self.b.or(dst, dst, Operand::Shifted(FLOAT_FLAGS, Shift::Left, NZCV_SHIFT));
        Some(())
    }

    pub fn vmsr(&mut self) -> Option<()> {
        let value = self.source('t');
        self.b.extract(FLOAT_FLAGS, value, NZCV_SHIFT, 4);
        self.b.and(Reg::FLOAT_CONTROL, value, FLOAT_CONTROL as i64);
        self.b.and(Reg::FLOAT_STATUS, value, FLOAT_STATUS as i64);
        self.b.push(Op::ForgetFloatFlags);
        self.b.float_controls_changed();
        Some(())
    }
}
