//! The syscalls that send and receive, and their control messages.

use super::{
    LARGEST_ADDRESS, MessageFlags,
    receive::{Receipt, receive},
    send::{Envelope, send},
};
use crate::{
    Errno,
    abi::Encoder,
    errno::require,
    fs::{
        FileId, InodeId,
        calls::{Buffer, conclude},
    },
    net::{address::Family, socket::option},
    syscall::{Call, Names, Subject, Suspend, SysResult, syscalls},
};

#[rustfmt::skip]
const FLAGS: Names = &[
    (0x1, "MSG_OOB"), (0x2, "MSG_PEEK"), (0x20, "MSG_TRUNC"), (0x40, "MSG_DONTWAIT"), (0x80, "MSG_EOR"), (0x100, "MSG_WAITALL"),
    (0x4000, "MSG_NOSIGNAL"), (0x8000, "MSG_MORE"), (0x1_0000, "MSG_WAITFORONE"), (0x4000_0000, "MSG_CMSG_CLOEXEC"),
];
const SCM_RIGHTS: i32 = 1;
const SCM_CREDENTIALS: i32 = 2;
const MOST_FILES: usize = 253;
/// `optmem_max`.
const LARGEST_CONTROL: u64 = 128 << 10;
const MOST_VECTORS: u64 = 1024;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Sending and receiving";
    send(Fd, InBytes, Size, Flags(FLAGS)) => |call| sendto(call, 0);
    sendto(Fd, InBytes, Size, Flags(FLAGS), SocketAddress, Int) => |call| sendto(call, call.args[4]), "no `MSG_OOB`, broadcast or multicast";
    sendmsg(Fd, InMessage, Flags(FLAGS)) => |call| send_message(call, call.args[1], flags(call, 2)), "passes descriptors and credentials; IP's control messages are ignored";
    sendmmsg(Fd, Pointer, Int, Flags(FLAGS)) => |call| each_message(call, send_message, None);
    recv(Fd, OutBytes, Size, Flags(FLAGS)) => |call| recvfrom(call, 0);
    recvfrom(Fd, OutBytes, Size, Flags(FLAGS), Pointer, Pointer) => |call| recvfrom(call, call.args[4]);
    recvmsg(Fd, OutMessage, Flags(FLAGS)) => |call| receive_message(call, call.args[1], flags(call, 2));
    recvmmsg(Fd, Pointer, Int, Flags(FLAGS), InTimespec) => recvmmsg;
    recvmmsg_time64(Fd, Pointer, Int, Flags(FLAGS), InTimespec) => recvmmsg;
};

/// `struct msghdr`, each of whose seven fields takes a word.
struct Header {
    name: u64,
    name_length: u32,
    buffer: Buffer,
    control: u64,
    control_length: u64,
}

impl Header {
    const WORDS: u64 = 7;

    fn read(call: &mut Call<'_>, address: u64) -> Result<Self, Errno> {
        let mut fields = call.decode(address, Self::WORDS as usize * call.arch.word_size())?;
        let (name, name_length, vectors, count) = (fields.word(), fields.i32(), fields.word(), fields.word());
        let name_length =
            if name == 0 { 0 } else { u32::try_from(name_length).map_err(|_| Errno::EINVAL)?.min(LARGEST_ADDRESS) };
        require(count <= MOST_VECTORS, Errno::EMSGSIZE)?;
        Ok(Self {
            name,
            name_length,
            buffer: Buffer::vectors(call, vectors, count)?,
            control: fields.word(),
            control_length: fields.word(),
        })
    }
}

fn flags(call: &Call<'_>, index: usize) -> MessageFlags {
    MessageFlags::from_bits_truncate(call.uint(index))
}

/// The address of the word of this index in a structure.
fn field(call: &Call<'_>, address: u64, index: u64) -> u64 {
    address.wrapping_add(index * call.arch.word_size() as u64)
}

fn send_from(call: &mut Call<'_>, (file, id): (FileId, InodeId), mut buffer: Buffer, envelope: Envelope) -> SysResult {
    buffer.done = call.attempt.progress as usize;
    let may_wait = !envelope.flags.contains(MessageFlags::DONT_WAIT);
    let outcome = send(call, id, &mut buffer, envelope);
    conclude(call, file, buffer.done, outcome, may_wait)
}

