//! What can be told from an instruction's bytes, more quickly than by decoding it.

pub fn prefixes(bytes: &[u8]) -> &[u8] {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &bytes[..bytes.iter().take_while(is_prefix).count()]
}

/// The bytes from the opcode on.
pub fn opcode(bytes: &[u8]) -> &[u8] {
    &bytes[prefixes(bytes).len()..]
}

/// The field of a ModRM byte that extends the opcode.
pub fn extension(modrm: u8) -> u8 {
    modrm >> 3 & 7
}
