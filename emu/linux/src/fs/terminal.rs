//! Terminals, and the line discipline of pseudo-terminals. Those exist only inside the sandbox.

use std::{collections::VecDeque, rc::Rc};

use super::{Body, Events, Files, Inode, InodeId, Volume, graft, names::Author, pipe::ByteQueue};
use crate::{Errno, Pid, Signal, host::TerminalSettings};

/// What either side of a pseudo-terminal buffers.
pub(super) const CAPACITY: usize = 4096;
/// Lower numbers in `/dev/pts` are for the standard streams.
const FIRST_PTY: u32 = 3;
const MOST_PTYS: u32 = 4096;

const INLCR: u32 = 0x40;
const IGNCR: u32 = 0x80;
const ICRNL: u32 = 0x100;
const OPOST: u32 = 0x1;
const ONLCR: u32 = 0x4;
const ISIG: u32 = 0x1;
const ICANON: u32 = 0x2;
const ECHO: u32 = 0x8;
const ECHOCTL: u32 = 0x200;

const VERASE: usize = 2;
const VKILL: usize = 3;
const VEOF: usize = 4;
/// The indexes of `VINTR`, `VQUIT` and `VSUSP`, with the signals that they send.
const SIGNAL_KEYS: [(usize, Signal); 3] = [(0, Signal::INT), (1, Signal::QUIT), (10, Signal::TSTP)];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terminal {
    pub settings: TerminalSettings,
    /// `struct winsize`, once the guest has set it.
    pub window: Option<[u8; 8]>,
    /// The session that it controls, and the process group in the foreground.
    pub session: Option<Pid>,
    pub foreground: Option<Pid>,
}

impl Terminal {
    /// After how many nanoseconds a read that finds nothing gives up.
    pub fn read_timeout(&self) -> Option<u64> {
        let TerminalSettings { local, characters, .. } = self.settings;
        (local & ICANON == 0 && characters[TerminalSettings::MIN] == 0)
            .then(|| u64::from(characters[TerminalSettings::TIME]) * 100_000_000)
    }
}

#[derive(Clone)]
pub(crate) struct Pty {
    pub terminal: Terminal,
    pub index: u32,
    pub slave: InodeId,
    pub is_locked: bool,
    pub was_slave_opened: bool,
    /// For the master to read.
    pub output: ByteQueue,
    /// For the slave to read. In canonical mode a read takes one at most, and an empty one is the end of input.
    lines: Rc<VecDeque<Vec<u8>>>,
    /// What has been typed since the last line.
    unfinished: Vec<u8>,
}

impl Pty {
    fn is_canonical(&self) -> bool {
        self.terminal.settings.local & ICANON != 0
    }

    pub fn pending_input(&self) -> usize {
        self.lines.iter().map(Vec::len).sum::<usize>() + if self.is_canonical() { 0 } else { self.unfinished.len() }
    }

    pub fn has_input(&self) -> bool {
        !self.lines.is_empty() || self.pending_input() > 0
    }

    pub fn input_room(&self) -> usize {
        CAPACITY.saturating_sub(self.pending_input() + self.lines.len())
    }

    pub fn take_input(&mut self, limit: usize) -> Vec<u8> {
        let is_canonical = self.is_canonical();
        let lines = Rc::make_mut(&mut self.lines);
        let mut bytes = if is_canonical {
            lines.pop_front().unwrap_or_default()
        } else {
            lines.drain(..).flatten().chain(self.unfinished.drain(..)).collect()
        };
        if bytes.len() > limit {
            lines.push_front(bytes.split_off(limit));
        }
        bytes
    }

    pub fn discard_input(&mut self) {
        (self.lines, self.unfinished) = Default::default();
    }

    /// What the slave writes, or the echo.
    pub fn show(&mut self, bytes: &[u8]) {
        let expands = self.terminal.settings.output & (OPOST | ONLCR) == OPOST | ONLCR;
        for &byte in bytes {
            self.output.push(if byte == b'\n' && expands { b"\r\n" } else { std::slice::from_ref(&byte) });
        }
    }

