//! The one network interface, `lo`, as netlink and `ioctl` describe it.

use std::net::{Ipv4Addr, Ipv6Addr};

use trapbox_machine::Arch;

use super::send::deliver;
use crate::{
    Errno,
    abi::{Decoder, Encoder},
    errno::require,
    fs::{InodeId, calls::Buffer},
    net::{
        address::{Address, Family},
        socket::DEFAULT_BUFFER,
    },
    syscall::Call,
};

const NAME: &[u8] = b"lo\0";
const INDEX: u32 = 1;
const MTU: u32 = 65_536;
/// Up, loopback, running, and with its lower layer up.
const FLAGS: u32 = 0x1_0049;
const ARPHRD_LOOPBACK: u16 = 772;
/// Of the name that a `struct ifreq` starts with.
const NAME_SIZE: usize = 16;

const SIOCOUTQ: u32 = 0x5411;
const SIOCATMARK: u32 = 0x8905;
const SIOCGIFNAME: u32 = 0x8910;
const SIOCGIFCONF: u32 = 0x8912;
const SIOCGIFFLAGS: u32 = 0x8913;
const SIOCGIFADDR: u32 = 0x8915;
const SIOCGIFNETMASK: u32 = 0x891b;
const SIOCGIFMTU: u32 = 0x8921;
const SIOCGIFHWADDR: u32 = 0x8927;
const SIOCGIFINDEX: u32 = 0x8933;

const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const RTM_NEWLINK: u16 = 16;
const RTM_GETLINK: u16 = 18;
const RTM_NEWADDR: u16 = 20;
const RTM_GETADDR: u16 = 22;
const RTM_GETROUTE: u16 = 26;
const NLM_F_MULTI: u16 = 2;
const NLM_F_DUMP: u16 = 0x300;
const HEADER_SIZE: usize = 16;

fn socket_address(ip: Ipv4Addr) -> Vec<u8> {
    Address::Ip((ip, 0).into()).encode(Family::V4)
}

pub(crate) fn ioctl(call: &mut Call<'_>, id: InodeId, request: u32, address: u64) -> Result<(), Errno> {
    let out = Encoder::new(call.arch);
    let answer = match request {
        // What is sent has arrived.
        SIOCOUTQ | SIOCATMARK => return call.write_u32(address, 0),
        SIOCGIFNAME => {
            require(call.read_u32(address.wrapping_add(NAME_SIZE as u64))? == INDEX, Errno::ENODEV)?;
            return call.write(address, NAME);
        }
        SIOCGIFCONF => return list_interfaces(call, address),
        SIOCGIFFLAGS => out.u16(FLAGS as u16),
        SIOCGIFADDR if call.socket(id).family == Family::V4 => out.bytes(&socket_address(Ipv4Addr::LOCALHOST)),
        SIOCGIFNETMASK if call.socket(id).family == Family::V4 => {
            out.bytes(&socket_address(Ipv4Addr::new(255, 0, 0, 0)))
        }
        SIOCGIFMTU => out.u32(MTU),
        SIOCGIFHWADDR => out.u16(ARPHRD_LOOPBACK).pad_to(16),
        SIOCGIFINDEX => out.u32(INDEX),
        _ => return Err(Errno::ENOTTY),
    };
    require(call.read_bytes(address, NAME_SIZE)?.starts_with(NAME), Errno::ENODEV)?;
    call.write(address.wrapping_add(NAME_SIZE as u64), &answer.finish())
}

fn list_interfaces(call: &mut Call<'_>, address: u64) -> Result<(), Errno> {
    let word_size = call.arch.word_size();
    let mut fields = call.decode(address, 2 * word_size)?;
    let (room, list, size) = (fields.i32(), fields.word(), NAME_SIZE + 8 + 2 * word_size);
    let fits = room >= size as i32;
    if list != 0 && fits {
        call.encode(list, |out| {
            out.bytes(NAME).pad_to(NAME_SIZE).bytes(&socket_address(Ipv4Addr::LOCALHOST)).pad_to(size)
        })?;
    }
    call.write_u32(address, if list == 0 || fits { size as u32 } else { 0 })
}

