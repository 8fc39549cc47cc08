//! The code that all blocks share: entering, leaving and calling back.
//!
//! Blocks run with the stack aligned for a call. They pass a site's or a routine's number in `ecx`.

use std::mem::offset_of;

use super::{
    BUDGET, Emitter, PINNED,
    asm::{Alu, Cc, Gpr, Mem, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP},
    opcodes::{MOVAPS, MOVAPS_STORE},
    vector::{FIRST_RECENT, VECTOR_REGISTERS},
};
use crate::{
    context::Context,
    host::{Callbacks, Exit},
    ir::{Reg, Size::*},
};

const CALLEE_SAVED: [Gpr; 6] = [RBX, RBP, Gpr(12), Gpr(13), Gpr(14), Gpr(15)];
/// An odd number, which aligns the stack again after a return address.
const KEPT_ACROSS_CALLS: [Gpr; 9] = [RAX, RCX, RDX, RSI, RDI, Gpr(8), Gpr(9), Gpr(10), Gpr(11)];

/// Their places in the code buffer.
#[derive(Default)]
pub struct Thunks {
    pub exit: u32,
    /// These two take a code pointer of the guest's in `rax`.
    pub unknown_target: u32,
    pub observe: u32,
    /// Takes a guest's address in `rdx`. It gives the host's there, or sets the zero flag.
    pub locate: u32,
    pub routine: u32,
    pub restore_flags: u32,
}

impl Emitter {
    /// The code for the very start of the buffer. It begins with the [`crate::host::Entry`].
    pub fn thunks(&mut self, callbacks: &Callbacks) -> &[u8] {
        self.asm.restart(0);
        self.entry_thunk();
        self.thunks.unknown_target = self.asm.here();
        self.asm.mov_immediate(RCX, Exit::UNKNOWN_TARGET.into());
        self.thunks.exit = self.asm.here();
        self.exit_thunk();
        self.thunks.locate = self.locate_thunk(callbacks.locate as usize);
        self.thunks.observe = self.observe_thunk(callbacks.observe as usize);
        self.thunks.routine = self.routine_thunk(callbacks.routine as usize);
        self.thunks.restore_flags = self.restore_flags_thunk();
        &self.asm.code
    }

    fn entry_thunk(&mut self) {
        CALLEE_SAVED.into_iter().chain([RAX]).for_each(|reg| self.asm.push(reg));
        self.asm.lea(B64, RBP, Mem::at(RDI, self.bias));
        self.asm.mov(B64, RAX, RSI);
        self.asm.ldmxcsr(self.saved_mxcsr());
        self.asm.mov(B64, BUDGET, self.in_context(offset_of!(Context, budget)));
        for (&reg, host) in self.guest.busiest.iter().zip(PINNED) {
            self.asm.mov(B64, host, self.home(reg));
        }
        self.asm.jump_to(RAX);
    }

    fn exit_thunk(&mut self) {
        for (&reg, host) in self.guest.busiest.iter().zip(PINNED) {
            self.asm.store(B64, self.home(reg), host);
        }
        self.asm.store(B64, self.in_context(offset_of!(Context, budget)), BUDGET);
        self.asm.stmxcsr(self.saved_mxcsr());
        self.asm.mov(B32, RDX, RCX);
        [RCX].into_iter().chain(CALLEE_SAVED.into_iter().rev()).for_each(|reg| self.asm.pop(reg));
        self.asm.ret();
    }

    fn save_registers(&mut self) {
        KEPT_ACROSS_CALLS.into_iter().for_each(|reg| self.asm.push(reg));
    }

    /// Leaves the flags alone.
    fn restore_registers(&mut self) {
        KEPT_ACROSS_CALLS.into_iter().rev().for_each(|reg| self.asm.pop(reg));
    }

    /// Temporaries go to their places in the state, where routines work on them.
    fn move_vectors(&mut self, saving: bool) {
        for number in FIRST_RECENT..VECTOR_REGISTERS {
            let (xmm, place) = self.parking(number);
            self.asm.sse(if saving { MOVAPS_STORE } else { MOVAPS }, xmm, place);
        }
    }

    /// Passes the runtime, `ecx` and `rdx`, and then `fourth`.
    fn call_back(&mut self, function: usize, fourth: Option<Reg>) {
        if let Some(reg) = fourth {
            self.asm.mov(B64, RAX, self.place(reg));
        }
        self.asm.mov(B32, RSI, RCX);
        self.asm.mov(B64, RCX, RAX);
        self.asm.mov(B64, RDI, self.in_context(offset_of!(Context, runtime)));
        self.asm.mov_immediate(RAX, function as i64);
        self.asm.call_to(RAX);
    }

    fn locate_thunk(&mut self, function: usize) -> u32 {
        let start = self.asm.here();
        self.save_registers();
        self.move_vectors(true);
        self.asm.stmxcsr(self.saved_mxcsr());
        self.call_back(function, None);
        self.asm.ldmxcsr(self.saved_mxcsr());
        self.move_vectors(false);
        let pushed_after_rdx = KEPT_ACROSS_CALLS.iter().rev().take_while(|&&reg| reg != RDX).count();
        self.asm.store(B64, Mem::at(RSP, pushed_after_rdx as i32 * 8), RAX);
        self.asm.test(B64, RAX, RAX);
        self.restore_registers();
        self.asm.ret();
        start
    }

    /// No vector is in a host register here, since the block is ending.
    fn observe_thunk(&mut self, function: usize) -> u32 {
        let start = self.asm.here();
        self.save_registers();
        self.asm.mov(B64, RDX, RAX);
        // The observer may compute with floats, and the guest mustn't see its exceptions.
        self.asm.alu_immediate(Alu::Cmp, B8, self.mxcsr_changed(), 0);
        let is_saved = self.asm.skip(Some(Cc::E));
        self.asm.stmxcsr(self.saved_mxcsr());
        self.asm.store_immediate(B8, self.mxcsr_changed(), 0);
        self.asm.land(is_saved);
        self.call_back(function, Some(self.guest.stack_pointer));
        self.asm.ldmxcsr(self.saved_mxcsr());
        self.asm.test(B8, RAX, RAX);
        self.restore_registers();
        let stops = self.asm.skip(Some(Cc::NE));
        self.asm.ret();
        self.asm.land(stops);
        self.asm.pop(RCX);
        self.asm.mov_immediate(RCX, Exit::OBSERVER.into());
        self.asm.jump(None, self.thunks.exit);
        start
    }

    /// MXCSR needs no saving, since `trapbox_semantics` uses no floats.
    fn routine_thunk(&mut self, function: usize) -> u32 {
        let start = self.asm.here();
        self.save_registers();
        self.move_vectors(true);
        self.call_back(function, None);
        self.move_vectors(false);
        self.restore_registers();
        self.asm.ret();
        start
    }
}
