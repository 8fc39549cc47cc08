//! Functions in safe Rust, for what is too rare or too involved for operations. Their types say what they can touch.

use std::{fmt, ops::Index, ops::IndexMut};

use trapbox_isa::{Cpu, Trap};
use trapbox_machine::{MemoryFault, X87};

use super::{Reg, Vreg};
use crate::State;

/// `dst = function(inputs, argument)`
#[derive(Clone, Copy, Debug)]
pub struct Call<F> {
    pub function: F,
    pub dst: Reg,
    pub inputs: [Reg; 3],
    /// Known at translation, such as the instruction's word.
    pub argument: u32,
}

/// It can't trap, and reaches neither memory nor the flags nor the integer registers. Translated code calls it in line.
#[derive(Clone, Copy)]
pub struct Helper {
    pub name: &'static str,
    pub run: fn(&mut Units<'_>, [u64; 3], u32) -> u64,
}

/// It reaches all of the state and memory, and may trap. Only the interpreter runs it, so it suits rare instructions
/// and long ones. If it traps it must leave the state as it was, but for progress that the architecture defines.
#[derive(Clone, Copy)]
pub struct Procedure {
    pub name: &'static str,
    pub run: fn(&mut Machine<'_>, [u64; 3], u32) -> Result<u64, Trap>,
}

impl fmt::Debug for Helper {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

impl fmt::Debug for Procedure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

/// The floating-point and vector units, as a [`Helper`] sees them.
pub struct Units<'a> {
    pub vectors: &'a mut [u128; Vreg::COUNT],
    pub x87: &'a mut X87,
    /// [`Reg::FLOAT_CONTROL`].
    pub control: u64,
    /// Bits to add to [`Reg::FLOAT_STATUS`].
    pub raised: u64,
}

impl Index<Vreg> for Units<'_> {
    type Output = u128;

    fn index(&self, reg: Vreg) -> &u128 {
        &self.vectors[usize::from(reg.0)]
    }
}

impl IndexMut<Vreg> for Units<'_> {
    fn index_mut(&mut self, reg: Vreg) -> &mut u128 {
        &mut self.vectors[usize::from(reg.0)]
    }
}

impl Helper {
    pub fn call(self, state: &mut State, inputs: [u64; 3], argument: u32) -> u64 {
        let control = state[Reg::FLOAT_CONTROL];
        let mut units = Units { vectors: &mut state.vectors, x87: &mut state.x87, control, raised: 0 };
        let result = (self.run)(&mut units, inputs, argument);
        let raised = units.raised;
        state[Reg::FLOAT_STATUS] |= raised;
        result
    }
}

/// The guest's memory, with watches in place.
pub trait Bus {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault>;
    /// On a fault nothing is written.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault>;
}

/// All that a [`Procedure`] can reach.
pub struct Machine<'a> {
    pub cpu: &'a Cpu,
    pub state: &'a mut State,
    pub bus: &'a mut dyn Bus,
}
