//! inotify. It sees what the guest does, and nothing that happens on the host.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use super::{Body, Events, Files, InodeId, Name, Reason, shrink, signals::FolderChange};
use crate::{Errno, errno::require};

/// Linux's default for `max_queued_events`.
const MOST_QUEUED: usize = 16_384;

bitflags::bitflags! {
    /// Linux's `IN_` constants.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Happening: u32 {
        const ACCESS = 0x1;
        const MODIFY = 0x2;
        const ATTRIBUTES = 0x4;
        const CLOSE_WRITE = 0x8;
        const CLOSE_NO_WRITE = 0x10;
        const OPEN = 0x20;
        const MOVED_FROM = 0x40;
        const MOVED_TO = 0x80;
        const CREATE = 0x100;
        const DELETE = 0x200;
        const DELETE_SELF = 0x400;
        const MOVE_SELF = 0x800;
        const UNMOUNT = 0x2000;
const OVERFLOW = 0x4000;
        const IGNORED = 0x8000;
        const ONLY_DIRECTORY = 0x100_0000;
        const DONT_FOLLOW = 0x200_0000;
const ONLY_WHILE_LINKED = 0x400_0000;
        const MUST_BE_NEW = 0x1000_0000;
        const ADD_TO_MASK = 0x2000_0000;
        const IS_DIRECTORY = 0x4000_0000;
        const ONE_SHOT = 0x8000_0000;
    }
}