fn sendto(call: &mut Call<'_>, address: u64) -> SysResult {
    let socket = call.socket_argument()?;
    let destination = call.read_socket_address(address, if address == 0 { 0 } else { call.uint(5) })?;
    send_from(
        call,
        socket,
        Buffer::span(call.args[1], call.args[2]),
        Envelope { flags: flags(call, 3), destination, files: Vec::new() },
    )
}

fn send_message(call: &mut Call<'_>, address: u64, flags: MessageFlags) -> SysResult {
    let (socket, header) = (call.socket_argument()?, Header::read(call, address)?);
    let destination = call.read_socket_address(header.name, header.name_length)?;
    let mut files = read_control(call, &header)?;
    if call.socket(socket.1).family != Family::Unix {
        files.clear();
    }
    send_from(call, socket, header.buffer, Envelope { flags, destination, files })
}

/// The files that are passed.
fn read_control(call: &mut Call<'_>, header: &Header) -> Result<Vec<FileId>, Errno> {
    require(header.control_length <= LARGEST_CONTROL, Errno::ENOBUFS)?;
    let (total, word_size) = (header.control_length as usize, call.arch.word_size());
    let (mut fields, mut offset, mut files) = (call.decode(header.control, total)?, 0, Vec::new());
    while offset + word_size + 8 <= total {
        let length = fields.seek(offset).word() as usize;
        require((word_size + 8..=total - offset).contains(&length), Errno::EINVAL)?;
        let size = length - word_size - 8;
        match (fields.i32(), fields.i32()) {
            (option::SOCKET, SCM_RIGHTS) => {
                require(files.len() + size / 4 <= MOST_FILES, Errno::EINVAL)?;
                for _ in 0..size / 4 {
                    files.push(call.any_file(fields.i32())?);
                }
            }
            (option::SOCKET, SCM_CREDENTIALS) => {
                require(size == 12, Errno::EINVAL)?;
                require([(); 3].map(|()| fields.u32()) == call.socket_credentials().0, Errno::EPERM)?;
            }
            (option::SOCKET, _) => return Err(Errno::EINVAL),
            _ => {}
        }
        offset += length.next_multiple_of(word_size);
    }
    Ok(files)
}

/// The syscall's result and what came with the bytes, whose files the caller must install or release.
fn receive_into(
    call: &mut Call<'_>,
    file: FileId,
    buffer: &mut Buffer,
    flags: MessageFlags,
) -> Result<(u64, Receipt), Suspend> {
    buffer.done = call.attempt.progress as usize;
    let mut receipt = Receipt::default();
    let outcome = receive(call, file, buffer, flags, &mut receipt);
    let count = conclude(call, file, buffer.done, outcome, !flags.contains(MessageFlags::DONT_WAIT))?;
    Ok((
        receipt.whole_length.filter(|_| flags.contains(MessageFlags::TRUNCATED)).map_or(count, |length| length as u64),
        receipt,
    ))
}

fn write_sender(
    call: &mut Call<'_>,
    id: InodeId,
    receipt: &Receipt,
    address: u64,
    length_address: u64,
) -> Result<(), Errno> {
    let sender = receipt.sender.as_ref().map(|sender| sender.encode(call.socket(id).family)).unwrap_or_default();
    if address == 0 { Ok(()) } else { call.write_socket_address(address, length_address, &sender) }
}

fn recvfrom(call: &mut Call<'_>, address: u64) -> SysResult {
    let socket = call.socket_argument()?;
    let (count, mut receipt) =
        receive_into(call, socket.0, &mut Buffer::span(call.args[1], call.args[2]), flags(call, 3))?;
    receipt.release_files(call);
    write_sender(call, socket.1, &receipt, address, call.args[5])?;
    Ok(count)
}

