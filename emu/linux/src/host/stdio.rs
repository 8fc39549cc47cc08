//! trapbox's own standard streams, for a guest that inherits them.

use std::{
    cell::RefCell,
    os::fd::BorrowedFd,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    fs::{self, FileType, SeekFrom},
    io::Errno,
    stdio,
    termios::{self, OptionalActions, SpecialCodeIndex, Termios},
};

use super::{Contents, Host, HostResult, Journal, node::is_kernel_file_system};

/// How often a wait looks at the interrupt flag, should the signal have gone to another host thread.
const WAIT_STEP: Duration = Duration::from_millis(50);
/// Input that the guest has read is kept for replay up to this size.
const MOST_KEPT_INPUT: usize = 64 << 20;

fn stream(number: u8) -> BorrowedFd<'static> {
    [stdio::stdin(), stdio::stdout(), stdio::stderr()][usize::from(number)]
}

/// All that has come from standard input.
#[derive(Default)]
struct Received {
    /// The position of `bytes` in the stream.
    start: u64,
    bytes: Vec<u8>,
}

impl Received {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

/// How long a silence of the host's input is sat out, before the first byte of a read and after it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub for_any: Duration,
    pub for_more: Duration,
}

/// What one [`Stdio::receive`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Input {
    pub count: usize,
    pub has_ended: bool,
}

pub(crate) struct Stdio {
    interrupt: Arc<AtomicBool>,
    terminals: [bool; 3],
    /// Which streams never make a writer wait.
    files: [bool; 3],
    received: RefCell<Received>,
    /// To be put back at the end, whatever becomes of the guest.
    first_settings: RefCell<Option<(u8, Termios)>>,
}

impl Stdio {
    pub fn new(interrupt: Arc<AtomicBool>) -> Self {
        let kinds =
            [0, 1, 2].map(|number| fs::fstat(stream(number)).map(|status| FileType::from_raw_mode(status.st_mode)));
        let terminals = [0, 1, 2].map(|number| {
            kinds[usize::from(number)] == Ok(FileType::CharacterDevice) && termios::isatty(stream(number))
        });
        let files = [0, 1, 2].map(|number| {
            matches!(kinds[number], Ok(FileType::RegularFile | FileType::CharacterDevice)) && !terminals[number]
        });
        let (received, first_settings) = Default::default();
        Self { interrupt, terminals, files, received, first_settings }
    }

    pub fn is_terminal(&self, number: u8) -> bool {
        self.terminals[usize::from(number)]
    }

    pub fn remembers_all_input(&self) -> bool {
        self.received.borrow().start == 0
    }

    /// Standard input's contents and position, where it is a regular file.
    pub fn input_file(host: &Rc<Host>) -> Option<(Rc<Contents>, u64)> {
        let status = fs::fstat(stdio::stdin()).ok()?;
        // Files of the host's /proc have contents but no size.
        if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile
            || is_kernel_file_system(stdio::stdin()).ok()?
        {
            return None;
        }
        let descriptor = rustix::io::fcntl_dupfd_cloexec(stdio::stdin(), 3).ok()?;
        Some((Contents::of_descriptor(host, descriptor, &status), fs::tell(stdio::stdin()).ok()?))
    }

    /// Sets where the next reader of a regular standard input goes on. Nothing can be done about a failure.
    pub fn leave_input_at(position: u64) {
        let _ = fs::seek(stdio::stdin(), SeekFrom::Start(position));
    }

    /// How many bytes can be read at once from standard input, which is a terminal.
    pub fn typed_input(journal: &mut Journal) -> HostResult<u64> {
        journal.perform(|| rustix::io::ioctl_fionread(stdio::stdin()))
    }

    /// Whether a read at `position` would not wait, after waiting up to `patience` for that.
    pub fn await_input(&self, journal: &mut Journal, position: u64, patience: Option<Duration>) -> bool {
        let is_ready =
            || self.received.borrow().end() > position || self.wait(0, PollFlags::IN, patience).unwrap_or(false);
        journal.perform(|| Ok(is_ready().into())) == Ok(1)
    }

    /// Fills `buffer` from `position` on, until the input ends or `patience` runs out. Takes no more from the
    /// host than it is asked for, so that the rest is left to whoever reads next.
    pub fn receive(
        &self,
        journal: &mut Journal,
        position: u64,
        buffer: &mut [u8],
        patience: Patience,
    ) -> HostResult<Input> {
        let outcome = journal.perform(|| {
            let has_ended = self.gather(position, buffer, patience)?;
            let count = self.received.borrow().end().saturating_sub(position).min(buffer.len() as u64);
            // A full buffer is the usual outcome, which the journal stores for free.
            Ok((buffer.len() as u64 - count) << 1 | u64::from(has_ended))
        })?;
        let count = buffer.len().saturating_sub((outcome >> 1) as usize);
        let received = self.received.borrow();
        let start = position.checked_sub(received.start).ok_or(Errno::IO)? as usize;
        buffer[..count].copy_from_slice(received.bytes.get(start..start + count).ok_or(Errno::IO)?);
        Ok(Input { count, has_ended: outcome & 1 == 1 })
    }

