//! Unicorn's exclusive monitor, which has no register.

use trapbox_machine::{EngineError, Registers, Reservation};

use super::differs;
use crate::{
    instruction::Effects,
    sys::{Context, Unicorn},
};

/// An address and the values after it, 64 bits each, in a saved context.
pub struct Monitor {
    context: Context,
    offset: usize,
    /// Of the last load-exclusive, which Unicorn doesn't keep.
    pub size: u64,
}

impl Monitor {
    const OPEN: u64 = u64::MAX;

    pub fn new(unicorn: &Unicorn, context_size: usize, offset: usize) -> Result<Self, EngineError> {
        Ok(Self { context: Context::new(unicorn, context_size)?, offset, size: 0 })
    }

    fn word(&mut self, index: usize) -> &mut [u8; 8] {
        self.context.field(self.offset + 8 * index)
    }

    pub fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>) {
        if !differs(registers, held, |registers| registers.reservation) {
            return;
        }
        let Reservation { address, size, value } = registers.reservation;
        self.size = size;
        self.context.save(unicorn);
        *self.word(0) = if size == 0 { Self::OPEN } else { address }.to_ne_bytes();
        *self.word(1) = value[0].to_ne_bytes();
        if size == 16 {
            *self.word(2) = value[1].to_ne_bytes();
        }
        self.context.restore(unicorn);
    }

    pub fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if !effects.contains(Effects::RESERVATION) {
            return;
        }
        self.context.save(unicorn);
        let size = self.size;
        let [address, low, high] = [0, 1, 2].map(|index| u64::from_ne_bytes(*self.word(index)));
        registers.reservation = match address {
            Self::OPEN => Reservation::default(),
            _ => Reservation { address, size, value: [low, if size == 16 { high } else { 0 }] },
        };
    }
}