fn receive_message(call: &mut Call<'_>, address: u64, flags: MessageFlags) -> SysResult {
    let (socket, mut header) = (call.socket_argument()?, Header::read(call, address)?);
    let (count, receipt) = receive_into(call, socket.0, &mut header.buffer, flags)?;
    let room = if header.control == 0 { 0 } else { header.control_length.min(LARGEST_CONTROL) as usize };
    let mut control = Control { bytes: Vec::new(), room, is_truncated: false };
    if let Some(credentials) = receipt.credentials.filter(|_| {
        call.socket(socket.1).family == Family::Unix && call.socket(socket.1).option(option::PASS_CREDENTIALS) != 0
    }) {
        control.add(call, SCM_CREDENTIALS, &credentials.0);
    }
    control.add_files(call, &receipt.files, flags.contains(MessageFlags::CLOSE_ON_EXEC));
    let mut returned = flags & MessageFlags::CLOSE_ON_EXEC;
    returned.set(MessageFlags::TRUNCATED, receipt.whole_length.is_some());
    returned.set(MessageFlags::CONTROL_TRUNCATED, control.is_truncated);
    write_sender(call, socket.1, &receipt, header.name, field(call, address, 1))?;
    call.write(header.control, &control.bytes)?;
    call.encode(field(call, address, 5), |out| out.word(control.bytes.len() as u64).u32(returned.bits()))?;
    Ok(count)
}

/// The control messages that a receiver gets.
struct Control {
    bytes: Vec<u8>,
    room: usize,
    is_truncated: bool,
}

impl Control {
    /// How many 32-bit values the next message can hold.
    fn capacity(&self, call: &Call<'_>) -> usize {
        (self.room - self.bytes.len()).saturating_sub(call.arch.word_size() + 8) / 4
    }

    fn add(&mut self, call: &Call<'_>, kind: i32, values: &[u32]) {
        let (word_size, left) = (call.arch.word_size(), self.room - self.bytes.len());
        let length = word_size + 8 + 4 * values.len();
        self.is_truncated |= length > left;
        if left >= word_size + 8 {
            let header = Encoder::new(call.arch).word(length.min(left) as u64).i32(option::SOCKET).i32(kind);
            self.bytes.extend(values.iter().copied().fold(header, Encoder::u32).align(word_size).finish());
            self.bytes.truncate(self.room);
        }
    }

    /// Files for which there is no room, here or in the table, are closed.
    fn add_files(&mut self, call: &mut Call<'_>, files: &[FileId], close_on_exec: bool) {
        let mut numbers = Vec::new();
        for &file in files {
            match (numbers.len() < self.capacity(call)).then(|| call.free_descriptor(0)) {
                Some(Ok(number)) => numbers.push(call.install_at(number, file, close_on_exec) as u32),
                _ => call.release(file),
            }
        }
        self.is_truncated |= numbers.len() < files.len();
        if !numbers.is_empty() {
            self.add(call, SCM_RIGHTS, &numbers);
        }
    }
}

/// As on Linux, the timeout ends no wait: it is looked at only after each message.
fn recvmmsg(call: &mut Call<'_>) -> SysResult {
    let deadline = call.read_timeout(call.args[4])?.map(|timeout| call.deadline_after(timeout));
    let count = each_message(call, receive_message, deadline)?;
    if let Some(deadline) = deadline {
        call.write_timespec(call.args[4], deadline.saturating_sub(call.kernel.nanoseconds()))?;
    }
    Ok(count)
}

/// `struct mmsghdr` is a header and a word for the result. The high half of the attempt's progress counts messages.
fn each_message(
    call: &mut Call<'_>,
    transfer: fn(&mut Call<'_>, u64, MessageFlags) -> SysResult,
    deadline: Option<u64>,
) -> SysResult {
    call.socket_argument()?;
    let (count, first, mut flags) =
        (u64::from(call.uint(2)).min(MOST_VECTORS), call.attempt.progress >> 32, flags(call, 3));
    call.attempt.progress &= u64::from(u32::MAX);
    for index in first..count {
        if index > 0 && (flags.contains(MessageFlags::WAIT_FOR_ONE) || call.is_interrupted()) {
            flags |= MessageFlags::DONT_WAIT;
        }
        let address = field(call, call.args[1], index * (Header::WORDS + 1));
        match transfer(call, address, flags) {
            Ok(length) => call.write_u32(field(call, address, Header::WORDS), length as u32)?,
            Err(Suspend::Failed(_)) if index > 0 => return Ok(index),
            Err(stop) => {
                call.attempt.progress |= index << 32;
                return Err(stop);
            }
        }
        call.attempt.progress = 0;
        if call.has_passed(deadline) {
            return Ok(index + 1);
        }
    }
    Ok(count)
}