fn attribute(out: Encoder, kind: u16, value: &[u8]) -> Encoder {
    out.u16(4 + value.len() as u16).u16(kind).bytes(value).align(4)
}

/// `struct ifinfomsg`, then the name, the MTU and the hardware address.
fn link(out: Encoder) -> Vec<u8> {
    let out = out.u16(0).u16(ARPHRD_LOOPBACK).u32(INDEX).u32(FLAGS).u32(0);
    attribute(attribute(attribute(out, 3, NAME), 4, &MTU.to_le_bytes()), 1, &[0; 6]).finish()
}

/// `struct ifaddrmsg` for a permanent address of the host's scope, then the address.
fn address(out: Encoder, family: Family) -> Vec<u8> {
    let out = out.u8(family as u8).u8(if family == Family::V4 { 8 } else { 128 }).u8(0x80).u8(254).u32(INDEX);
    if family == Family::V6 {
        return attribute(out, 1, &Ipv6Addr::LOCALHOST.octets()).finish();
    }
    let ip = Ipv4Addr::LOCALHOST.octets();
    attribute(attribute(attribute(out, 1, &ip), 2, &ip), 3, NAME).finish()
}

/// Answers requests to list links, addresses and routes, which is what `getifaddrs` and its like make.
pub(super) fn answer_netlink(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Result<(), Errno> {
    require((HEADER_SIZE..=Buffer::CHUNK).contains(&buffer.length()), Errno::EINVAL)?;
    require(call.socket(id).queued < DEFAULT_BUFFER, Errno::ENOBUFS)?;
    let (request, arch) = (buffer.take_rest(call)?, call.arch);
    let port = match call.socket(id).local {
        Address::Netlink(port @ 1..) => port,
        _ => call.pid.0,
    };
    call.socket_mut(id).local = Address::Netlink(port);
    for bytes in answers(arch, &request, port).into_iter().filter(|bytes| !bytes.is_empty()) {
        deliver(call, Address::Netlink(0), id, bytes, &[]);
    }
    Ok(())
}

fn answers(arch: Arch, request: &[u8], port: u32) -> Vec<Vec<u8>> {
    let mut fields = Decoder::new(arch, request.to_vec());
    let (kind, flags, sequence) = (fields.seek(4).u16(), fields.u16(), fields.u32());
    let wanted = fields.seek(HEADER_SIZE).number(1);
    let frame = |kind, flags, body: &[u8]| {
        Encoder::new(arch)
            .u32((HEADER_SIZE + body.len()) as u32)
            .u16(kind)
            .u16(flags)
            .u32(sequence)
            .u32(port)
            .bytes(body)
            .finish()
    };
    let families = [Family::V4, Family::V6].into_iter().filter(|&family| wanted == 0 || wanted == family as u64);
    let listing = match kind {
        _ if flags & NLM_F_DUMP == 0 => None,
        RTM_GETLINK => Some(frame(RTM_NEWLINK, NLM_F_MULTI, &link(Encoder::new(arch)))),
        RTM_GETADDR => Some(
            families.flat_map(|family| frame(RTM_NEWADDR, NLM_F_MULTI, &address(Encoder::new(arch), family))).collect(),
        ),
        RTM_GETROUTE => Some(Vec::new()),
        _ => None,
    };
    let refusal = [&(-i32::from(Errno::EOPNOTSUPP.number())).to_le_bytes(), &request[..HEADER_SIZE]].concat();
    listing.map_or_else(
        || vec![frame(NLMSG_ERROR, 0, &refusal)],
        |listing| vec![listing, frame(NLMSG_DONE, NLM_F_MULTI, &[0; 4])],
    )
}
