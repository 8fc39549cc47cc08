//! What an RV64 instruction needs.

use trapbox_machine::{BranchKind, Mode};

use super::{compressed, extensions::*, row::Row, vector};
use crate::{
    bits::{Bits, halfword, word},
    decode::{Decoded, Kind},
    extension::Set,
};

pub const EBREAK: u32 = 0x0010_0073;
const ECALL: u32 = 0x73;
const UNIMP: u32 = 0xc000_1073;

/// An instruction in its 32-bit form.
pub struct Fetched {
    pub length: u8,
    /// `None` for a reserved 16-bit encoding.
    pub word: Option<u32>,
    /// What being compressed needs.
    pub needs: Set,
}

/// `None` where `bytes` ends inside the instruction.
#[inline]
pub fn fetch(bytes: &[u8]) -> Option<Fetched> {
    let half = halfword(bytes)?;
    if half & 3 == 3 {
        return Some(Fetched { length: 4, word: Some(word(bytes)?), needs: Set::NONE });
    }
    let (word, needs) = compressed::expand(half).unzip();
    Some(Fetched { length: 2, word, needs: needs.unwrap_or_default() })
}

pub fn decode(_: Mode, bytes: &[u8], _: Set) -> Option<Decoded> {
    let Fetched { length, word, needs } = fetch(bytes)?;
    let only = |kind| Some(Decoded::new(length, kind, Set::NONE));
    let Some(word) = word else {
        // The short `unimp` is two zero bytes. More of them are more likely data.
        let is_unimp = bytes.starts_with(&[0, 0]) && !bytes.starts_with(&[0; 4]);
        return only(if is_unimp { Kind::Deliberate } else { Kind::Undefined });
    };
    let Some(row) = Row::find(word) else {
        return vector::decode(word)
            .map_or(only(Kind::Undefined), |found| Some(Decoded::new(4, Kind::Plain, found.needs)));
    };
    let mut decoded = Decoded::new(length, Kind::Plain, needs | row.needs(word));
    if decoded.needs == row.needs(word) && !decoded.needs.contains(ZABHA) {
        decoded.or_any = row.or_any;
    }
    let is_link = |register| matches!(register, 1 | 5);
    let (rd, rs1) = (word.register(7), word.register(15));
    match word.bits(6, 0) {
        0x63 => decoded.branch = Some(BranchKind::Jump),
        0x6f => decoded.branch = Some(if is_link(rd) { BranchKind::Call } else { BranchKind::Jump }),
        0x67 if is_link(rd) => decoded.branch = Some(BranchKind::IndirectCall),
        0x67 => {
            decoded.branch = Some(if rd == 0 && is_link(rs1) { BranchKind::Return } else { BranchKind::IndirectJump })
        }
        0x73 if row.needs(word).is_empty() => (decoded.kind, decoded.needs) = system(word),
        _ if has_reserved_operands(word) => return only(Kind::Undefined),
        // Linux lets no program discard a cache block.
        0x0f if row.name == "cbo.inval" => return only(Kind::Privileged),
        _ => {}
    }
    Some(decoded)
}

fn has_reserved_operands(word: u32) -> bool {
    let is_narrow_reservation = word & 0xf000_607f == 0x1000_002f;
    let is_odd_pair = word & 0xf800_707f == 0x2800_402f && (word.bit(7) || word.bit(20));
    let is_late_round = word & 0xff00_707f == 0x3100_1013 && word.bits(23, 20) > 10;
    is_narrow_reservation || is_odd_pair || is_late_round
}

fn system(word: u32) -> (Kind, Set) {
    let writes = word.bits(13, 12) == 1 || word.register(15) != 0;
    let kind = match word.bits(31, 20) {
        _ if word == ECALL => Kind::Syscall,
        _ if word == EBREAK || word == UNIMP => Kind::Deliberate,
        _ if word.bits(14, 12) == 0 => Kind::Privileged,
        0xc00.. if writes => Kind::Undefined,
        0x001..=0x003 => return (Kind::Plain, F),
        0x008..=0x00a | 0x00f | 0xc20..=0xc22 => return (Kind::Plain, V),
        // time
        0xc01 => Kind::Special,
        // The other counters, the shadow stack and the entropy source are closed unless the kernel opens them.
        0xc00..=0xc1f | 0x011 | 0x015 => Kind::Privileged,
        csr if csr.bits(9, 8) != 0 => Kind::Privileged,
        _ => Kind::Undefined,
    };
    (kind, Set::NONE)
}
