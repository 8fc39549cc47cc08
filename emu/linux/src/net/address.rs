//! Socket addresses, and which of them exist.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::{Errno, errno::require, fs::Name};

pub(super) const AF_UNSPEC: u16 = 0;
/// The size of `sun_path`.
const LONGEST_UNIX_PATH: usize = 108;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Unix = 1,
    V4 = 2,
    V6 = 10,
    Netlink = 16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// Of a Unix socket that isn't bound.
    Unnamed,
    Path(Name),
    Abstract(Name),
    /// IPv4 addresses are never in their mapped IPv6 form, whichever family the socket has.
    Ip(SocketAddr),
    /// A netlink port; the kernel's is 0.
    Netlink(u32),
}

impl Address {
    /// What a socket has before it is bound.
    pub fn unbound(family: Family) -> Self {
        match family {
            Family::Unix => Self::Unnamed,
            Family::V4 => Self::Ip((Ipv4Addr::UNSPECIFIED, 0).into()),
            Family::V6 => Self::Ip((Ipv6Addr::UNSPECIFIED, 0).into()),
            Family::Netlink => Self::Netlink(0),
        }
    }

    pub fn family_of(bytes: &[u8]) -> Result<u16, Errno> {
        bytes.first_chunk().map(|&family| u16::from_le_bytes(family)).ok_or(Errno::EINVAL)
    }

    /// As [`Self::decode`], for where a datagram goes: an IPv6 socket takes an IPv4 address too.
    pub fn decode_destination(family: Family, bytes: &[u8]) -> Result<Self, Errno> {
        let is_older = family == Family::V6 && Self::family_of(bytes)? == Family::V4 as u16;
        Self::decode(if is_older { Family::V4 } else { family }, bytes)
    }

    /// Reads a `sockaddr` that was given to a socket of `family`.
    pub fn decode(family: Family, bytes: &[u8]) -> Result<Self, Errno> {
        fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[offset + index])
        }
        let smallest = match family {
            Family::Unix => 2,
            Family::V4 => 16,
            Family::V6 => 24,
            Family::Netlink => 12,
        };
        require(bytes.len() >= smallest, Errno::EINVAL)?;
        let is_ip = matches!(family, Family::V4 | Family::V6);
        require(Self::family_of(bytes)? == family as u16, if is_ip { Errno::EAFNOSUPPORT } else { Errno::EINVAL })?;
        let with_port = |ip: IpAddr| Self::Ip((ip.to_canonical(), u16::from_be_bytes(field(bytes, 2))).into());
        Ok(match (family, &bytes[2..]) {
            (Family::V4, _) => with_port(field::<4>(bytes, 4).into()),
            (Family::V6, _) => with_port(field::<16>(bytes, 8).into()),
            (Family::Netlink, _) => Self::Netlink(u32::from_le_bytes(field(bytes, 4))),
            (Family::Unix, path) if path.len() > LONGEST_UNIX_PATH => return Err(Errno::EINVAL),
            (Family::Unix, []) => Self::Unnamed,
            (Family::Unix, [0, name @ ..]) => Self::Abstract(name.into()),
            (Family::Unix, path) => Self::Path(path.iter().copied().take_while(|&byte| byte != 0).collect()),
        })
    }

    /// The `sockaddr` that a socket of `family` is given.
    pub fn encode(&self, family: Family) -> Vec<u8> {
        let rest = match self {
            Self::Unnamed => Vec::new(),
            Self::Path(path) => [path, &[0][..]].concat(),
            Self::Abstract(name) => [&[0][..], name].concat(),
            Self::Netlink(port) => [&[0; 2][..], &port.to_le_bytes(), &[0; 4]].concat(),
            Self::Ip(address) => {
                let port = address.port().to_be_bytes();
                match address.ip() {
                    IpAddr::V4(ip) if family == Family::V4 => [&port[..], &ip.octets(), &[0; 8]].concat(),
                    IpAddr::V4(ip) => [&port[..], &[0; 4], &ip.to_ipv6_mapped().octets(), &[0; 4]].concat(),
                    IpAddr::V6(ip) => [&port[..], &[0; 4], &ip.octets(), &[0; 4]].concat(),
                }
            }
        };
        [&(family as u16).to_le_bytes()[..], &rest].concat()
    }

    pub fn ip(&self) -> Option<SocketAddr> {
        if let Self::Ip(address) = self { Some(*address) } else { None }
    }
}

/// The loopback address of the same version.
pub(super) fn loopback_like(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
}

/// Where something that is sent to `address` goes. The loopback is the only network there is.
pub(super) fn route(address: SocketAddr) -> Result<SocketAddr, Errno> {
    match address.ip() {
        ip if ip.is_unspecified() => Ok((loopback_like(ip), address.port()).into()),
        ip if ip.is_loopback() => Ok(address),
        _ => Err(Errno::ENETUNREACH),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loopback_has_a_route() {
        let route = |text: &str| route(text.parse().unwrap()).map(|address| address.to_string());
        assert_eq!(route("0.0.0.0:7").unwrap(), "127.0.0.1:7");
        assert_eq!(route("127.1.2.3:7").unwrap(), "127.1.2.3:7");
        assert_eq!(route("[::]:7").unwrap(), "[::1]:7");
        assert_eq!(
            [route("192.0.2.1:7"), route("[2001:db8::1]:7")],
            [Err(Errno::ENETUNREACH), Err(Errno::ENETUNREACH)]
        );
    }

    #[test]
    fn no_address_is_too_short_or_too_long_to_be_judged() {
        for family in [Family::Unix, Family::V4, Family::V6, Family::Netlink] {
            let bytes = [&(family as u16).to_le_bytes()[..], &[1; 126]].concat();
            for address in (0..=128).filter_map(|length| Address::decode(family, &bytes[..length]).ok()) {
                assert!(
                    matches!(address, Address::Path(_))
                        || Address::decode(family, &address.encode(family)) == Ok(address)
                );
            }
        }
    }
}
