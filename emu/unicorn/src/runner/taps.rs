//! Taps: calls before single instructions of a block, to check their alignment and to save x86's flags.

use trapbox_machine::Arch;

use super::{Cause, State};
use crate::run::Run;

impl State {
    /// A code hook in the current block. Returns whether the instruction at `pc` may run.
    pub fn tap(&mut self, run: &mut Run<'_>, pc: u64) -> bool {
        self.save_flags(run, self.current, pc);
        self.is_aligned(run, self.current, pc)
    }

    /// On x86, Unicorn computes the flags after a code hook and ahead of some accesses. If an access then fails, it
    /// takes the result for their lazy form.
    pub fn save_flags(&mut self, run: &Run<'_>, block: u32, pc: u64) {
        if run.arch == Arch::X86_64 {
            self.saved_flags = Some(((block, pc), self.processor.flags()));
        }
    }

    /// From a code hook. In A32 code that was translated just after an IT block, Unicorn ignores the request to stop.
    /// With an empty TLB it then gets no further than its next access.
    pub fn stop_inside(&mut self) {
        self.stop(Cause::Inside);
        self.processor.unicorn.flush_tlb();
    }
}
