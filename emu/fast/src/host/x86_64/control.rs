//! Counting instructions, and leaving blocks.
//!
//! A block starts only if the budget covers all of it. Each stretch up to a conditional branch is then charged
//! when it begins, so that a taken branch needs no correction.

use std::mem::offset_of;

use trapbox_machine::{BranchKind, memory::PAGE_SIZE};

use super::{
    BUDGET, Emitter,
    asm::{Alu, Cc, Mem, RAX, RCX, Rotate},
};
use crate::{
    Position,
    context::{Context, JUMP_ENTRIES, JumpEntry},
    decode::Variant,
    host::{Link, SiteKind},
    ir::{Op, Size::*, Target, Test},
};

/// From the end of a far link's jump back to the end of the displacement that names the page.
const PAGE_CHECK_DISTANCE: u32 = 7;

/// The words to write, each with the place where it ends, so that `link` goes to code of the cached `page`.
pub fn patch_link(emitter: &Emitter, link: Link, target: u32, page: u16) -> impl Iterator<Item = (u32, u32)> + use<> {
    let live = (offset_of!(Context, live) + usize::from(page)) as u32 - emitter.bias as u32;
    let check = link.far.then_some((link.end - PAGE_CHECK_DISTANCE, live));
    check.into_iter().chain([(link.end, target.wrapping_sub(link.end))])
}

fn count_instructions<'a>(ops: impl Iterator<Item = &'a Op>) -> u8 {
    ops.filter(|op| matches!(op, Op::Instruction { .. })).count() as u8
}

fn first_stretch(ops: &[Op]) -> u8 {
    count_instructions(ops.iter().take_while(|op| !matches!(op, Op::JumpIf(..))))
}

impl Emitter {
    pub(super) fn enter_block(&mut self, ops: &[Op], second_page: Option<u16>) {
        if let Some(page) = second_page {
            self.check_page(page);
            self.exit(Some(Cc::E), self.block.start, 0, SiteKind::Resume);
        }
        let (all, first) = (count_instructions(ops.iter()), first_stretch(ops));
        let charged_at_once = if first == all { all } else { 0 };
        self.asm.alu_immediate(if first == all { Alu::Sub } else { Alu::Cmp }, B64, BUDGET, all.into());
        self.exit(Some(Cc::L), self.block.start, charged_at_once, SiteKind::Short);
        self.block.charged = charged_at_once;
    }

    pub(super) fn start_instruction(&mut self, at: Position, length: u8, is_first: bool, rest: &[Op]) {
        self.block.at = at;
        self.block.length = length;
        self.block.located = 0;
        self.block.charged -= u8::from(!is_first);
        if self.block.charged == 0 {
            self.block.charged = 1 + first_stretch(rest);
            self.add_to_budget(-i32::from(self.block.charged));
        }
    }

    fn add_to_budget(&mut self, count: i32) {
        self.asm.lea(B64, BUDGET, Mem::at(BUDGET, count));
    }

    fn check_page(&mut self, page: u16) {
        self.asm.alu_immediate(Alu::Cmp, B8, self.in_context(offset_of!(Context, live) + usize::from(page)), 0);
    }

    /// Runs what `emit` writes, which never comes back, if the flags meet `condition`.
    fn leave(&mut self, condition: Option<Cc>, emit: impl FnOnce(&mut Self)) {
        if condition.is_some() {
            self.asm.jump(condition, self.next_cold());
            self.cold(emit);
        } else {
            emit(self);
        }
    }

    fn exit(&mut self, condition: Option<Cc>, at: Position, refund: u8, kind: SiteKind) {
        let site = self.site(at, refund, kind);
        if !self.in_cold {
            self.asm.jump(condition, self.next_cold());
        }
        self.cold(|this| {
            this.asm.mov_immediate(RCX, site);
            this.asm.jump(None, this.thunks.exit);
        });
    }

    /// Only the hot part may give a condition.
    fn link(&mut self, condition: Option<Cc>, to: Position, variant: Variant) {
        if to.pc / PAGE_SIZE == self.block.start.pc / PAGE_SIZE {
            // The jump that is patched is the one to the exit.
            let end = self.asm.here() + if condition.is_some() { 6 } else { 5 };
            if self.in_cold {
                self.asm.jump(None, end);
            }
            return self.exit(condition, to, 0, SiteKind::Link(Link { end, variant, far: false }));
        }
        self.leave(condition, |this| {
            // No page has the number zero, so this isn't taken until it is patched.
            this.check_page(0);
            this.asm.jump(Some(Cc::NE), this.thunks.exit);
            this.exit(None, to, 0, SiteKind::Link(Link { end: this.asm.here(), variant, far: true }));
        });
    }

