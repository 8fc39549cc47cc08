//! Taps: calls before and after single instructions of a block, to repair their results.

use trapbox_machine::Arch;

use super::{Cause, State};
use crate::{
    instruction::{Effects, Instruction},
    run::Run,
};

impl State {
    /// A code hook in the current block. Returns whether the instruction at `pc` may run.
    pub fn tap(&mut self, run: &mut Run<'_>, pc: u64) -> bool {
        self.end_tap(run);
        self.save_flags(run, self.current, pc);
        if !self.is_aligned(run, self.current, pc) {
            return false;
        }
        if !self.blocks.ticket(self.current).effects.contains(Effects::TAP) {
            return true;
        }
        let instructions = self.blocks.instructions(self.current);
        let found = instructions.binary_search_by_key(&pc, |instruction| instruction.address);
        let tapped = found.ok().map(|index| instructions[index]).filter(|found| found.effects.contains(Effects::TAP));
        // The last tap may have unmasked an exception.
        !self.effects.intersects(self.attention & Effects::FLOAT) && tapped.is_none_or(|tapped| self.begin_tap(tapped))
    }

    /// On x86, Unicorn computes the flags after a code hook and ahead of some accesses. If an access then fails, it
    /// takes the result for their lazy form.
    pub fn save_flags(&mut self, run: &Run<'_>, block: u32, pc: u64) {
        if run.arch == Arch::X86_64 {
            self.saved_flags = Some(((block, pc), self.processor.flags()));
        }
    }

    pub fn begin_tap(&mut self, instruction: Instruction) -> bool {
        if self.processor.before(&instruction).is_err() {
            return false;
        }
        self.tapped = Some(instruction);
        // Should it be the block's last, the next block's hook ends the tap.
        self.attention |= Effects::BLOCK;
        true
    }

    pub fn end_tap(&mut self, run: &Run<'_>) {
        if let Some(instruction) = self.tapped.take() {
            // It can't fail: while floats may trap, the stepper runs them.
            let _ = self.processor.after(&instruction);
            self.choose_attention(run);
        }
    }

    /// From a code hook. In A32 code that was translated just after an IT block, Unicorn ignores the request to stop.
    /// With an empty TLB it then gets no further than its next access.
    pub fn stop_inside(&mut self) {
        self.stop(Cause::Inside);
        self.processor.unicorn.flush_tlb();
    }
}
