//! Terminals, and the line discipline of pseudo-terminals. Those exist only inside the sandbox.

use std::{collections::VecDeque, rc::Rc};

use super::{Body, Events, Files, Inode, InodeId, Volume, graft, names::Author, queue::ByteQueue};
use crate::{Errno, Pid, Signal, host::TerminalSettings};

/// About what either side of a pseudo-terminal buffers on Linux.
const CAPACITY: usize = 12 << 10;
/// With its end.
const LONGEST_LINE: usize = 4096;
/// Lower numbers in `/dev/pts` are for the standard streams.
const FIRST_PTY: u32 = 3;
const MOST_PTYS: u32 = 256;

const ISTRIP: u32 = 0x20;
const INLCR: u32 = 0x40;
const IGNCR: u32 = 0x80;
const ICRNL: u32 = 0x100;
const IXON: u32 = 0x400;
const OPOST: u32 = 0x1;
const ONLCR: u32 = 0x4;
const OCRNL: u32 = 0x8;
const ISIG: u32 = 0x1;
const ICANON: u32 = 0x2;
const ECHO: u32 = 0x8;
const ECHOE: u32 = 0x10;
const ECHOK: u32 = 0x20;
const ECHONL: u32 = 0x40;
const NOFLSH: u32 = 0x80;
const ECHOCTL: u32 = 0x200;
const ECHOKE: u32 = 0x800;
const IEXTEN: u32 = 0x8000;

const VERASE: usize = 2;
const VKILL: usize = 3;
const VEOF: usize = 4;
const VTIME: usize = 5;
const VMIN: usize = 6;
const VSTART: usize = 8;
const VSTOP: usize = 9;
const VEOL: usize = 11;
const VWERASE: usize = 14;
const VLNEXT: usize = 15;
const VEOL2: usize = 16;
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
    /// Whether all of these local modes are on.
    fn has(&self, modes: u32) -> bool {
        self.settings.local & modes == modes
    }

    /// How many bytes a read waits for.
    pub fn least_input(&self) -> usize {
        if self.has(ICANON) { 1 } else { usize::from(self.settings.characters[VMIN]).max(1) }
    }

    /// After how many nanoseconds a read gives up that has `count` bytes so far.
    pub fn read_timeout(&self, count: usize) -> Option<u64> {
        let [least, tenths] = [VMIN, VTIME].map(|index| self.settings.characters[index]);
        (!self.has(ICANON) && (least == 0 || (count > 0 && tenths > 0))).then(|| u64::from(tenths) * 100_000_000)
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
    /// Whether the last key was `VLNEXT`.
    is_quoting: bool,
    /// Whether `VSTOP` holds up the slave's writes.
    is_stopped: bool,
}

impl Pty {
    fn is_canonical(&self) -> bool {
        self.terminal.has(ICANON)
    }

    pub fn pending_input(&self) -> usize {
        self.lines.iter().map(Vec::len).sum::<usize>() + if self.is_canonical() { 0 } else { self.unfinished.len() }
    }

    pub fn has_input(&self) -> bool {
        !self.lines.is_empty() || self.pending_input() > 0
    }

    /// For `poll`.
    pub fn is_readable(&self) -> bool {
        let least = self.terminal.least_input();
        self.has_input() && (least == 1 || self.terminal.read_timeout(1).is_some() || self.pending_input() >= least)
    }

    pub fn output_room(&self) -> usize {
        if self.is_stopped { 0 } else { CAPACITY.saturating_sub(self.output.len()) }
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
        let has = |mode| self.terminal.settings.output & (OPOST | mode) == OPOST | mode;
        for byte in bytes {
            self.output.push(match byte {
                b'\n' if has(ONLCR) => b"\r\n",
                b'\r' if has(OCRNL) => b"\n",
                _ => std::slice::from_ref(byte),
            });
        }
    }

    /// What the master writes. Returns the signal that the key sends to the foreground.
    pub fn type_key(&mut self, key: u8) -> Option<Signal> {
        let has = {
            let input = self.terminal.settings.input;
            move |mode| input & mode != 0
        };
        let key = if has(ISTRIP) { key & 0x7f } else { key };
        let signal = SIGNAL_KEYS.iter().find(|row| self.terminal.has(ISIG) && self.is(key, row.0)).map(|row| row.1);
        match key {
            _ if std::mem::take(&mut self.is_quoting) => self.add_key(key),
            _ if has(IXON) && (self.is(key, VSTART) || self.is(key, VSTOP)) => self.is_stopped = !self.is(key, VSTART),
            _ if signal.is_some() => {
                if !self.terminal.has(NOFLSH) {
                    self.discard_input();
                    self.output = ByteQueue::default();
                }
                self.is_stopped = false;
                self.echo_key(key);
                return signal;
            }
            b'\r' if has(IGNCR) => {}
            b'\r' if has(ICRNL) => self.edit(b'\n'),
            b'\n' if has(INLCR) => self.edit(b'\r'),
            _ => self.edit(key),
        }
        None
    }

