//! One thread's true call stack, kept up from its branches alone.
//!
//! Calls push and returns pop; [`super::jumps`] says which jumps are calls. Every other way to leave a function (`longjmp`, an exception, a switch of context)
//! is an indirect branch that moves the stack pointer, and is told by where the stack pointer lands.

use trapbox_machine::{Branch, BranchKind};
use trapbox_unwind::Method;

use super::{
    jumps::JumpSites,
    parked::{Parked, ReturnSites},
};

/// Past this many frames the older half is forgotten. An 8 MiB stack holds half as many.
const DEPTH_LIMIT: usize = 1 << 20;
/// A landing pad may find the stack pointer this far above where its call left it, with arguments popped.
const LANDING_SLACK: u64 = 256;
/// No two stacks are closer than this, and most frames are smaller.
const SMALLEST_STACK: u64 = 2048;

/// A frame below the running one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// Where the frame goes on.
    pub address: u64,
    /// The frame's stack pointer when it does, which is its callee's CFA.
    pub sp: u64,
    pub kind: Kind,
    /// For a frame that is older than the recording: how it was found when recording began.
    pub inferred: Option<Method>,
    /// For a call: whether it was a jump that is taken for one.
    pub by_jump: bool,
}

impl Entry {
    pub fn new(kind: Kind, address: u64, sp: u64) -> Self {
        Self { address, sp, kind, inferred: None, by_jump: false }
    }

    /// Millicode and stack probes return with another stack pointer than they were called with. Calls by jump may
    /// share one return address, so there a lower one means a younger call.
    fn is_returned_to(&self, address: u64, sp: u64) -> bool {
        self.address == address && self.kind == Kind::Call && is_near(self.sp, sp) && !(self.by_jump && sp < self.sp)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Call,
    Interrupted,
    /// Not a frame: an indirect jump to `address` that may have begun a new stack, or may have been a switch
    /// statement in a large frame or an exception. Only symbols and mappings can tell.
    Leap,
}

/// What lies below the oldest entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Root {
    /// Nothing.
    ThreadStart,
    /// Whatever the maker of a context put there for its first function to return to.
    NewContext,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Calls {
    pub entries: Vec<Entry>,
    pub root: Root,
}

impl Calls {
    /// Those of a thread that has just begun.
    pub fn none() -> Self {
        Self { entries: Vec::new(), root: Root::ThreadStart }
    }

    fn youngest(&self, most: usize) -> Self {
        let dropped = self.entries.len().saturating_sub(most);
        Self { entries: self.entries[dropped..].to_vec(), root: if dropped > 0 { Root::Unknown } else { self.root } }
    }

    /// How many entries survive a non-local exit to `sp`, if that is at most `slack` above a frame's own.
    pub(super) fn landing(&self, sp: u64, slack: u64) -> Option<usize> {
        let frames = self.entries.iter().enumerate().rev().filter(|(_, entry)| entry.kind != Kind::Leap);
        // A handler's frames may be on a higher stack.
        let below = frames.skip_while(|(_, entry)| entry.sp > sp);
        let near = below.skip_while(|(_, entry)| sp.wrapping_sub(entry.sp) > slack);
        near.take_while(|(_, entry)| sp.wrapping_sub(entry.sp) <= slack && entry.sp <= sp)
            .last()
            .map(|(index, _)| index)
    }

    fn encloses(&self, sp: u64) -> bool {
        self.entries.first().is_some_and(|oldest| oldest.sp > sp)
    }
}

/// What the last unexpected branch took away, in case it turns out to have led nowhere.
#[derive(Clone, Debug)]
enum Left {
    Entry(Entry),
    Parked(u64),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shadow {
    pub calls: Calls,
    /// With the branch's target.
    left: Option<(u64, Left)>,
    /// The last call whose target was the next instruction.
    call_to_next: Option<Entry>,
    /// Where the last call was to return to, and where the last return went. A link register keeps either.
    pub old_links: [u64; 2],
}

/// What the threads of a process share.
#[derive(Clone, Default)]
pub(super) struct Shared {
    /// How many bytes a call pushes.
    pub pushed: u64,
    pub parked: Parked,
    pub return_sites: ReturnSites,
    pub jumps: JumpSites,
}

impl Shadow {
    pub fn new(calls: Calls) -> Self {
        Self { calls, ..Self::default() }
    }

