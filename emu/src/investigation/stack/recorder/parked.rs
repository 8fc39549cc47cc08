//! What a process remembers beside its running stacks: those of suspended contexts, and where calls returned to.

use std::collections::BTreeMap;

use super::shadow::{Calls, Kind, Root};

/// Contexts that are never resumed look like those that will be, so at this many entries all are forgotten.
const ENTRY_LIMIT: usize = 1 << 20;

#[derive(Clone, Default)]
pub(super) struct Parked {
    /// By the stack pointer of the youngest entry.
    stacks: BTreeMap<u64, Calls>,
    entries: usize,
}

impl Parked {
    /// The entries above a leap may be another context's, so they are kept apart.
    pub fn insert(&mut self, mut calls: Calls) {
        while let Some(leap) = calls.entries.iter().rposition(|entry| entry.kind == Kind::Leap) {
            self.insert_one(Calls { entries: calls.entries.split_off(leap + 1), root: Root::NewContext });
            calls.entries.pop();
        }
        self.insert_one(calls);
    }

    fn insert_one(&mut self, mut calls: Calls) {
        let Some(key) = calls.entries.last().map(|top| top.sp) else { return };
        if self.entries > ENTRY_LIMIT {
            *self = Self::default();
        }
        calls.entries.shrink_to(2 * calls.entries.len() + 16);
        self.take(key);
        self.entries += calls.entries.len();
        self.stacks.insert(key, calls);
    }

    pub fn get(&self, key: u64) -> Option<&Calls> {
        self.stacks.get(&key)
    }

    /// Resumes the context that waits for a return to `address` and `sp`, as `swapcontext` does. That may have
    /// made a call or two of its own.
    pub fn take_awaiting(&mut self, address: u64, sp: u64) -> Option<Calls> {
        let (&key, calls) = self.stacks.range(..=sp).next_back()?;
        let mut youngest = calls.entries.iter().enumerate().rev().take(4);
        let (index, _) = youngest.find(|(_, it)| (it.kind, it.address, it.sp) == (Kind::Call, address, sp))?;
        self.resume(key, index)
    }

    /// Resumes a context in one of its older frames, as coroutines made of `longjmp` do.
    pub fn take_landing(&mut self, sp: u64, slack: u64) -> Option<Calls> {
        let (&key, calls) = self.stacks.range(..=sp).next_back()?;
        self.resume(key, calls.landing(sp, slack)?)
    }

    fn resume(&mut self, key: u64, survivors: usize) -> Option<Calls> {
        let mut calls = self.take(key)?;
        calls.entries.truncate(survivors);
        Some(calls)
    }

    fn take(&mut self, key: u64) -> Option<Calls> {
        self.stacks.remove(&key).inspect(|calls| self.entries -= calls.entries.len())
    }
}

const SITE_BITS: u32 = 13;

/// A cache, so a site may be forgotten but is never made up.
#[derive(Clone)]
pub(super) struct ReturnSites(Box<[u64; 1 << SITE_BITS]>);

impl Default for ReturnSites {
    fn default() -> Self {
        Self(Box::new([u64::MAX; 1 << SITE_BITS]))
    }
}

impl ReturnSites {
    #[inline]
    fn slot(address: u64) -> usize {
        (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SITE_BITS)) as usize
    }

    #[inline]
    pub fn insert(&mut self, address: u64) {
        self.0[Self::slot(address)] = address;
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0[Self::slot(address)] == address
    }
}
