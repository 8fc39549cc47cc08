//! The guest's first three descriptors.
//!
//! Unless a stream is a terminal, or standard input is a regular file, the guest sees a pipe. So its libc buffers
//! alike, and runs the same instructions, wherever the output goes.

use std::{
    rc::Rc,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use trapbox_machine::Memory;

use super::{
    Body, Events, FileId, Files, Inode, InodeId, OpenFlags, Timestamp, Volume, graft, inode::RegularFile,
    terminal::Terminal, tree::Tree,
};
use crate::{
    Errno,
    host::{Contents, Host, Patience, Stdio, TerminalSettings},
    process::LAUNCHER,
};

/// How long the whole sandbox stands still for piped input that is slow to come. While the writer never pauses
/// this long, the guest can't tell how the host cut the input up, or when it arrived. Each runs out once at most.
///
/// Waiting for ever would keep the host's timing out altogether, but a writer that is slow looks just like one that
/// waits for the guest's answer.
const PATIENCE: Patience = Patience { for_any: Duration::from_millis(300), for_more: Duration::from_millis(1200) };
/// Once a writer has paused, it probably waits for answers, and each must be prompt.
const PATIENCE_IN_CONVERSATION: Duration = Duration::from_millis(1);
/// Captured output is kept in pieces of this size, so that a write after a checkpoint copies only one.
const PIECE: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Streams {
    pub stdin: Stdin,
    pub output: Output,
}

#[derive(Clone, Debug, Default)]
pub enum Stdin {
    #[default]
    Inherit,
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Output {
    #[default]
    Inherit,
    /// A guest that writes more than `limit` bytes to either stream is stopped.
    Capture { limit: u64 },
}

/// What the guest wrote to a stream.
#[derive(Clone, Default)]
struct Captured {
    full: Rc<Vec<Rc<Vec<u8>>>>,
    last: Rc<Vec<u8>>,
    length: u64,
}

impl Captured {
    fn push(&mut self, bytes: &[u8]) {
        if self.last.len() >= PIECE {
            Rc::make_mut(&mut self.full).push(std::mem::take(&mut self.last));
        }
        Rc::make_mut(&mut self.last).extend_from_slice(bytes);
        self.length += bytes.len() as u64;
    }
}

#[derive(Clone, Default)]
struct Input {
    /// `None` where it comes from the host.
    given: Option<Rc<[u8]>>,
    /// Where the host's is a regular file: its contents, and the position at the start.
    file: Option<(Rc<Contents>, u64)>,
    /// What the first process got it as, until that is closed.
    open_file: Option<FileId>,
    position: u64,
    has_ended: bool,
    is_ready: bool,
    is_awaited: bool,
    /// Whether patience has run out while there was nothing at all, and while a read was partly filled.
    was_silent: bool,
    was_cut_short: bool,
}

#[derive(Clone)]
pub(super) struct StandardStreams {
    stdio: Option<Rc<Stdio>>,
    inodes: [InodeId; 3],
    input: Input,
    output: Output,
    captured: [Captured; 2],
    /// One for all streams that are terminals.
    pub terminal: Terminal,
}

/// Why output wasn't taken whole.
pub(super) enum OutputError {
    Failed(Errno),
    PastLimit(u64),
}

impl StandardStreams {
    pub fn new(tree: &mut Tree, host: &Rc<Host>, streams: Streams, interrupt: Arc<AtomicBool>) -> Self {
        let inherits_output = matches!(streams.output, Output::Inherit);
        let input = match streams.stdin {
            Stdin::Inherit => Input { file: Stdio::input_file(host), ..Input::default() },
            Stdin::Bytes(bytes) => Input { given: Some(bytes.into()), ..Input::default() },
        };
        let inherited = [input.given.is_none(), inherits_output, inherits_output];
        let stdio = inherited.contains(&true).then(|| Rc::new(Stdio::new(interrupt)));
        let inodes = [0, 1, 2].map(|number| {
            let is_terminal =
                inherited[usize::from(number)] && stdio.as_ref().is_some_and(|stdio| stdio.is_terminal(number));
            let body = if number == 0 && input.file.is_some() {
                Body::File(RegularFile::default())
            } else {
                Body::Stream(number)
            };
            let volume = if is_terminal { Volume::Devices } else { Volume::Anonymous };
            // Standard input is never writable: reopening it through /proc would otherwise seem to change the file.
            let permissions = if number == 0 && !is_terminal { 0o400 } else { 0o600 };
            let id = tree.insert(Inode::new(body, volume, permissions, tree.owner, Timestamp::FIXED));
            if let Some(terminals) = is_terminal.then(|| graft::find(tree, "/dev/pts".as_ref())).flatten()
                && tree.directory(terminals).is_ok()
            {
                tree.link(terminals, [b'0' + number].into(), id);
            }
            tree.hold(id)
        });
        Self {
            stdio,
            inodes,
            input,
            output: streams.output,
            captured: Default::default(),
            terminal: Terminal { session: Some(LAUNCHER), foreground: Some(LAUNCHER), ..Terminal::default() },
        }
    }

    pub fn remembers_all_input(&self) -> bool {
        self.stdio.as_ref().is_none_or(|stdio| stdio.remembers_all_input())
    }

    pub fn note_closed_file(&mut self, file: FileId, position: u64) {
        if self.input.open_file.take_if(|open| *open == file).is_some() {
            self.input.position = position;
        }
    }
}

impl Files {
    /// All that was captured of stream 1 or 2.
    pub fn captured(&self, number: usize, mut skipped: usize) -> Vec<u8> {
        let captured = number.checked_sub(1).and_then(|index| self.streams.captured.get(index));
        let pieces = captured.into_iter().flat_map(|captured| captured.full.iter().chain([&captured.last]));
        let mut bytes = Vec::new();
        for piece in pieces {
            bytes.extend_from_slice(piece.get(skipped..).unwrap_or_default());
            skipped = skipped.saturating_sub(piece.len());
        }
        bytes
    }

    pub(super) fn open_stream(&mut self, number: usize, memory: &mut Memory) -> FileId {
        let id = self.streams.inodes[number];
        let flags = match number {
            _ if self.is_terminal_stream(number as u8) => OpenFlags::READ_WRITE,
            0 => OpenFlags::READ_ONLY,
            _ => OpenFlags::WRITE_ONLY,
        };
        let file = self.open_inode(id, flags.with(OpenFlags::LARGE_FILE, matches!(self.tree[id].body, Body::File(_))));
        if let (Body::File(regular), Some((contents, position))) =
            (&mut self.tree[id].body, self.streams.input.file.clone())
        {
            regular.object.get_or_insert_with(|| memory.create_object(contents.length(), Some(contents)));
            self.file_mut(file).position = position;
            self.streams.input.open_file = Some(file);
        }
        file
    }

    /// Leaves trapbox's own streams as the next program expects them.
    pub(super) fn hand_streams_back(&self) {
        let StandardStreams { stdio, input, .. } = &self.streams;
        stdio.iter().for_each(|stdio| stdio.restore());
        if input.file.is_some() {
            Stdio::leave_input_at(input.open_file.map_or(input.position, |file| self.file(file).position));
        }
    }

    pub(super) fn is_terminal_stream(&self, number: u8) -> bool {
        self.tree[self.streams.inodes[usize::from(number)]].volume == Volume::Devices
    }

    /// Whether reading stream `number` means reading standard input.
    pub(super) fn reads_input(&self, number: u8) -> bool {
        number == 0 || (self.is_terminal_stream(number) && self.is_terminal_stream(0))
    }

    /// Whether what the guest sees of piped input has come to depend on when it was written.
    pub(super) fn has_input_paused(&self) -> bool {
        (self.streams.input.was_silent || self.streams.input.was_cut_short) && !self.is_terminal_stream(0)
    }

    /// Whether a thread has found no input on the host, and none has come since.
    pub fn awaits_host(&self) -> bool {
        self.streams.input.is_awaited
    }

    /// Waits for input up to `timeout` nanoseconds of the host's time, or until trapbox is interrupted.
    pub fn poll_host(&mut self, timeout: Option<u64>) {
        if !self.awaits_host() && !self.locks.waiting_for_host.is_empty() {
            self.await_host_locks(timeout);
        } else if self.await_input(timeout.map(Duration::from_nanos)) {
            self.streams.input.is_awaited = false;
            self.streams.inodes.into_iter().for_each(|id| self.notify(id, Events::READABLE));
        }
    }

    fn await_input(&mut self, patience: Option<Duration>) -> bool {
        let StandardStreams { stdio, input, .. } = &mut self.streams;
        match stdio {
            Some(stdio) if input.given.is_none() && !input.has_ended => {
                input.is_ready = input.is_ready || stdio.await_input(&mut self.journal, input.position, patience);
                input.is_ready
            }
            _ => true,
        }
    }

    fn patience(&self) -> Patience {
        let Input { was_silent, was_cut_short, .. } = self.streams.input;
        Patience {
            for_any: if was_silent || self.is_terminal_stream(0) { Duration::ZERO } else { PATIENCE.for_any },
            for_more: if was_cut_short { PATIENCE_IN_CONVERSATION } else { PATIENCE.for_more },
        }
    }

    pub(super) fn is_input_ready(&mut self) -> bool {
        let is_ready = self.await_input(Some(self.patience().for_any));
        self.streams.input.was_silent |= !is_ready;
        self.streams.input.is_awaited |= !is_ready;
        is_ready
    }

    /// Takes up to `limit` bytes of standard input: none at its end, and `None` where the reader must wait.
    /// `is_alone` says that nothing else could happen in the sandbox meanwhile, so that such a wait can't be seen.
    pub(super) fn read_input(&mut self, limit: usize, is_alone: bool) -> Result<Option<Vec<u8>>, Errno> {
        if self.streams.input.was_silent && !self.is_input_ready() {
            return Ok(None);
        }
        let bytes = self.peek_input(limit)?;
        let input = &mut self.streams.input;
        input.is_ready = false;
        match &bytes {
            Some(bytes) => input.position += bytes.len() as u64,
            None => (input.was_silent, input.is_awaited) = (input.was_silent || !is_alone, true),
        }
        // What follows is a new edge for epoll.
        if bytes.as_ref().is_some_and(|bytes| !bytes.is_empty()) {
            self.notify(self.streams.inodes[0], Events::READABLE);
        }
        Ok(bytes)
    }

    /// What a read of `limit` bytes would give.
    fn peek_input(&mut self, limit: usize) -> Result<Option<Vec<u8>>, Errno> {
        let (is_terminal, patience) = (self.is_terminal_stream(0), self.patience());
        let StandardStreams { stdio, input, .. } = &mut self.streams;
        let (None, Some(stdio), false) = (&input.given, stdio, input.has_ended) else {
            let rest = input.given.as_deref().map_or(&[][..], |given| &given[input.position as usize..]);
            return Ok(Some(rest[..limit.min(rest.len())].to_vec()));
        };
        let mut bytes = vec![0; limit];
        let received = stdio.receive(&mut self.journal, input.position, &mut bytes, patience)?;
        // A terminal's end of input is one keystroke, after which there can be more.
        input.has_ended = received.has_ended && received.count == 0 && !is_terminal;
        input.was_cut_short |= (1..limit).contains(&received.count) && !received.has_ended;
        bytes.truncate(received.count);
        Ok((received.count > 0 || received.has_ended).then_some(bytes))
    }

    /// What `FIONREAD` gives: for a pipe, what a read of its `capacity` would.
    pub(super) fn pending_input(&mut self, capacity: usize) -> Result<u64, Errno> {
        if self.is_terminal_stream(0) {
            return Ok(Stdio::typed_input(&mut self.journal)?);
        }
        let bytes = if self.is_input_ready() { self.peek_input(capacity)? } else { None };
        Ok(bytes.map_or(0, |bytes| bytes.len() as u64))
    }

    pub(super) fn write_output(&mut self, number: u8, bytes: &[u8]) -> Result<(), OutputError> {
        // The host's descriptor may well be open for writing too.
        if number == 0 && !self.is_terminal_stream(0) {
            return Err(OutputError::Failed(Errno::EIO));
        }
        match (self.streams.output, &self.streams.stdio) {
            (Output::Capture { limit }, _) => {
                let captured = &mut self.streams.captured[usize::from(number == 2)];
                let room = (limit - captured.length).min(bytes.len() as u64) as usize;
                captured.push(&bytes[..room]);
                if room < bytes.len() { Err(OutputError::PastLimit(limit)) } else { Ok(()) }
            }
            (Output::Inherit, stdio) => {
                let sent = stdio.as_ref().map_or(Ok(()), |stdio| stdio.send(&mut self.journal, number, bytes));
                sent.map_err(|error| OutputError::Failed(error.into()))
            }
        }
    }

    pub(super) fn host_window_size(&mut self, number: u8) -> Result<(u16, u16), Errno> {
        Ok(self.streams.stdio.as_ref().ok_or(Errno::ENOTTY)?.window_size(&mut self.journal, number)?)
    }

    pub(super) fn configure_host_terminal(&mut self, number: u8, settings: &TerminalSettings) -> Result<(), Errno> {
        Ok(self.streams.stdio.as_ref().ok_or(Errno::ENOTTY)?.configure_terminal(&mut self.journal, number, settings)?)
    }
}
