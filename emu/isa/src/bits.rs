//! Fields of instruction words.

pub(crate) trait Bits: Copy {
    /// Bits `high` down to `low`, as the manuals write them.
    fn bits(self, high: u32, low: u32) -> u32;

    fn bit(self, position: u32) -> bool {
        self.bits(position, position) != 0
    }

    /// The five-bit register number that starts at `low`.
    fn register(self, low: u32) -> usize {
        self.bits(low + 4, low) as usize
    }

    fn signed_bits(self, high: u32, low: u32) -> i64 {
        sign_extend(self.bits(high, low).into(), high - low + 1)
    }
}

impl Bits for u32 {
    #[inline]
    fn bits(self, high: u32, low: u32) -> u32 {
        self >> low & u32::MAX >> (31 - (high - low))
    }
}

pub(crate) fn sign_extend(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}

pub(crate) fn halfword(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().map(|half| u16::from_le_bytes(*half).into())
}

pub(crate) fn word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().map(|word| u32::from_le_bytes(*word))
}