    /// What the master writes. Returns the signal that the key sends to the foreground.
    pub fn type_key(&mut self, key: u8) -> Option<Signal> {
        let TerminalSettings { input, local, characters, .. } = self.terminal.settings;
        let key = match key {
            b'\r' if input & IGNCR != 0 => return None,
            b'\r' if input & ICRNL != 0 => b'\n',
            b'\n' if input & INLCR != 0 => b'\r',
            _ => key,
        };
        let is = |index: usize| key != 0 && key == characters[index];
        if let Some(&(_, signal)) = SIGNAL_KEYS.iter().find(|&&(index, _)| local & ISIG != 0 && is(index)) {
            self.discard_input();
            self.echo_key(key);
            return Some(signal);
        }
        if self.is_canonical() && (is(VERASE) || is(VKILL)) {
            for _ in 0..self.unfinished.len().min(if is(VKILL) { CAPACITY } else { 1 }) {
                self.unfinished.pop();
                self.echo(b"\x08 \x08");
            }
        } else if self.is_canonical() && is(VEOF) {
            self.finish_line();
        } else if self.unfinished.len() < CAPACITY - 1 || key == b'\n' || !self.is_canonical() {
            self.unfinished.push(key);
            self.echo_key(key);
            if self.is_canonical() && key == b'\n' {
                self.finish_line();
            }
        }
        None
    }

    fn finish_line(&mut self) {
        Rc::make_mut(&mut self.lines).push_back(std::mem::take(&mut self.unfinished));
    }

    fn echo_key(&mut self, key: u8) {
        let is_spelled_out =
            self.terminal.settings.local & ECHOCTL != 0 && key.is_ascii_control() && !matches!(key, b'\n' | b'\t');
        if is_spelled_out { self.echo(&[b'^', key ^ 0x40]) } else { self.echo(&[key]) }
    }

    fn echo(&mut self, bytes: &[u8]) {
        if self.terminal.settings.local & ECHO != 0 && self.output.len() < 2 * CAPACITY {
            self.show(bytes);
        }
    }
}

impl Files {
    /// Returns the master, which the caller goes on to open.
    pub(super) fn create_pty(&mut self, author: Author) -> Result<InodeId, Errno> {
        let directory = graft::find(&mut self.tree, "/dev/pts".as_ref()).ok_or(Errno::ENODEV)?;
        let taken = &self.tree.directory(directory)?.entries;
        let index = (FIRST_PTY..MOST_PTYS)
            .find(|index| !taken.contains_key(index.to_string().as_bytes()))
            .ok_or(Errno::ENOSPC)?;
        let inode = |body| Inode::new(body, Volume::Devices, 0o620, author.who, author.now);
        // Only closing the master removes it.
        let slave = self.tree.insert(Inode { is_mount_point: true, ..inode(Body::PtySlave { master: None, index }) });
        self.tree.link(directory, index.to_string().as_bytes().into(), slave);
        let (terminal, output, lines, unfinished) = Default::default();
        let pty = Pty { terminal, index, slave, is_locked: true, was_slave_opened: false, output, lines, unfinished };
        let master = self.tree.insert(inode(Body::PtyMaster(Box::new(pty))));
        self.tree[slave].body = Body::PtySlave { master: Some(master), index };
        Ok(master)
    }

    pub(super) fn pty(&self, master: InodeId) -> &Pty {
        let Body::PtyMaster(pty) = &self.tree[master].body else { unreachable!("callers have checked the kind") };
        pty
    }

    pub(super) fn pty_mut(&mut self, master: InodeId) -> &mut Pty {
        let Body::PtyMaster(pty) = &mut self.tree[master].body else { unreachable!("callers have checked the kind") };
        pty
    }

    pub(super) fn close_pty(&mut self, master: InodeId) {
        let Pty { slave, index, .. } = *self.pty(master);
        self.tree[slave].body = Body::PtySlave { master: None, index };
        self.notify(slave, Events::all());
        self.tree.unlink(self.tree.parent(slave), index.to_string().as_bytes(), slave);
    }
}
