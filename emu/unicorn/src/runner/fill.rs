//! The answer to a miss in Unicorn's TLB.

use trapbox_machine::{Access, Arch};
use unicorn_engine::TlbEntry;

use super::{Cause, State, tlb};
use crate::{arch::arm, run::Run};

impl State {
    /// A refusal leaves the instruction at once, in an exact state, which no other kind of hook can do.
    pub fn fill(&mut self, run: &mut Run<'_>, tagged: u64, access: Access) -> Option<TlbEntry> {
        if access == Access::Fetch {
            // The translator may be at work, and holds pointers into the TLB: no flush now.
            let entry = self.tlb.refill(tagged, access).or_else(|| self.tlb.translate(run, tagged, access))?;
            self.tlb.insert(tagged, entry);
            return Some(entry);
        }
        // Unicorn may ask again, as `dc zva` does, or go on after it was told to stop. The stepper must take over.
        let entry = if matches!(self.cause, Cause::Inside) { None } else { self.fill_data(run, tagged, access) };
        if entry.is_none() {
            self.cause = Cause::Inside;
        }
        if run.arch == Arch::Arm {
            arm::clear_leaked_it_state(&self.processor.unicorn);
        }
        entry
    }

    fn fill_data(&mut self, run: &mut Run<'_>, tagged: u64, access: Access) -> Option<TlbEntry> {
        let page = run.arch.untagged(tagged);
        if page != tagged {
            self.tlb.note_tag();
        }
        let entry = match self.tlb.refill(page, access) {
            Some(entry) => {
                self.flush_if_due();
                entry
            }
            None => {
                let entry = self.tlb.translate(run, page, access)?;
                self.tlb.will_replace(page);
                if self.follow_changes(run) {
                    return None;
                }
                self.tlb.insert(page, entry);
                entry
            }
        };
        // A tagged address can't be fetched from.
        Some(if page == tagged { entry } else { tlb::without_fetch(entry) })
    }
}
