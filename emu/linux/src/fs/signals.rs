//! The signals that files send: for `O_ASYNC`, for `F_NOTIFY`, and when a terminal hangs up.

use std::{collections::BTreeMap, rc::Rc};

use super::{Body, FileId, Files, InodeId, OpenFlags};
use crate::{Kernel, Pid, Signal, SignalInfo, SignalSource, ThreadId, signal::Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipient {
    Thread(ThreadId),
    Process(Pid),
    Group(Pid),
}

/// What an open file sends, and to whom.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signalling {
    pub recipient: Option<Recipient>,
    /// From `F_SETSIG`. Without it the signal is `SIGIO`, and has no details.
    pub signal: Option<Signal>,
    /// By which signals were asked for.
    pub descriptor: i32,
}

/// Linux's `POLL_` values of `si_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Input = 1,
    Output = 2,
    Message = 3,
    Error = 4,
    HangUp = 6,
}

impl Reason {
    /// `si_band`, which has the bits of `poll`.
    fn band(self) -> u32 {
        match self {
            Self::Input => 0x41,
            Self::Output => 0x304,
            Self::Message => 0x441,
            Self::Error => 0x8,
            Self::HangUp => 0x18,
        }
    }
}

bitflags::bitflags! {
    /// Linux's `DN_` constants.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct FolderChange: u32 {
        const ACCESS = 0x1;
        const MODIFY = 0x2;
        const CREATE = 0x4;
        const DELETE = 0x8;
        const RENAME = 0x10;
        const ATTRIBUTES = 0x20;
        const REPEAT = 0x8000_0000;
    }
}

#[derive(Clone, Default)]
pub(super) struct Notifications {
    /// The open files that have `O_ASYNC`, and those of folders with the changes that they ask for.
    listeners: Rc<BTreeMap<(InodeId, FileId), FolderChange>>,
    /// For the kernel to send.
    due: Vec<(Recipient, SignalInfo)>,
}

impl Notifications {
    fn listeners_to(&self, id: InodeId) -> Vec<(FileId, FolderChange)> {
        let all = self.listeners.range((id, FileId(0))..=(id, FileId(u32::MAX)));
        all.map(|(&(_, file), &changes)| (file, changes)).collect()
    }
}

impl Files {
    pub(super) fn set_asynchronous(&mut self, file: FileId, descriptor: i32, is_on: bool) {
        let open = self.file_mut(file);
        open.flags.set(OpenFlags::ASYNC, is_on);
        open.signalling.descriptor = descriptor;
        let id = open.inode;
        if is_on {
            Rc::make_mut(&mut self.signals.listeners).insert((id, file), FolderChange::empty());
        } else {
            self.stop_signalling(id, file);
        }
    }

    /// Adds to what `file`, which is a folder, asks for.
    pub(super) fn watch_folder(&mut self, file: FileId, descriptor: i32, changes: FolderChange) {
        self.file_mut(file).signalling.descriptor = descriptor;
        let id = self.file(file).inode;
        *Rc::make_mut(&mut self.signals.listeners).entry((id, file)).or_default() |= changes;
    }

    /// Does nothing unless `file` is a folder.
    pub(super) fn stop_watching_folder(&mut self, file: FileId) {
        let id = self.file(file).inode;
        if self.tree[id].is_directory() {
            self.stop_signalling(id, file);
        }
    }

    pub(super) fn stop_signalling(&mut self, id: InodeId, file: FileId) {
        if self.signals.listeners.contains_key(&(id, file)) {
            Rc::make_mut(&mut self.signals.listeners).remove(&(id, file));
        }
    }

    pub(crate) fn signal_readiness(&mut self, id: InodeId, reason: Reason) {
        for (file, _) in self.signals.listeners_to(id) {
            let flags = self.file(file).flags;
            let is_its_end = if reason == Reason::Output { flags.can_write() } else { flags.can_read() };
            if is_its_end || !matches!(self.tree[id].body, Body::Pipe(_)) {
                self.signal_owner(file, reason);
            }
        }
    }

    pub(super) fn signal_change(&mut self, folder: InodeId, change: FolderChange) {
        for (file, wanted) in self.signals.listeners_to(folder) {
            if wanted.intersects(change) {
                self.signal_owner(file, Reason::Message);
                if !wanted.contains(FolderChange::REPEAT) {
                    self.stop_signalling(folder, file);
                }
            }
        }
    }

    pub(super) fn signal_hang_up(&mut self, leader: Pid) {
        let signals = [Signal::HUP, Signal::CONT].map(SignalInfo::from_kernel);
        self.signals.due.extend(signals.map(|info| (Recipient::Process(leader), info)));
    }

    fn signal_owner(&mut self, file: FileId, reason: Reason) {
        let Signalling { recipient, signal, descriptor } = self.file(file).signalling;
        let source = SignalSource::File { band: reason.band(), descriptor };
        let detailed = signal.map(|signal| SignalInfo { signal, code: reason as i32, source });
        let info = detailed.unwrap_or(SignalInfo::from_kernel(Signal::IO));
        self.signals.due.extend(recipient.map(|recipient| (recipient, info)));
    }
}

impl Kernel {
    pub(crate) fn send_signals_of_files(&mut self) {
        for (recipient, info) in std::mem::take(&mut self.files.signals.due) {
            for target in self.targets(recipient) {
                // As on Linux, a real-time signal that finds its queue full becomes a plain `SIGIO`.
                if self.send_signal(target, info).is_err() {
                    self.notify(target, SignalInfo::from_kernel(Signal::IO));
                }
            }
        }
    }

    fn targets(&self, recipient: Recipient) -> Vec<Target> {
        match recipient {
            Recipient::Thread(id) => vec![Target::Thread(id)],
            Recipient::Process(pid) => vec![Target::Process(pid)],
            Recipient::Group(group) => self.group_members(group).map(Target::Process).collect(),
        }
    }
}
