//! Alignment checks in whole blocks. Unicorn makes none but for atomics.
//!
//! A code hook before each instruction that has a rule would be slow, and can't be had inside an IT block. So each
//! rule is checked as early as the low bits of its registers are settled, which is mostly at the block's entry. A
//! check that fails proves nothing, since the instruction may not be reached or its condition may fail. It only hands
//! over to the stepper.

use trapbox_isa::{AlignmentRule, alignment_rules};
use trapbox_machine::Arch;

use super::State;
use crate::{
    arch,
    instruction::{Effects, Instruction},
    run::Run,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Check {
    /// Of the instruction before which it is made.
    address: u64,
    rule: AlignmentRule,
}

/// Adds the checks for `next`, which is to follow the `planned` instructions. Returns false where one has no place.
pub fn plan(arch: Arch, planned: &mut [Instruction], next: &mut Instruction, checks: &mut Vec<Check>) -> bool {
    for rule in alignment_rules(arch, next.mode, next.bytes(), next.address) {
        let registers = rule.base.into_iter().chain(rule.index.map(|(index, _)| index));
        let registers = registers.fold(Effects::empty(), |all, number| all | Effects::gpr(number.into()));
        let unsettles = |earlier: &Instruction| arch::unsettled(arch, earlier, rule.multiple_of).intersects(registers);
        let settled = planned.iter().rposition(unsettles).map_or(0, |index| index + 1);
        // The block hook serves the first instruction, even in an IT block.
        let start = planned.first().unwrap_or(next).address;
        let mut places = planned[settled..].iter_mut().chain([&mut *next]);
        let Some(place) = places.find(|place| place.it_state == 0 || place.address == start) else { return false };
        place.effects |= Effects::CHECK;
        // Only the low bits count, so that neighbouring accesses share a check.
        let offset = rule.offset.rem_euclid(rule.multiple_of.into());
        let check = Check { address: place.address, rule: AlignmentRule { offset, ..rule } };
        if !checks.contains(&check) {
            checks.push(check);
        }
    }
    true
}

impl State {
    /// Makes the block's checks that come before the instruction at `pc`.
    #[inline]
    pub fn is_aligned(&self, run: &Run<'_>, block: u32, pc: u64) -> bool {
        let gpr = |number: u8| self.processor.gpr(number.into());
        let mut due = self.blocks.checks(block).iter().filter(|check| check.address == pc);
        due.all(|Check { rule, .. }| rule.allows(rule.address(gpr, &run.registers.thread_pointer)))
    }
}
