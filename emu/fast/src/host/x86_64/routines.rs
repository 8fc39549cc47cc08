//! Calls to Rust: for helpers, and for operations that have no short code here.

use std::mem::offset_of;

use super::{
    Emitter,
    asm::{Mem, RAX, RCX},
};
use crate::{
    context::Context,
    host::Routine,
    ir::{Call, Helper, Reg, Size::B64, Width},
};

impl Emitter {
    pub(super) fn argument(&self, index: usize) -> Mem {
        self.in_context(offset_of!(Context, arguments) + index * size_of::<u64>())
    }

    pub(super) fn call_routine(&mut self, routine: Routine) {
        self.asm.mov_immediate(RCX, self.tables.routines.len() as i64);
        self.tables.routines.push(routine);
        self.asm.call(self.thunks.routine);
    }

    pub(super) fn call_helper(&mut self, call: Call<Helper>) {
        for (index, input) in call.inputs.into_iter().enumerate().filter(|(_, input)| *input != Reg::ZERO) {
            let value = self.in_register(B64, input, RAX);
            self.asm.store(B64, self.argument(index), value);
        }
        self.call_routine(Routine::Helper(call));
        self.block.vectors = Default::default();
        if call.dst != Reg::DISCARD {
            let target = self.target(call.dst);
            self.asm.mov(B64, target, self.argument(0));
            self.finish(Width::Full, call.dst, target);
        }
    }
}