    #[inline]
    pub fn expects_return(&self, branch: &Branch) -> bool {
        branch.kind == BranchKind::Return
            && self.calls.entries.last().is_some_and(|top| top.is_returned_to(branch.to, branch.sp))
    }

    /// The call of the running function, or its interruption.
    pub fn running(&self) -> Option<&Entry> {
        self.calls.entries.iter().rfind(|entry| entry.kind != Kind::Leap)
    }

    /// A jump was a call that returns to `address`, with the stack pointer at `sp`.
    pub fn call_by_jump(&mut self, address: u64, sp: u64, shared: &Shared) {
        self.call(Entry { by_jump: true, ..Entry::new(Kind::Call, address, sp) }, shared);
    }

    #[inline]
    pub fn branch(&mut self, branch: Branch, shared: &mut Shared) {
        let Branch { kind, to, sp, .. } = branch;
        let top = self.calls.entries.last();
        match kind {
            BranchKind::Jump => {}
            BranchKind::Call | BranchKind::IndirectCall => {
                let address = branch.from.wrapping_add(branch.length.into());
                let entry = Entry::new(Kind::Call, address, sp.wrapping_add(shared.pushed));
                self.call(entry, shared);
                if to == address {
                    self.call_to_next = Some(entry);
                }
            }
            BranchKind::Return if self.expects_return(&branch) => {
                self.calls.entries.pop();
                self.old_links[1] = to;
                shared.return_sites.insert(to);
            }
            // A switch statement, or on x86_64 a tail call.
            BranchKind::IndirectJump
                if top.is_some_and(|top| (1..SMALLEST_STACK).contains(&top.sp.wrapping_sub(sp))) => {}
            BranchKind::IndirectJump | BranchKind::Return => self.leap(to, sp, kind == BranchKind::Return, shared),
        }
    }

    #[inline]
    fn call(&mut self, entry: Entry, shared: &Shared) {
        let sp = entry.sp;
        // Code that wants its own address calls the next instruction and never returns. Where calls push, the
        // stack pointer shows that the return address is gone. Elsewhere a call without a frame gives it away.
        let is_dead = |top: &mut Entry| {
            let is_given_up = sp > top.sp || shared.pushed > 0 || top.by_jump || self.call_to_next == Some(*top);
            sp.wrapping_sub(top.sp) <= LANDING_SLACK && top.kind == Kind::Call && is_given_up
        };
        while self.calls.entries.pop_if(is_dead).is_some() {}
        self.old_links[0] = entry.address;
        self.push(entry);
    }

    #[inline]
    fn push(&mut self, entry: Entry) {
        if self.calls.entries.len() == DEPTH_LIMIT {
            self.calls.entries.drain(..DEPTH_LIMIT / 2);
            self.calls.root = Root::Unknown;
        }
        self.calls.entries.push(entry);
    }

    /// An indirect branch that is not the expected return.
    fn leap(&mut self, to: u64, sp: u64, is_return: bool, shared: &mut Shared) {
        if self.stays_or_returns(to, sp, is_return, shared) {
            return;
        }
        let marker = Entry::new(Kind::Leap, to, sp);
        let is_return_site = shared.return_sites.contains(to);
        if let Some(calls) = shared.parked.take_awaiting(to, sp) {
            shared.return_sites.insert(to);
            self.switch_to(calls, shared);
        } else if let Some(survivors) = self.calls.landing(sp, LANDING_SLACK) {
            self.cut_back(survivors, is_return_site, shared);
            // A landing pad, or a new stack at the very top of a frame's locals.
            if !is_return_site {
                self.calls.entries.pop_if(|top| top.kind == Kind::Leap && top.sp == sp);
                self.push(marker);
            }
        } else if is_return_site && let Some(calls) = shared.parked.take_landing(sp, LANDING_SLACK) {
            self.switch_to(calls, shared);
        } else if is_return_site
            && self.calls.encloses(sp)
            && let Some(survivors) = self.calls.landing(sp, u64::MAX)
        {
            // `setjmp` was called before an `alloca`.
            self.cut_back(survivors, true, shared);
        } else if let Some(top) = self.calls.entries.last().copied().filter(|top| sp > top.sp) {
            // Mid-run, the frames that it may have returned to were never seen.
            let root = if self.calls.root == Root::Unknown { Root::Unknown } else { Root::NewContext };
            self.switch_to(Calls { entries: Vec::new(), root }, shared);
            self.left = Some((to, Left::Parked(top.sp)));
        } else if !self.calls.entries.is_empty() {
            self.push(marker);
        }
    }

