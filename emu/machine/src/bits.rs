//! Fields of instruction words.

pub trait Bits: Copy {
    /// Bits `high` down to `low`, as the manuals write them.
    fn bits(self, high: u32, low: u32) -> u32;

    #[inline]
    fn bit(self, position: u32) -> bool {
        self.bits(position, position) != 0
    }

    #[inline]
    fn signed_bits(self, high: u32, low: u32) -> i64 {
        sign_extend(self.bits(high, low).into(), high - low + 1)
    }

    /// The five-bit register number that starts at `low`.
    #[inline]
    fn number(self, low: u32) -> u8 {
        self.bits(low + 4, low) as u8
    }

    /// The same as an index.
    #[inline]
    fn register(self, low: u32) -> usize {
        self.number(low).into()
    }
}

impl Bits for u32 {
    #[inline]
    fn bits(self, high: u32, low: u32) -> u32 {
        self >> low & u32::MAX >> (31 - (high - low))
    }
}

/// The low `width` bits, as a signed number.
#[inline]
pub const fn sign_extend(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}
