//! Readiness, and the bookkeeping of epoll. A change queues the interests that it concerns, so a wait costs in
//! proportion to what is ready and not to what is watched.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
};

use super::{Body, FileId, Files, InodeId, shrink};

bitflags::bitflags! {
    /// Of `poll` and epoll, which agree.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Events: u32 {
        const IN = 0x1;
        const PRIORITY = 0x2;
        const OUT = 0x4;
        const ERROR = 0x8;
        const HANG_UP = 0x10;
        const INVALID = 0x20;
        const READ_NORMAL = 0x40;
        const READ_BAND = 0x80;
        const WRITE_NORMAL = 0x100;
        const WRITE_BAND = 0x200;
        const READ_HANG_UP = 0x2000;
        const EXCLUSIVE = 1 << 28;
        const WAKE_UP = 1 << 29;
const ONE_SHOT = 1 << 30;
        const EDGE = 1 << 31;
    }
}

impl Events {
    pub const READABLE: Self = Self::IN.union(Self::READ_NORMAL);
    pub const WRITABLE: Self = Self::OUT.union(Self::WRITE_NORMAL);
    /// Reported whether or not they are asked for.
    pub const ALWAYS: Self = Self::ERROR.union(Self::HANG_UP);

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }
}

/// An open file, and the descriptor by which it was added.
pub(super) type InterestKey = (FileId, i32);

#[derive(Clone, Copy, Debug)]
pub(super) struct Interest {
    /// Empty once a one-shot interest has fired.
    pub events: Events,
    pub data: u64,
    pub is_queued: bool,
    /// For the unannounced: whether it was ready when last looked at.
    pub was_ready: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Epoll {
    pub(super) interests: Rc<BTreeMap<InterestKey, Interest>>,
    /// Those that may be ready, oldest first. Some may have been removed since.
    pub(super) queue: Rc<VecDeque<InterestKey>>,
    /// Those that can become ready without [`Files::notify`]: timers, signals, processes, input, other epolls.
    pub(super) unannounced: Rc<BTreeSet<InterestKey>>,
}

impl Epoll {
    pub(super) fn interest_mut(&mut self, key: InterestKey) -> Option<&mut Interest> {
        Rc::make_mut(&mut self.interests).get_mut(&key)
    }

    pub(super) fn enqueue(&mut self, key: InterestKey) {
        if self.interest_mut(key).is_some_and(|interest| !std::mem::replace(&mut interest.is_queued, true)) {
            Rc::make_mut(&mut self.queue).push_back(key);
        }
    }

    /// The oldest queued interest.
    pub(super) fn oldest(&mut self) -> Option<(InterestKey, Interest)> {
        loop {
            let key = *self.queue.front()?;
            match self.interests.get(&key) {
                Some(&interest) if interest.is_queued => return Some((key, interest)),
                _ => self.dequeue(),
            }
        }
    }

    pub(super) fn dequeue(&mut self) {
        let oldest = Rc::make_mut(&mut self.queue).pop_front();
        if let Some(interest) = oldest.and_then(|key| self.interest_mut(key)) {
            interest.is_queued = false;
        }
    }

    fn remove(&mut self, key: InterestKey) {
        Rc::make_mut(&mut self.interests).remove(&key);
        Rc::make_mut(&mut self.unannounced).remove(&key);
        if self.queue.len() > 2 * self.interests.len() {
            let mut seen = BTreeSet::new();
            Rc::make_mut(&mut self.queue).retain(|&key| self.interests.contains_key(&key) && seen.insert(key));
        }
        shrink(Rc::make_mut(&mut self.queue));
    }
}

/// Every interest, as (the watched inode, key, the epoll's inode).
#[derive(Clone, Default)]
pub(super) struct Watchers(Rc<BTreeSet<(InodeId, InterestKey, InodeId)>>);

impl Watchers {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn of(&self, watched: InodeId) -> impl Iterator<Item = (InterestKey, InodeId)> {
        let all = self.0.range((watched, (FileId(0), i32::MIN), InodeId(0))..);
        all.take_while(move |watcher| watcher.0 == watched).map(|&(_, key, epoll)| (key, epoll))
    }
}

impl Files {
    /// Says that an inode may have become ready in these ways.
    pub(crate) fn notify(&mut self, id: InodeId, events: Events) {
        self.wake(id);
        if self.watchers.0.is_empty() {
            return;
        }
        for (key, epoll) in self.watchers.clone().of(id) {
            let interest = self.epoll(epoll).interests[&key];
            if interest.events.intersects(events) {
                self.epoll_mut(epoll).enqueue(key);
                if !interest.is_queued {
                    self.notify(epoll, Events::READABLE);
                }
            }
        }
    }

    pub(super) fn wake(&mut self, id: InodeId) {
        self.woken.push(id.0.into());
    }

    pub(super) fn epoll(&self, id: InodeId) -> &Epoll {
        let Body::Epoll(epoll) = &self.tree[id].body else { unreachable!("callers have checked the kind") };
        epoll
    }

    pub(super) fn epoll_mut(&mut self, id: InodeId) -> &mut Epoll {
        let Body::Epoll(epoll) = &mut self.tree[id].body else { unreachable!("callers have checked the kind") };
        epoll
    }

    /// Adds or replaces an interest.
    pub(super) fn set_interest(&mut self, epoll: InodeId, key: InterestKey, events: Events, data: u64) {
        let watched = self.file(key.0).inode;
        Rc::make_mut(&mut self.watchers.0).insert((watched, key, epoll));
        let is_unannounced = matches!(
            self.tree[watched].body,
            Body::Timer(_) | Body::Signals(_) | Body::Process(_) | Body::Stream(_) | Body::Epoll(_)
        );
        let state = self.epoll_mut(epoll);
        let is_queued = state.interests.get(&key).is_some_and(|interest| interest.is_queued);
        Rc::make_mut(&mut state.interests)
            .insert(key, Interest { events: events | Events::ALWAYS, data, is_queued, was_ready: false });
        if is_unannounced {
            Rc::make_mut(&mut state.unannounced).insert(key);
        }
        state.enqueue(key);
        self.notify(epoll, Events::READABLE);
    }

    pub(super) fn remove_interest(&mut self, epoll: InodeId, key: InterestKey, watched: InodeId) {
        Rc::make_mut(&mut self.watchers.0).remove(&(watched, key, epoll));
        self.epoll_mut(epoll).remove(key);
    }

    /// For a file that is being closed.
    pub(super) fn forget_interests_in(&mut self, watched: InodeId, file: FileId) {
        for (key, epoll) in self.watchers.of(watched).filter(|(key, _)| key.0 == file).collect::<Vec<_>>() {
            self.remove_interest(epoll, key, watched);
        }
    }

    pub(super) fn close_epoll(&mut self, id: InodeId) {
        for &key in std::mem::take(self.epoll_mut(id)).interests.keys() {
            self.remove_interest(id, key, self.file(key.0).inode);
        }
    }
}