impl Happening {
    /// What `F_NOTIFY` calls it.
    fn as_folder_change(self) -> FolderChange {
        match self {
            Self::ACCESS => FolderChange::ACCESS,
            Self::MODIFY => FolderChange::MODIFY,
            Self::ATTRIBUTES => FolderChange::ATTRIBUTES,
            Self::CREATE | Self::MOVED_TO => FolderChange::CREATE,
            Self::DELETE | Self::MOVED_FROM => FolderChange::DELETE,
            _ => FolderChange::empty(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Notice {
    pub watch: i32,
    pub happening: Happening,
    pub cookie: u32,
    pub name: Name,
}

impl Notice {
    /// Of its `struct inotify_event`.
    pub fn size(&self) -> usize {
        16 + if self.name.is_empty() { 0 } else { (self.name.len() + 1).next_multiple_of(16) }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Inotify {
    pub(super) notices: Rc<VecDeque<Notice>>,
    watched: Rc<BTreeMap<i32, InodeId>>,
    last_watch: i32,
}

#[derive(Clone, Default)]
pub(super) struct Watches {
    /// By the watched inode, which each of them holds, and the inotify's inode.
    all: Rc<BTreeMap<(InodeId, InodeId), (i32, Happening)>>,
    /// Ties the two halves of a rename together.
    cookie: u32,
}

impl Watches {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn begin_move(&mut self) {
        self.cookie = self.cookie.wrapping_add(1);
    }

    fn of(&self, id: InodeId) -> Vec<(InodeId, i32, Happening)> {
        let all = self.all.range((id, InodeId(0))..=(id, InodeId(u32::MAX)));
        all.map(|(&(_, inotify), &(watch, mask))| (inotify, watch, mask)).collect()
    }
}

impl Files {
    pub(super) fn inotify_mut(&mut self, id: InodeId) -> &mut Inotify {
        let Body::Inotify(inotify) = &mut self.tree[id].body else { unreachable!("callers have checked the kind") };
        inotify
    }

    pub(super) fn add_watch(&mut self, inotify: InodeId, id: InodeId, mask: Happening) -> Result<i32, Errno> {
        let watch = match self.watches.all.get(&(id, inotify)) {
            Some(&(watch, former)) => {
                require(!mask.contains(Happening::MUST_BE_NEW), Errno::EEXIST)?;
                (watch, if mask.contains(Happening::ADD_TO_MASK) { former | mask } else { mask })
            }
            None => {
                let state = self.inotify_mut(inotify);
                let watch = state.last_watch.checked_add(1).ok_or(Errno::ENOSPC)?;
                state.last_watch = watch;
                Rc::make_mut(&mut state.watched).insert(watch, id);
                self.tree.hold(id);
                (watch, mask)
            }
        };
        Rc::make_mut(&mut self.watches.all).insert((id, inotify), watch);
        Ok(watch.0)
    }

    /// Returns whether there was such a watch.
    pub(super) fn remove_watch(&mut self, inotify: InodeId, watch: i32) -> bool {
        let Some(id) = Rc::make_mut(&mut self.inotify_mut(inotify).watched).remove(&watch) else { return false };
        Rc::make_mut(&mut self.watches.all).remove(&(id, inotify));
        self.tree.release(id);
        self.post(inotify, Notice { watch, happening: Happening::IGNORED, cookie: 0, name: Name::default() });
        true
    }

    pub(super) fn close_inotify(&mut self, inotify: InodeId) {
        for &watch in Rc::clone(&self.inotify_mut(inotify).watched).keys() {
            self.remove_watch(inotify, watch);
        }
        while self.take_notice(inotify).is_some() {}
    }

    pub(super) fn take_notice(&mut self, inotify: InodeId) -> Option<Notice> {
        let notices = Rc::make_mut(&mut self.inotify_mut(inotify).notices);
        let notice = notices.pop_front()?;
        shrink(notices);
        self.buffered -= notice.size() as u64;
        Some(notice)
    }

    /// Tells those who watch the file or its directory.
    pub(super) fn announce(&mut self, id: InodeId, happening: Happening) {
        // Some watches ask to hear nothing of what is done through a name that is gone.
        let is_unlinked =
            happening != Happening::ATTRIBUTES && !self.watches.all.is_empty() && !self.tree.is_in_place(id);
        let deaf = if is_unlinked { Happening::ONLY_WHILE_LINKED } else { Happening::empty() };
        if let Some((directory, name)) = self.tree[id].place.clone() {
            self.signal_change(directory, happening.as_folder_change());
            self.tell_watchers(directory, self.with_kind(id, happening), &name, deaf);
        }
        self.tell_watchers(id, self.with_kind(id, happening), &[], deaf);
    }

    pub(super) fn announce_entry(&mut self, directory: InodeId, name: &[u8], id: InodeId, happening: Happening) {
        self.signal_change(directory, happening.as_folder_change());
        self.tell_watchers(directory, self.with_kind(id, happening), name, Happening::empty());
    }

    pub(super) fn announce_self(&mut self, id: InodeId, happening: Happening) {
        self.tell_watchers(id, happening, &[], Happening::empty());
    }

    /// To be called, with the file held, after one of its names is removed.
    pub(super) fn announce_lost_name(&mut self, id: InodeId) {
        if !self.tree[id].is_directory() {
            self.announce_self(id, Happening::ATTRIBUTES);
        }
        self.announce_if_gone(id);
    }

    /// A file is gone once it has no name and isn't open. The caller holds it.
    pub(super) fn announce_if_gone(&mut self, id: InodeId) {
        let inode = &self.tree[id];
        if inode.links + inode.readers + inode.writers == 0 {
            self.announce_self(id, Happening::DELETE_SELF);
            for (inotify, watch, _) in self.watches.of(id) {
                self.remove_watch(inotify, watch);
            }
        }
    }

    fn with_kind(&self, id: InodeId, happening: Happening) -> Happening {
        if self.tree[id].is_directory() { happening | Happening::IS_DIRECTORY } else { happening }
    }

    /// Passes over the watches that have one of the flags `deaf`.
    fn tell_watchers(&mut self, id: InodeId, happening: Happening, name: &[u8], deaf: Happening) {
        let cookie =
            if happening.intersects(Happening::MOVED_FROM | Happening::MOVED_TO) { self.watches.cookie } else { 0 };
        for (inotify, watch, mask) in self.watches.of(id) {
            if mask.intersects(happening - Happening::IS_DIRECTORY) && !mask.intersects(deaf) {
                self.post(inotify, Notice { watch, happening, cookie, name: name.into() });
                if mask.contains(Happening::ONE_SHOT) {
                    self.remove_watch(inotify, watch);
                }
            }
        }
    }

    fn post(&mut self, inotify: InodeId, mut notice: Notice) {
        let is_short_of_room = self.buffered > self.limits.buffers;
        let notices = &mut self.inotify_mut(inotify).notices;
        if notices.len() >= MOST_QUEUED || is_short_of_room {
            notice = Notice { watch: -1, happening: Happening::OVERFLOW, cookie: 0, name: Name::default() };
        }
        if notices.back() != Some(&notice) {
            let size = notice.size() as u64;
            Rc::make_mut(notices).push_back(notice);
            self.buffered += size;
            self.notify(inotify, Events::READABLE);
            self.signal_readiness(inotify, Reason::Input);
        }
    }
}
