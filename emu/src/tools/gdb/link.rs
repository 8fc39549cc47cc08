//! The connection to the debugger. A thread reads it, so that Ctrl-C also reaches a guest that waits for input.

use std::{
    cell::RefCell,
    io::{self, BufReader, Read},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{PACKET_SIZE, wire::Wire};
use crate::Error;

/// How often a wait looks whether trapbox itself has been interrupted.
const PATIENCE: Duration = Duration::from_millis(20);
const CTRL_C: u8 = 3;
/// gdb sends this every two seconds while it waits, as for a `monitor` command that replays. TCP has lost nothing.
const RESEND: u8 = b'-';
/// With `$`, `#` and the checksum. gdbstub by itself would take a packet of any length.
const LONGEST_MESSAGE: usize = PACKET_SIZE + 4;
const QUEUED_MESSAGES: usize = 64;
/// Of a message that is quoted in an error.
const QUOTED_BYTES: usize = 40;

pub(super) fn broken(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => disconnected(),
        _ => Error::host(format!("the connection to the debugger failed: {error}")),
    }
}

fn disconnected() -> Error {
    Error::host("the debugger disconnected without `detach` or `kill`, so the run ends here")
}

/// Tells the debugger's interrupts from those that are meant for trapbox. Both stop the kernel by the same flag.
#[derive(Clone)]
pub(super) struct Attention {
    interrupt: Arc<AtomicBool>,
    is_debuggers: Arc<Mutex<bool>>,
}

impl Attention {
    fn request(&self) {
        let mut is_debuggers = self.is_debuggers.lock().unwrap_or_else(PoisonError::into_inner);
        *is_debuggers |= !self.interrupt.swap(true, Ordering::Relaxed);
    }

    /// Whether the debugger has asked for a stop. The kernel may then go on again.
    pub fn take(&self) -> bool {
        let mut is_debuggers = self.is_debuggers.lock().unwrap_or_else(PoisonError::into_inner);
        if *is_debuggers {
            self.interrupt.store(false, Ordering::Relaxed);
        }
        std::mem::take(&mut is_debuggers)
    }

    fn must_quit(&self) -> bool {
        let is_debuggers = self.is_debuggers.lock().unwrap_or_else(PoisonError::into_inner);
        !*is_debuggers && self.interrupt.load(Ordering::Relaxed)
    }
}

pub(super) enum Incoming {
    /// A packet, or a byte that stands outside any.
    Bytes(Vec<u8>),
    /// trapbox itself has been interrupted.
    Quit,
}

/// The receiving side.
pub(super) struct Link {
    stream: TcpStream,
    messages: Option<Receiver<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    attention: Attention,
    last: RefCell<Vec<u8>>,
}

impl Link {
    /// `None` where trapbox is interrupted before a debugger comes.
    pub fn accept(listener: TcpListener, interrupt: &Arc<AtomicBool>) -> Result<Option<(Self, Wire)>, Error> {
        listener.set_nonblocking(true).map_err(broken)?;
        let stream = loop {
            match listener.accept() {
                Ok((stream, _)) => break stream,
                Err(_) if interrupt.load(Ordering::Relaxed) => return Ok(None),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(PATIENCE),
                Err(error) => return Err(broken(error)),
            }
        };
        Self::over(stream, interrupt).map(Some).map_err(broken)
    }

    fn over(stream: TcpStream, interrupt: &Arc<AtomicBool>) -> io::Result<(Self, Wire)> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        let attention = Attention { interrupt: Arc::clone(interrupt), is_debuggers: Arc::default() };
        let (sender, messages) = mpsc::sync_channel(QUEUED_MESSAGES);
        let wire = Wire::new(stream.try_clone()?);
        let (input, alarm) = (stream.try_clone()?, attention.clone());
        let reader = thread::Builder::new().spawn(move || read_messages(input, &sender, &alarm))?;
        Ok((Self { stream, messages: Some(messages), reader: Some(reader), attention, last: RefCell::default() }, wire))
    }

    pub fn attention(&self) -> Attention {
        self.attention.clone()
    }

    pub fn receive(&self) -> Result<Incoming, Error> {
        while let Some(messages) = self.messages.as_ref().filter(|_| !self.attention.must_quit()) {
            match messages.recv_timeout(PATIENCE) {
                Ok(message) if message.len() > LONGEST_MESSAGE => {
                    return Err(Error::invalid(format!("the debugger sent a packet of more than {PACKET_SIZE} bytes")));
                }
                Ok(message) => {
                    self.last.replace(message.iter().take(QUOTED_BYTES).copied().collect());
                    return Ok(Incoming::Bytes(message));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(disconnected()),
            }
        }
        Ok(Incoming::Quit)
    }

    pub fn last_message(&self) -> String {
        format!("\"{}\"", self.last.borrow().escape_ascii())
    }
}

impl Drop for Link {
    /// The guest may run on, so no interrupt of the reader's may be left behind.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Read);
        self.messages = None;
        let _ = self.reader.take().map(JoinHandle::join);
        self.attention.take();
    }
}

/// Cuts the stream into messages. Only between packets does the byte 3 mean Ctrl-C.
fn read_messages(stream: TcpStream, messages: &SyncSender<Vec<u8>>, attention: &Attention) {
    let mut message = Vec::new();
    for byte in BufReader::new(stream).bytes().map_while(Result::ok) {
        match byte {
            CTRL_C if message.is_empty() => {
                attention.request();
                continue;
            }
            RESEND if message.is_empty() => continue,
            _ => message.push(byte),
        }
        let is_whole =
            message[0] != b'$' || matches!(message[..], [_, .., b'#', _, _]) || message.len() > LONGEST_MESSAGE;
        if is_whole && messages.send(std::mem::take(&mut message)).is_err() {
            return;
        }
    }
    // A guest that runs must stop, so that the end of the connection is noticed.
    attention.request();
}
