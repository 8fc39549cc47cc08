//! The sending side of the connection, where gdbstub's packets can be amended with what it has no means to say.

use std::{
    io::{self, Write},
    net::TcpStream,
};

/// Bodies are as they travel, with binary data escaped.
pub(super) enum Amendment {
    Replace(Vec<u8>),
    Append(&'static str),
}

pub(super) struct Wire {
    stream: TcpStream,
    /// What gdbstub has written since its last flush.
    unsent: Vec<u8>,
    /// For its next packet.
    pub amendment: Option<Amendment>,
}

impl Wire {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, unsent: Vec::new(), amendment: None }
    }

    pub fn send(&mut self, body: &[u8]) -> io::Result<()> {
        let checksum = body.iter().copied().fold(0, u8::wrapping_add);
        self.unsent.extend([b"$", body, format!("#{checksum:02x}").as_bytes()].concat());
        self.send_unsent()
    }

    fn send_unsent(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.unsent))
    }
}

impl gdbstub::conn::Connection for Wire {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.unsent.push(byte);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        // An acknowledgement may come before the packet, or alone.
        let start = self.unsent.iter().position(|&byte| byte == b'$');
        let Some((start, amendment)) = start.and_then(|start| Some((start, self.amendment.take()?))) else {
            return self.send_unsent();
        };
        let packet = self.unsent.split_off(start);
        match amendment {
            Amendment::Replace(body) => self.send(&body),
            Amendment::Append(more) => self.send(&[body_of(&packet).unwrap_or_default(), more.as_bytes()].concat()),
        }
    }
}

pub(super) fn body_of(packet: &[u8]) -> Option<&[u8]> {
    if let [b'$', body @ .., b'#', _, _] = packet { Some(body) } else { None }
}

pub(super) fn escape(data: &[u8]) -> impl Iterator<Item = u8> {
    data.iter().flat_map(|&byte| if b"#$}*".contains(&byte) { vec![b'}', byte ^ 0x20] } else { vec![byte] })
}
