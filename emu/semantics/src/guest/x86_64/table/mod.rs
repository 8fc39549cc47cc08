//! A row for each of iced's mnemonics, in three tables. Each returns `None` for what isn't its own.

mod general;
mod vector;
mod x87;

use trapbox_isa::Trap;

use super::{Instruction, vector::with_mmx};

/// What is legal and in no table needs segments, descriptor tables or the 32-bit system calls.
pub fn translate(x: &mut Instruction<'_>) {
    if x.has_mmx_operand() {
        with_mmx(x, |x| vector::translate(x).expect("every MMX instruction has a row"));
    } else if general::translate(x).or_else(|| vector::translate(x)).or_else(|| x87::translate(x)).is_none() {
        x.b.trap(Trap::NotEmulated(None));
    }
}
