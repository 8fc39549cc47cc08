//! Signals: the state that threads and processes keep of them.

mod deliver;
mod event;
pub(crate) mod frame;
mod info;
mod kill;
mod number;
mod send;
mod syscalls;

use std::collections::BTreeMap;

pub(crate) use event::{Notification, SignalEvent};
pub use info::SignalInfo;
pub(crate) use info::{SIGINFO_SIZE, SignalSource, code, details_offset};
pub use number::Signal;
pub(crate) use number::SignalSet;
pub(crate) use send::Target;
pub(crate) use syscalls::{SYSCALLS, decode_action};

use crate::abi::{Decoder, Encoder};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct ActionFlags: u32 {
        const NOCLDSTOP = 1;
        const NOCLDWAIT = 2;
        const SIGINFO = 4;
        const EXPOSE_TAGBITS = 0x800;
        const RESTORER = 0x0400_0000;
        const ONSTACK = 0x0800_0000;
        const RESTART = 0x1000_0000;
        const NODEFER = 0x4000_0000;
        const RESETHAND = 0x8000_0000;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Action {
    pub handler: u64,
    pub flags: ActionFlags,
    pub restorer: u64,
    pub mask: SignalSet,
}

/// What delivering a signal would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Nothing,
    Handler,
    Stop,
    Kill,
}

impl Action {
    pub const DEFAULT: u64 = 0;
    pub const IGNORE: u64 = 1;

    pub fn effect(&self, signal: Signal) -> Effect {
        match self.handler {
            Self::IGNORE => Effect::Nothing,
            Self::DEFAULT if SignalSet::HARMLESS.contains(signal) => Effect::Nothing,
            Self::DEFAULT if SignalSet::STOPPING.contains(signal) => Effect::Stop,
            Self::DEFAULT => Effect::Kill,
            _ => Effect::Handler,
        }
    }

    /// What is left of it after `execve`.
    pub fn inherited(&self) -> Self {
        Self { handler: if self.handler == Self::IGNORE { Self::IGNORE } else { Self::DEFAULT }, ..Self::default() }
    }
}

/// Signals that were sent and not yet taken.
#[derive(Clone, Default)]
pub(crate) struct Pending {
    /// Those of one number are in order of arrival.
    queue: BTreeMap<(Signal, u64), SignalInfo>,
    pub set: SignalSet,
}

impl Pending {
    fn push(&mut self, info: SignalInfo) {
        let place = self.all_of(info.signal).next_back().map_or(0, |((_, last), _)| last + 1);
        self.queue.insert((info.signal, place), info);
        self.set = self.set | info.signal.into();
    }

    /// Faults come first, so that their handlers see the faulting instruction. Then the lowest number.
    fn first(&self, among: SignalSet) -> Option<(&(Signal, u64), &SignalInfo)> {
        let candidates = self.set & among;
        self.all_of((candidates & SignalSet::SYNCHRONOUS).first().or(candidates.first())?).next()
    }

    fn peek(&self, among: SignalSet) -> Option<SignalInfo> {
        self.first(among).map(|(_, info)| *info)
    }

    fn pop(&mut self, among: SignalSet) -> Option<SignalInfo> {
        let (&place, &info) = self.first(among)?;
        self.queue.remove(&place);
        if self.all_of(info.signal).next().is_none() {
            self.set = self.set - info.signal.into();
        }
        Some(info)
    }

    /// Returns those that it took out.
    fn discard(&mut self, is_doomed: impl Fn(&SignalInfo) -> bool) -> Vec<SignalInfo> {
        let doomed = self.queue.extract_if(.., |_, info| is_doomed(info)).map(|(_, info)| info).collect();
        self.set = self.queue.values().fold(SignalSet::default(), |set, info| set | info.signal.into());
        doomed
    }

    fn all_of(&self, signal: Signal) -> impl DoubleEndedIterator<Item = (&(Signal, u64), &SignalInfo)> {
        self.queue.range((signal, 0)..=(signal, u64::MAX))
    }
}

#[derive(Clone, Default)]
pub(crate) struct ThreadSignals {
    pub mask: SignalSet,
    pub pending: Pending,
    /// The real mask, while a syscall such as `ppoll` has put another in its place.
    pub saved_mask: Option<SignalSet>,
    pub stack: SignalStack,
    /// Whether the thread should look for signals. Of the threads that could take a signal sent to their process,
    /// only one is told to.
    pub alerted: bool,
}

/// The stack that `sigaltstack` sets. Its size is zero where there is none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SignalStack {
    pub base: u64,
    pub size: u64,
    pub flags: u32,
}

impl SignalStack {
    const ON_STACK: u32 = 1;
    const DISABLE: u32 = 2;
    const AUTO_DISARM: u32 = 1 << 31;

    pub fn contains(&self, sp: u64) -> bool {
        sp > self.base && sp - self.base <= self.size
    }

    fn is_in_use(&self, sp: u64) -> bool {
        self.flags & Self::AUTO_DISARM == 0 && self.contains(sp)
    }

    /// As a thread with this stack pointer is told of it.
    fn seen_from(&self, sp: u64) -> Self {
        let state = if self.size == 0 { Self::DISABLE } else { u32::from(self.is_in_use(sp)) * Self::ON_STACK };
        Self { flags: state | self.flags & Self::AUTO_DISARM, ..*self }
    }

    pub fn encode(&self, fields: Encoder) -> Encoder {
        fields.word(self.base).u32(self.flags).word(self.size)
    }

    pub fn decode(fields: &mut Decoder) -> Self {
        Self { base: fields.word(), flags: fields.u32(), size: fields.word() }
    }
}