    /// Returns whether the input ended.
    fn gather(&self, position: u64, scratch: &mut [u8], patience: Patience) -> HostResult<bool> {
        let mut received = self.received.borrow_mut();
        if received.bytes.len() > MOST_KEPT_INPUT && received.end() == position {
            *received = Received { start: position, bytes: Vec::new() };
        }
        let goal = position + scratch.len() as u64;
        while received.end() < goal {
            let patience = if received.end() > position { patience.for_more } else { patience.for_any };
            if !self.wait(0, PollFlags::IN, Some(patience)).unwrap_or(false) {
                break;
            }
            let wanted = (goal - received.end()).min(scratch.len() as u64) as usize;
            match rustix::io::read(stdio::stdin(), &mut scratch[..wanted]) {
                Ok(0) | Err(Errno::BADF) => return Ok(true),
                Ok(count) => received.bytes.extend_from_slice(&scratch[..count]),
                Err(Errno::INTR | Errno::AGAIN) => continue,
                Err(_) if received.end() > position => break,
                Err(error) => return Err(error),
            }
            if self.is_terminal(0) {
                break;
            }
        }
        Ok(false)
    }

    /// Writes everything, however long the reader takes. Fails with `EINTR` once trapbox is interrupted.
    pub fn send(&self, journal: &mut Journal, number: u8, mut bytes: &[u8]) -> HostResult<()> {
        let send = || {
            while !bytes.is_empty() {
                if !self.files[usize::from(number)] {
                    self.wait(number, PollFlags::OUT, None)?;
                }
                match rustix::io::write(stream(number), bytes) {
                    Ok(0) => return Err(Errno::IO),
                    Ok(count) => bytes = &bytes[count..],
                    Err(Errno::INTR | Errno::AGAIN) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(0)
        };
        journal.perform(send).map(drop)
    }

    fn wait(&self, number: u8, event: PollFlags, patience: Option<Duration>) -> HostResult<bool> {
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        loop {
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            let step = Timespec { tv_sec: 0, tv_nsec: left.min(WAIT_STEP).subsec_nanos().into() };
            match rustix::event::poll(&mut [PollFd::from_borrowed_fd(stream(number), event)], Some(&step)) {
                Ok(1..) => return Ok(true),
                _ if self.interrupt.load(Ordering::Relaxed) => return Err(Errno::INTR),
                Ok(_) if left <= WAIT_STEP => return Ok(false),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Rows and columns.
    pub fn window_size(&self, journal: &mut Journal, number: u8) -> HostResult<(u16, u16)> {
        let packed = journal.perform(|| {
            termios::tcgetwinsize(stream(number)).map(|size| u64::from(size.ws_row) << 16 | u64::from(size.ws_col))
        })?;
        Ok(((packed >> 16) as u16, packed as u16))
    }

    /// Passes on how input is edited and echoed, and nothing else: the guest can't hang the line up or change its
    /// speed, and Ctrl-C stays trapbox's own unless the guest turns signals off.
    pub fn configure_terminal(&self, journal: &mut Journal, number: u8, wanted: &TerminalSettings) -> HostResult<()> {
        let configure = || {
            let mut settings = termios::tcgetattr(stream(number))?;
            self.first_settings.borrow_mut().get_or_insert_with(|| (number, settings.clone()));
            settings.input_modes = termios::InputModes::from_bits_truncate(wanted.input);
            settings.output_modes = termios::OutputModes::from_bits_truncate(wanted.output);
            settings.local_modes = termios::LocalModes::from_bits_truncate(wanted.local);
            // The guest's own clock times its reads.
            settings.special_codes[SpecialCodeIndex::VMIN] = 1;
            settings.special_codes[SpecialCodeIndex::VTIME] = 0;
            termios::tcsetattr(stream(number), OptionalActions::Now, &settings).map(|()| 0)
        };
        journal.perform(configure).map(drop)
    }

    /// Leaves the terminal as the next program expects it. Nothing can be done about a failure.
    pub fn restore(&self) {
        if let Some((number, settings)) = self.first_settings.take() {
            let _ = termios::tcsetattr(stream(number), OptionalActions::Now, &settings);
        }
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        self.restore();
    }
}

/// Linux's `struct termios`, which is the same on all four architectures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TerminalSettings {
    pub input: u32,
    pub output: u32,
    pub control: u32,
    pub local: u32,
    pub characters: [u8; 19],
}

impl Default for TerminalSettings {
    /// Those of a new pseudo-terminal on Linux.
    fn default() -> Self {
        let characters = *b"\x03\x1c\x7f\x15\x04\0\x01\0\x11\x13\x1a\0\x12\x0f\x17\x16\0\0\0";
        Self { input: 0x500, output: 5, control: 0xbf, local: 0x8a3b, characters }
    }
}
