//! Lends the pinned registers to other guest registers during long straight code, such as an unrolled hash.
//!
//! The register that is read again last gives way. All are back in their usual places before any branch, and cold
//! paths that leave the block put them back too.

use super::{Emitter, PINNED, asm::Gpr};
use crate::ir::{Op, Reg, Size::B64};

/// Putting registers back takes up to twenty moves, so a stretch must use those in memory this often.
const WORTHWHILE_USES: u32 = 48;

/// Of one operation, with a bit for each guest register.
#[derive(Clone, Copy)]
struct Uses {
    reads: u64,
    writes: u64,
    may_leave: bool,
}

pub(super) struct Allocation {
    /// Of the rest of the stretch, last operation first.
    ahead: Vec<Uses>,
    /// The guest register in each pinned one.
    residents: [u8; PINNED.len()],
    /// Residents whose word in the context is out of date.
    dirty: u64,
}

/// A resident that could give way.
struct Victim {
    reg: u8,
    /// How many operations pass before it is read.
    idle: usize,
    /// Its value is replaced before anything can see it.
    is_dead: bool,
}

fn mask_of(registers: &[u8]) -> u64 {
    registers.iter().fold(0, |mask, reg| mask | 1 << reg)
}

impl Allocation {
    fn choose_victim(&self, now: Uses) -> Victim {
        let (mut candidates, mut is_visible) = (mask_of(&self.residents) & !(now.reads | now.writes), now.may_leave);
        let first = |mask: u64| mask.trailing_zeros() as u8;
        for (idle, uses) in self.ahead.iter().rev().enumerate() {
            is_visible |= uses.may_leave;
            let unread = candidates & !uses.reads;
            if unread == 0 {
                return Victim { reg: first(candidates), idle, is_dead: false };
            } else if unread & uses.writes != 0 {
                return Victim { reg: first(unread & uses.writes), idle: usize::MAX, is_dead: !is_visible };
            }
            candidates = unread;
        }
        let clean = Some(candidates & !self.dirty).filter(|&clean| clean != 0);
        Victim { reg: first(clean.unwrap_or(candidates)), idle: usize::MAX, is_dead: false }
    }

    /// How often the register's value is read within so many operations.
    fn reads_ahead(&self, reg: u8, operations: usize) -> u32 {
        let mut count = 0;
        for uses in self.ahead.iter().rev().take(operations) {
            count += (uses.reads >> reg & 1) as u32;
            if uses.writes >> reg & 1 != 0 {
                break;
            }
        }
        count
    }
}

impl Emitter {
    /// The registers that are pinned between blocks.
    fn owners(&self) -> [u8; PINNED.len()] {
        self.guest.busiest.map(|reg| reg.0)
    }

    /// `ops` start with a stretch of straight code.
    pub(super) fn consider_lending(&mut self, ops: &[Op]) {
        let stretch = &ops[..ops.iter().position(|op| op.is_branch() || op.always_leaves()).unwrap_or(0)];
        if stretch.len() < WORTHWHILE_USES as usize || stretch.iter().any(|op| matches!(op, Op::SkipIf(_))) {
            return;
        }
        let usual = mask_of(&self.owners());
        let lendable = usual | u64::from(u32::MAX);
        let uses = |op: &Op| {
            let writes = op.destination().map_or(0, Reg::bit);
            Uses { reads: op.sources() & lendable, writes: writes & lendable, may_leave: op.may_leave() }
        };
        let ahead: Vec<_> = stretch.iter().rev().map(uses).collect();
        let in_memory = |uses: &Uses| (uses.reads & !usual).count_ones() + (uses.writes & !usual).count_ones();
        if ahead.iter().map(in_memory).sum::<u32>() >= WORTHWHILE_USES {
            self.block.allocation = Some(Allocation { ahead, residents: self.owners(), dirty: usual });
        }
    }

    /// Comes before each operation. Leaves the flags and the scratch registers alone.
    pub(super) fn allocate(&mut self) {
        let Some(allocation) = &mut self.block.allocation else { return };
        let Some(now) = allocation.ahead.pop() else {
            self.return_registers();
            self.block.allocation = None;
            self.places = self.usual_places;
            return;
        };
        let mut wanted = (now.reads | now.writes) & !mask_of(&allocation.residents);
        while wanted != 0 {
            self.admit(wanted.trailing_zeros() as u8, now);
            wanted &= wanted - 1;
        }
        if let Some(allocation) = &mut self.block.allocation {
            allocation.dirty |= now.writes;
        }
    }

    /// Gives the register a host one, if that saves moves.
    fn admit(&mut self, reg: u8, now: Uses) {
        let Some(allocation) = &mut self.block.allocation else { return };
        let victim = allocation.choose_victim(now);
        let must_store = allocation.dirty >> victim.reg & 1 != 0 && !victim.is_dead;
        let saved = allocation.reads_ahead(reg, victim.idle) + (now.writes >> reg & 1) as u32;
        let Some(slot) = allocation.residents.iter().position(|&resident| resident == victim.reg) else { return };
        if saved <= u32::from(must_store) {
            return;
        }
        allocation.residents[slot] = reg;
        allocation.dirty &= !(1 << reg);
        let (host, leaving, coming) = (PINNED[slot], self.home(Reg(victim.reg)), self.home(Reg(reg)));
        if must_store {
            self.asm.store(B64, leaving, host);
        }
        if now.reads >> reg & 1 != 0 {
            self.asm.mov(B64, host, coming);
        }
        (self.places[usize::from(victim.reg)], self.places[usize::from(reg)]) = (leaving.into(), host.into());
    }

    /// Writes the moves that put registers in their usual places, without taking that for done.
    pub(super) fn return_registers(&mut self) {
        let Some(&Allocation { residents, dirty, .. }) = self.block.allocation.as_ref() else { return };
        let slots = PINNED.into_iter().zip(residents).zip(self.owners());
        let lent: Vec<((Gpr, u8), u8)> = slots.filter(|&((_, resident), owner)| resident != owner).collect();
        for &((host, resident), _) in lent.iter().filter(|((_, resident), _)| dirty >> resident & 1 != 0) {
            self.asm.store(B64, self.home(Reg(resident)), host);
        }
        for ((host, _), owner) in lent {
            self.asm.mov(B64, host, self.home(Reg(owner)));
        }
    }
}
