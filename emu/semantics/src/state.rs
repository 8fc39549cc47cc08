//! A thread's registers, in the form that operations work on.

use std::ops::{Index, IndexMut};

use trapbox_machine::X87;

use crate::ir::{Reg, Source, Vreg};

/// The guest's registers, and temporaries. A [`crate::FrontEnd`] converts it from and to `Registers`.
///
/// All zeros is a valid value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct State {
    pub words: [u64; Reg::COUNT],
    pub vectors: [u128; Vreg::COUNT],
    pub x87: X87,
}

impl Default for State {
    fn default() -> Self {
        Self { words: [0; _], vectors: [0; _], x87: X87::default() }
    }
}

impl State {
    pub fn source(&self, source: Source) -> u128 {
        match source {
            Source::Reg(reg) => self[reg],
            Source::Constant(bytes) => u128::from_le_bytes(bytes),
        }
    }
}

macro_rules! index_by {
    ($register:ty, $field:ident, $value:ty) => {
        impl Index<$register> for State {
            type Output = $value;

            #[inline]
            fn index(&self, reg: $register) -> &$value {
                &self.$field[usize::from(reg.0)]
            }
        }

        impl IndexMut<$register> for State {
            #[inline]
            fn index_mut(&mut self, reg: $register) -> &mut $value {
                &mut self.$field[usize::from(reg.0)]
            }
        }
    };
}
index_by!(Reg, words, u64);
index_by!(Vreg, vectors, u128);

/// The part of a thread's state that decides how bytes are read as instructions. On arm bit 0 is the Thumb bit and
/// the high byte is ITSTATE. It is zero on the other guests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ExecutionState(pub u16);

/// Where a thread is. With the bytes there, this decides which operations come next, so it is the key of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    pub pc: u64,
    pub state: ExecutionState,
}

impl From<u64> for Position {
    fn from(pc: u64) -> Self {
        Self { pc, state: ExecutionState::default() }
    }
}