    /// Whether `key` is the special character of this index.
    fn is(&self, key: u8, index: usize) -> bool {
        key != 0 && key == self.terminal.settings.characters[index]
    }

    fn edit(&mut self, key: u8) {
        let is_extended = |index| self.terminal.has(IEXTEN) && self.is(key, index);
        match key {
            _ if !self.is_canonical() => self.add_key(key),
            _ if self.is(key, VERASE) => self.erase(key, 1, self.terminal.has(ECHOE)),
            _ if is_extended(VWERASE) => self.erase(key, last_word_length(&self.unfinished), true),
            _ if self.is(key, VKILL) => self.erase(key, LONGEST_LINE, self.terminal.has(ECHOE | ECHOK | ECHOKE)),
            _ if is_extended(VLNEXT) => {
                self.is_quoting = true;
                self.echo(if self.terminal.has(ECHOCTL) { b"^\x08" } else { b"" });
            }
            _ if self.is(key, VEOF) => self.finish_line(),
            _ if key == b'\n' || self.is(key, VEOL) || is_extended(VEOL2) => {
                self.unfinished.push(key);
                self.echo_key(key);
                if key == b'\n' && self.terminal.has(ECHONL) && !self.terminal.has(ECHO) && self.output_room() > 0 {
                    self.show(b"\n");
                }
                self.finish_line();
            }
            _ => self.add_key(key),
        }
    }

    fn add_key(&mut self, key: u8) {
        if self.unfinished.len() < LONGEST_LINE - 1 || !self.is_canonical() {
            self.unfinished.push(key);
        }
        self.echo_key(key);
    }

    /// Takes back up to `count` keys, and echoes that by rubbing them out or else by showing `key`.
    fn erase(&mut self, key: u8, count: usize, rubs_out: bool) {
        let erased = self.unfinished.split_off(self.unfinished.len().saturating_sub(count));
        if rubs_out {
            let columns = erased.iter().map(|&key| 1 + usize::from(self.is_spelled_out(key))).sum();
            self.echo(&b"\x08 \x08".repeat(columns));
        } else if !erased.is_empty() {
            self.echo_key(key);
            self.echo(if self.is(key, VKILL) && self.terminal.has(ECHOK) { b"\n" } else { b"" });
        }
    }

    fn finish_line(&mut self) {
        // A copy has no spare capacity.
        Rc::make_mut(&mut self.lines).push_back(self.unfinished.clone());
        self.unfinished.clear();
    }

    fn is_spelled_out(&self, key: u8) -> bool {
        self.terminal.has(ECHOCTL) && key.is_ascii_control() && !matches!(key, b'\n' | b'\t')
    }

    fn echo_key(&mut self, key: u8) {
        if self.is_spelled_out(key) { self.echo(&[b'^', key ^ 0x40]) } else { self.echo(&[key]) }
    }

    fn echo(&mut self, bytes: &[u8]) {
        if self.terminal.has(ECHO) && self.output.len() + bytes.len() < 2 * CAPACITY {
            self.show(bytes);
        }
    }
}

/// With all that follows the word.
fn last_word_length(line: &[u8]) -> usize {
    let is_in_word = |key: &&u8| key.is_ascii_alphanumeric() || **key == b'_';
    line.len() - line.iter().rev().skip_while(|key| !is_in_word(key)).skip_while(is_in_word).count()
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
        let (terminal, output, lines, unfinished, was_slave_opened, is_quoting, is_stopped) = Default::default();
        let pty = Pty {
            terminal,
            index,
            slave,
            is_locked: true,
            was_slave_opened,
            output,
            lines,
            unfinished,
            is_quoting,
            is_stopped,
        };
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
        let Pty { slave, index, terminal, .. } = *self.pty(master);
        if let Some(leader) = terminal.session {
            self.signal_hang_up(leader);
        }
        self.tree[slave].body = Body::PtySlave { master: None, index };
        self.notify(slave, Events::all());
        self.tree.unlink(self.tree.parent(slave), index.to_string().as_bytes(), slave);
    }
}
