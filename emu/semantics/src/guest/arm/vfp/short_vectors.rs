//! VFP's short vectors: where FPSCR.Len isn't zero, an instruction works on several registers.

use trapbox_machine::Mode;

use super::super::{
    FRONT_END, Translator,
    lanes::{Lane, RegisterField, VD, VM, VN},
    status::{VECTOR_LENGTH, VECTOR_STRIDE},
    translate_legal,
};
use crate::{
    Position, State,
    guest::Bits,
    ir::{Helper, Op, Reg, Size, Source, Test, Units},
    soft,
};

/// A vector wraps around within a bank of so many bytes.
const BANK: u32 = 32;

/// The first bank holds scalars, and so does the one that starts at D16.
fn is_scalar(register: Lane) -> bool {
    register.start() % (4 * BANK) < BANK
}

fn advanced(register: Lane, steps: u32) -> Lane {
    let per_bank = BANK / u32::from(register.size.bytes());
    Lane { number: register.number / per_bank * per_bank + (register.number + steps) % per_bank, ..register }
}

impl Translator<'_> {
    /// For the instructions that can work on short vectors. `compute` gives the result for one element.
    pub(super) fn vectorizable(&mut self, compute: impl FnOnce(&mut Self) -> Source) -> Option<()> {
        let scalar = |this: &mut Self| {
            let result = compute(this);
            this.write_float(result)
        };
        let is_always_scalar = is_scalar(self.float_register(VD));
        if !is_always_scalar {
            self.b.guard_float_controls();
        }
        if is_always_scalar || self.b.assumes_usual_controls {
            return scalar(self);
        }
        let has_length = |any| Test::Bits { reg: Reg::FLOAT_CONTROL, mask: VECTOR_LENGTH, any };
        self.b.push(Op::SkipIf(has_length(true)));
        scalar(self);
        self.b.push(Op::Join);
        self.skip_unless_passed();
        let (helper, word) = (Helper { name: "short vector", run: short_vector }, self.word);
        self.b.unless(has_length(false), |b| b.call(helper, Reg::DISCARD, &[], word));
        Some(())
    }
}

/// Runs the scalar operations once for each element, of the instruction with that element's registers.
fn short_vector(units: &mut Units<'_>, _: [u64; 3], word: u32) -> u64 {
    let length = (units.control & VECTOR_LENGTH) >> VECTOR_LENGTH.trailing_zeros();
    let stride = if units.control & VECTOR_STRIDE == 0 { 1 } else { 2 };
    let size = if word.bit(8) { Size::B64 } else { Size::B32 };
    // With one operand the place of Vn has an opcode, and with a constant that of Vm has its low bits.
    let has_n = word.bits(23, 20) & 0b1011 != 0b1011;
    let has_m = (has_n || word.bit(6)) && !is_scalar(VM.read(word, size));
    let stepping: Vec<RegisterField> = [(VD, true), (VN, has_n), (VM, has_m)]
        .into_iter()
        .filter_map(|(field, steps)| steps.then_some(field))
        .collect();

    let mut state = State { vectors: *units.vectors, ..State::default() };
    state[Reg::FLOAT_CONTROL] = units.control;
    let mut b = FRONT_END.builder();
    for element in 0..=length as u32 {
        let step = |all, field: &RegisterField| field.replace(all, advanced(field.read(word, size), element * stride));
        let bytes = stepping.iter().fold(word, step).to_le_bytes();
        b.start_block(true);
        b.start_instruction(Position::default(), 4);
        translate_legal(&mut Translator::new(&mut b, Mode::Standard, &bytes));
        for op in &b.ops {
            match op {
                Op::Vector(vector) => soft::vector(&mut state, vector),
                Op::Float(float) => soft::float(&mut state, float, &FRONT_END.float),
                _ => {}
            }
        }
    }
    *units.vectors = state.vectors;
    units.raised |= state[Reg::FLOAT_STATUS];
    0
}
