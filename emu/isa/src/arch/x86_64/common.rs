//! The integer instructions that most code is made of. Setting up iced costs more than decoding one of them does.

use trapbox_machine::BranchKind::{self, Call, Jump, Return};

/// The length of an instruction that every x86-64 runs alike, and what kind of branch it is. `None` leaves the
/// instruction to iced.
#[inline]
pub fn decode(bytes: &[u8]) -> Option<(u8, Option<BranchKind>)> {
    let has_rex = *bytes.first()? & 0xf0 == 0x40;
    let (is_wide, rest) = (has_rex && bytes[0] & 8 != 0, &bytes[usize::from(has_rex)..]);
    let (after_opcode, branch) = match *rest {
        [0x70..=0x7f | 0xeb, ..] => (1, Some(Jump)),
        [0xe9, ..] => (4, Some(Jump)),
        [0x0f, 0x80..=0x8f, ..] => (5, Some(Jump)),
        [0xe8, ..] => (4, Some(Call)),
        [0xc3, ..] => (0, Some(Return)),
        // push, pop, and mov of a constant
        [0x50..=0x5f, ..] => (0, None),
        [0xb8..=0xbf, ..] => (if is_wide { 8 } else { 4 }, None),
        // Arithmetic, movsxd, test and mov
        [opcode @ ..0x40, ..] if opcode & 4 == 0 => (operand_length(&rest[1..])?, None),
        [0x63 | 0x84 | 0x85 | 0x88..=0x8b, ..] | [0x8d, ..0xc0, ..] => (operand_length(&rest[1..])?, None),
        // Arithmetic, shifts and mov, with a constant
        [0x80 | 0x83 | 0xc1, ..] => (operand_length(&rest[1..])? + 1, None),
        [0x81, ..] => (operand_length(&rest[1..])? + 4, None),
        [0xc7, modrm, ..] if modrm & 0x38 == 0 => (operand_length(&rest[1..])? + 4, None),
        // nop, cmov, set, imul, movzx and movsx
        [0x0f, 0x1f | 0x40..=0x4f | 0x90..=0x9f | 0xaf | 0xb6 | 0xb7 | 0xbe | 0xbf, ..] => {
            (1 + operand_length(&rest[2..])?, None)
        }
        _ => return None,
    };
    let length = u8::from(has_rex) + 1 + after_opcode;
    (usize::from(length) <= bytes.len()).then_some((length, branch))
}

/// Of the ModRM byte, the SIB byte and the displacement.
#[inline]
fn operand_length(bytes: &[u8]) -> Option<u8> {
    let modrm = *bytes.first()?;
    let has_sib = modrm < 0xc0 && modrm & 7 == 4;
    let base = if has_sib { *bytes.get(1)? & 7 } else { modrm & 7 };
    let displacement = if modrm < 0x40 && base == 5 { 4 } else { [0, 1, 4, 0][usize::from(modrm >> 6)] };
    Some(1 + u8::from(has_sib) + displacement)
}

#[test]
fn agrees_with_iced() {
    for start in [&[][..], &[0x41], &[0x48], &[0x0f], &[0x4c, 0x0f]] {
        for (next, sib) in (0..=u16::MAX).flat_map(|next| [(next, 0x24), (next, 0x25)]) {
            let bytes = [start, &next.to_be_bytes(), &[sib; 12]].concat();
            let Some((length, branch)) = decode(&bytes) else { continue };
            let slow = super::decode::with_iced(&bytes, crate::extension::Set::NONE).unwrap();
            let is_plain = slow.kind == crate::decode::Kind::Plain && slow.needs.is_empty();
            assert!(is_plain && (slow.length, slow.branch) == (length, branch), "{bytes:02x?}");
            assert_eq!(decode(&bytes[..usize::from(length) - 1]), None);
        }
    }
}
