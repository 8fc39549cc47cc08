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

/// What an x87 instruction expects of the stack, with a bit for each of `st0` to `st7`.
#[derive(Clone, Copy)]
pub struct StackUse {
    full: u8,
    empty: u8,
    /// It stores `st0` as a float or a double.
    pub narrows: bool,
}

impl StackUse {
    /// `None` for an instruction that works on any stack. Only for those that engines run.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        const PUSH: u8 = 1 << 7;
        let [first @ 0xd8..=0xdf, modrm, ..] = *opcode(bytes) else { return None };
        let (named, in_memory) = (1 << (modrm & 7), modrm < 0xc0);
        let (full, empty) = match (first, extension(modrm)) {
            (0xd9 | 0xdd, 4..) if in_memory => return None,
            (0xd9 | 0xdb | 0xdd | 0xdf, 0 | 4 | 5) if in_memory => (0, PUSH),
            _ if in_memory => (1, 0),
            // fld of a register, and of a constant
            (0xd9, 0) => (named, PUSH),
            (0xd9, 5) => (0, PUSH),
            // fxam, fdecstp and fincstp, then fnop, ffree and those that control the unit
            (0xd9, _) if matches!(modrm, 0xe5 | 0xf6 | 0xf7) => return None,
            (0xd9, 2) | (0xdd | 0xdf, 0) | (0xdb | 0xdf, 4) => return None,
            (0xd9, 4..) => (1, 0),
            _ => (1 | named, 0),
        };
        let narrows = in_memory && matches!((first, extension(modrm)), (0xd9 | 0xdd, 2 | 3));
        Some(Self { full, empty, narrows })
    }

    /// Whether the stack of a unit with this status word and these registers in use isn't as expected.
    pub fn faults(self, status: u16, in_use: u8) -> bool {
        let in_use = in_use.rotate_right(u32::from(status >> 11 & 7));
        in_use & self.full != self.full || in_use & self.empty != 0
    }
}