    /// Starts the current instruction again.
    pub(super) fn restart_as(&mut self, variant: Variant) {
        self.return_registers();
        self.add_to_budget(self.block.charged.into());
        self.link(None, self.block.at, variant);
    }

    pub(super) fn guard(&mut self, test: Test) {
        let condition = self.test(test);
        self.leave(Some(condition), |this| this.restart_as(Variant::AnyFloatControls));
    }

    /// Leaves the current instruction to the interpreter: always, or if the test holds.
    pub(super) fn interpret_if(&mut self, test: Option<Test>) {
        let condition = test.map(|test| self.test(test));
        self.interpret_on(condition);
    }

    fn interpret_on(&mut self, condition: Option<Cc>) {
        if self.block.allocation.is_none() {
            return self.exit(condition, self.block.at, self.block.charged, SiteKind::Interpret);
        }
        self.leave(condition, |this| {
            this.return_registers();
            this.exit(None, this.block.at, this.block.charged, SiteKind::Interpret);
        });
    }

    pub(super) fn synchronize_context(&mut self) {
        self.asm.alu_immediate(Alu::Cmp, B8, self.in_context(offset_of!(Context, awaits_context_synchronization)), 0);
        self.interpret_on(Some(Cc::NE));
    }

    pub(super) fn syscall(&mut self, next: Position) {
        self.exit(None, next, 0, SiteKind::Syscall);
    }

    pub(super) fn skip_if(&mut self, test: Test) {
        let condition = self.test(test);
        let skip = self.asm.skip_far(Some(condition));
        self.block.skips.push((skip, self.flags_here()));
    }

    pub(super) fn join(&mut self) {
        while let Some((skip, flags)) = self.block.skips.pop() {
            self.asm.land(skip);
            self.join_flags(flags);
        }
        self.block.vectors = Default::default();
        self.block.group = None;
        self.block.located = 0;
    }

    /// Tells the observer of a branch to `rax`, which it keeps.
    fn observe(&mut self, kind: BranchKind) {
        let site = self.site(self.block.at, 0, SiteKind::Branch { kind, length: self.block.length });
        self.asm.mov_immediate(RCX, site);
        self.asm.call(self.thunks.observe);
    }

    pub(super) fn jump_if(&mut self, test: Test, target: Position) {
        let condition = Some(self.test(test));
        if self.block.observed {
            self.leave(condition, |this| this.jump(Target::Fixed(target), Some(BranchKind::Jump)));
        } else {
            self.link(condition, target, Variant::Normal);
        }
    }

    pub(super) fn jump(&mut self, target: Target, kind: Option<BranchKind>) {
        let observed = kind.filter(|_| self.block.observed);
        match target {
            Target::Fixed(to) => {
                if let Some(kind) = observed {
                    let pointer = self.guest.pointer(to).expect("a branch leads where a pointer can");
                    self.asm.mov_immediate(RAX, pointer as i64);
                    self.observe(kind);
                }
                self.link(None, to, Variant::Normal);
            }
            Target::Register { reg, mask } => {
                self.fetch(B64, RAX, reg);
                if mask != -1 {
                    self.asm.alu_immediate(Alu::And, B64, RAX, mask.into());
                }
                if let Some(kind) = observed {
                    self.observe(kind);
                }
                self.jump_to_rax();
            }
        }
    }

    fn jump_to_rax(&mut self) {
        // The index is as `FrontEnd::hash` has it, left multiplied by the instructions' alignment.
        let alignment = self.guest.alignment_bits;
        let shift = (size_of::<JumpEntry>().ilog2() - alignment) as u8;
        let scale = shift.min(3);
        let entry = self.in_context(offset_of!(Context, jumps)).indexed(RCX, scale);
        self.asm.mov(B32, RCX, RAX);
        self.asm.alu_immediate(Alu::And, B32, RCX, (JUMP_ENTRIES as i32 - 1) << alignment);
        self.asm.shift(Rotate::Shl, B32, RCX, shift - scale);
        self.asm.alu(Alu::Cmp, B64, RAX, entry.plus(offset_of!(JumpEntry, pointer) as i32));
        self.asm.jump(Some(Cc::NE), self.thunks.unknown_target);
        self.asm.jump_to(entry.plus(offset_of!(JumpEntry, code) as i32));
    }
}