    /// Deals with a branch that concerns the running function alone.
    fn stays_or_returns(&mut self, to: u64, sp: u64, is_return: bool, shared: &mut Shared) -> bool {
        const INLINE_DATA: u64 = 1024;
        let entries = &mut self.calls.entries;
        while entries.pop_if(|top| top.kind == Kind::Leap && (sp > top.sp || is_return && sp == top.sp)).is_some() {}
        let Some(&top) = entries.last() else { return !is_return };
        if top.kind != Kind::Call || sp != top.sp {
            return top.sp.wrapping_sub(sp) < SMALLEST_STACK;
        }
        // Otherwise this is a tail call. `longjmp` comes back to where `setjmp` once returned.
        let skips_data = is_return && to.wrapping_sub(top.address) < INLINE_DATA;
        if to == top.address || skips_data || shared.return_sites.contains(to) {
            while entries.pop_if(|top| top.kind == Kind::Call && top.sp == sp).is_some_and(|top| top.address != to) {}
            shared.return_sites.insert(to);
        } else if is_return && shared.pushed > 0 {
            entries.pop();
            self.left = Some((to, Left::Entry(top)));
        }
        true
    }

    /// Drops the frames that a non-local exit has left. Unless that was surely `longjmp` within one stack, they
    /// may yet be resumed.
    fn cut_back(&mut self, survivors: usize, is_long_jump: bool, shared: &mut Shared) {
        let entries = &mut self.calls.entries;
        if !is_long_jump || entries[survivors..].iter().any(|entry| entry.kind == Kind::Leap) {
            shared.parked.insert(Calls { entries: entries.split_off(survivors), root: Root::Unknown });
        }
        entries.truncate(survivors);
    }

    fn switch_to(&mut self, calls: Calls, shared: &mut Shared) {
        shared.parked.insert(std::mem::replace(&mut self.calls, calls));
    }

    /// A handler begins, with its CFA at `handler.sp`, and will return to a trampoline at `handler.address`.
    pub fn enter_handler(&mut self, interrupted: (u64, u64), handler: (u64, u64)) {
        for ((address, sp), kind) in [(interrupted, Kind::Interrupted), (handler, Kind::Call)] {
            self.push(Entry::new(kind, address, sp));
        }
    }

    /// `sigreturn` has restored these registers, which the handler may have changed.
    pub fn leave_handler(&mut self, pc: u64, sp: u64, shared: &mut Shared) {
        let Some(index) = self.calls.entries.iter().rposition(|entry| entry.kind == Kind::Interrupted) else { return };
        let interrupted = self.calls.entries[index];
        self.calls.entries.truncate(index);
        if interrupted.sp != sp {
            self.leap(pc, sp, false, shared);
        }
    }

    /// The frames below one at `pc` and `sp`, oldest first. Where the last branch went astray, so that `pc` is
    /// not code, they are those below the function that branched.
    pub fn below(&self, pc: u64, sp: u64, is_astray: bool, shared: &Shared, most: usize) -> Calls {
        let mut calls = self.calls.youngest(most);
        match self.left.as_ref().filter(|(to, _)| *to == pc && is_astray) {
            Some((_, Left::Entry(entry))) => calls.entries.push(*entry),
            Some((_, Left::Parked(key))) => calls = shared.parked.get(*key).map_or(calls, |it| it.youngest(most)),
            None => {
                // A return address that was popped, or a frame that was left by a direct jump.
                let is_dead = |top: &mut Entry| {
                    top.kind != Kind::Interrupted && (1..=LANDING_SLACK).contains(&sp.wrapping_sub(top.sp))
                };
                while calls.entries.pop_if(is_dead).is_some() {}
            }
        }
        calls
    }
}

pub(super) fn is_near(one: u64, other: u64) -> bool {
    one.abs_diff(other) < SMALLEST_STACK
}
