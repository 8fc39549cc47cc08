//! Tells which jumps are calls: `adr x30, 1f; br x9`, `mov lr, pc; bx r3`, `lla ra, 1f; jr t1`, `push $1f; jmp *%rax`.
//!
//! A jump is a call if it is made with a new return address in the link register, or on top of x86's stack. That need
//! not be the next instruction: HotSpot's interpreter takes it from a table, long before the jump.
//!
//! An engine doesn't report the link with a branch, and to stop it at every jump would be slow. So a jump is examined
//! when it first runs, and from then on only if it was a call or if its link left that open.

use std::collections::HashMap;

use trapbox_machine::{Branch, BranchKind};
use trapbox_unwind::Process;

use super::shadow::{Shadow, is_near};
use crate::{ground::symbols::Target, runner::Now};

/// An indirect jump is examined this often, and then whenever its count has doubled. Its link may be an old one by
/// chance, and a JIT may put other code in its place.
const EARLY_EXAMINATIONS: u32 = 32;
const RECENT_BITS: u32 = 13;
/// At this many sites all are forgotten.
const MOST_SITES: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Jump,
    Call,
    /// It goes where its link points.
    Return,
}

#[derive(Clone, Copy, Default)]
struct Site {
    address: u64,
    /// How often it was taken.
    count: u32,
    role: Role,
}

/// What is known of a process's jumps.
#[derive(Clone)]
pub(super) struct JumpSites {
    /// A direct-mapped cache in front of `others`.
    recent: Box<[Site]>,
    others: HashMap<u64, Site>,
}

impl Default for JumpSites {
    fn default() -> Self {
        Self { recent: vec![Site::default(); 1 << RECENT_BITS].into(), others: HashMap::new() }
    }
}

impl JumpSites {
    /// Whether the jump has to be [examined](Self::examine).
    #[inline]
    pub fn may_be_call(&mut self, branch: &Branch, shadow: &mut Shadow) -> bool {
        let site = self.site(branch.from);
        site.count = site.count.saturating_add(1);
        if branch.kind == BranchKind::Jump {
            return site.count == 1 || site.role == Role::Call;
        }
        if site.role == Role::Return {
            shadow.old_links[1] = branch.to;
        }
        site.role == Role::Call || site.count <= EARLY_EXAMINATIONS || site.count.is_power_of_two()
    }

    /// The return address, if the jump that the thread has just made was a call.
    pub fn examine(&mut self, now: &Now<'_>, branch: &Branch, shadow: &mut Shadow) -> Option<u64> {
        let (site, target) = (self.site(branch.from), now.target());
        let link = target.link(now.registers).unwrap_or(0);
        let (address, cfa) = (now.arch.code_address(link), branch.sp.wrapping_add(now.arch.pushed_by_call()));
        let running = shadow.running().copied();
        if running.is_some_and(|call| (call.address, call.sp) == (address, cfa)) {
            // A tail call, or a jump in a function that has no frame.
            return None;
        }
        let is_next = address == branch.from.wrapping_add(branch.length.into());
        site.role = if address == branch.to {
            shadow.old_links[1] = address;
            Role::Return
        } else if is_next {
            // gcc may put the base of a switch's table, which is the next instruction, in any register.
            if branch.kind != BranchKind::Jump && stays_in_function(&target, branch) { Role::Jump } else { Role::Call }
        } else {
            let is_old = shadow.old_links.map(|old| now.arch.code_address(old)).contains(&address)
                || running.is_some_and(|call| call.address == address);
            let is_same_stack = running.is_none_or(|call| is_near(call.sp, cfa));
            let is_new = site.role == Role::Call || !is_old;
            if is_new && is_same_stack && is_distant_link(&target, branch, link) { Role::Call } else { Role::Jump }
        };
        (site.role == Role::Call).then_some(address)
    }

    #[inline]
    fn site(&mut self, address: u64) -> &mut Site {
        let slot = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize;
        if self.recent[slot].address != address {
            self.bring_in(slot, address);
        }
        &mut self.recent[slot]
    }

    #[cold]
    fn bring_in(&mut self, slot: usize, address: u64) {
        if self.others.len() == MOST_SITES {
            self.others.clear();
        }
        let site = self.others.get(&address).copied().unwrap_or(Site { address, ..Site::default() });
        let evicted = std::mem::replace(&mut self.recent[slot], site);
        self.others.insert(evicted.address, evicted);
    }
}

/// Whether a link that is not the next instruction was set for this jump. Mostly it is what a call instruction has
/// left behind, or data: compilers use the link register as they do any other.
fn is_distant_link(target: &Target<'_>, branch: &Branch, link: u64) -> bool {
    let address = target.arch.code_address(link);
    let mapping = |address| target.memory.mapping(target.space, address).map(|mapping| mapping.start);
    if !target.is_code(address) || target.unwinder().follows_call(target.arch, link) {
        return false;
    }
    if target.is_generated(branch.from) {
        return branch.kind != BranchKind::Jump && target.is_generated(address);
    }
    let may_leave = match branch.kind {
        BranchKind::Jump => target.starts_function(branch.to) == Some(true),
        _ => !stays_in_function(target, branch),
    };
    // In a file, constants may share a mapping with code.
    may_leave && mapping(address) == mapping(branch.from) && is_inside_code(target, address)
}

/// Whether the address is in a function or after a label, but is not one that a function pointer would hold.
fn is_inside_code(target: &Target<'_>, address: u64) -> bool {
    let Some((binary, bias)) = target.binary_at(address) else { return false };
    let offset = address.wrapping_sub(bias);
    let sections = binary.image().sections();
    let is_code = sections.iter().any(|it| it.is_code && offset.wrapping_sub(it.address) < it.size);
    is_code && target.starts_function(address) == Some(false)
}

/// A jump to a function's own start may be recursion.
fn stays_in_function(target: &Target<'_>, branch: &Branch) -> bool {
    let Some((binary, bias)) = target.binary_at(branch.from) else { return false };
    let to = branch.to.wrapping_sub(bias);
    let symbol = binary.symbol_at(branch.from.wrapping_sub(bias));
    symbol.is_some_and(|function| (1..function.size).contains(&to.wrapping_sub(function.address)))
}
