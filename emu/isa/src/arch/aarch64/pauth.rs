//! Pointer authentication, as Linux sets it up with 48-bit addresses: a seven-bit code in bits 54 to 48, below the tag.
//!
//! The code is a checksum with fixed keys, made to find mistakes and not to resist forgery. It is never zero, so an
//! unsigned pointer always fails, and it changes whenever the pointer or the modifier alone moves by anything but a
//! multiple of 127. There is no FEAT_FPAC: a failed authentication leaves a pointer that faults when it is used.

const CODE_SHIFT: u32 = 48;
const CODE_BITS: u64 = 0x7f << CODE_SHIFT;
const TAG_BITS: u64 = 0xff << 56;
const CODES: u64 = 127;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Key {
    InstructionA,
    InstructionB,
    DataA,
    DataB,
}

impl Key {
    /// From the two bits that encodings use: data, then B.
    pub fn from_bits(bits: u32) -> Self {
        [Self::InstructionA, Self::InstructionB, Self::DataA, Self::DataB][bits as usize & 3]
    }

    /// What a failed authentication leaves in bits 54 and 53.
    fn error_code(self) -> u64 {
        1 << (53 + (self as u64 & 1))
    }
}

#[inline]
fn code(pointer: u64, modifier: u64, key: Key) -> u64 {
    let sum = pointer % CODES * 29 + modifier % CODES * 83 + key as u64 * 37 + 11;
    (1 + sum % CODES) << CODE_SHIFT
}

/// Fills `field` with copies of bit 55, which tells user addresses from kernel ones.
#[inline]
fn extend(pointer: u64, field: u64) -> u64 {
    if pointer >> 55 & 1 == 0 { pointer & !field } else { pointer | field }
}

/// `xpaci` and `xpacd`.
#[inline]
pub fn strip(pointer: u64) -> u64 {
    extend(pointer, CODE_BITS)
}

/// Without its code and its tag, as it would be in pc.
#[inline]
pub fn address(pointer: u64) -> u64 {
    extend(pointer, CODE_BITS | TAG_BITS)
}

/// `pacia` and its kin. Signing a pointer that is signed already gives one that fails to authenticate.
#[inline]
pub fn sign(pointer: u64, modifier: u64, key: Key) -> u64 {
    let plain = strip(pointer);
    let spoiled = if plain == pointer { 0 } else { 1 << 54 };
    plain & !CODE_BITS | code(plain, modifier, key) ^ spoiled
}

/// `autia` and its kin.
#[inline]
pub fn authenticate(pointer: u64, modifier: u64, key: Key) -> u64 {
    let plain = strip(pointer);
    if pointer & CODE_BITS == code(plain, modifier, key) { plain } else { plain & !(3 << 53) | key.error_code() }
}

/// `pacga`.
pub fn generic_code(value: u64, modifier: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (value ^ ODD).wrapping_mul(ODD);
    (mixed ^ mixed >> 32 ^ modifier).wrapping_mul(ODD) & 0xffff_ffff_0000_0000
}

/// Whether a user pointer is as a failed authentication leaves it.
pub fn has_failed(pointer: u64) -> bool {
    matches!(pointer >> CODE_SHIFT & 0xff, 0x20 | 0x40)
}

/// Whether a user pointer has bits where a code goes: it may be signed and not yet authenticated.
pub fn may_be_signed(pointer: u64) -> bool {
    pointer >> 55 & 1 == 0 && pointer & CODE_BITS != 0
}

/// The register that an instruction authenticates, whether it goes on to use it or not.
pub fn authenticated_register(word: u32) -> Option<u8> {
    match word {
        // autia1716, autib1716
        0xd503_219f | 0xd503_21df => Some(17),
        // autiaz, autiasp, autibz, autibsp; retaa, retab
        _ if word & 0xffff_ff9f == 0xd503_239f || word & 0xffff_fbff == 0xd65f_0bff => Some(30),
        // autia and its kin
        _ if word & 0xffff_d000 == 0xdac1_1000 => Some((word & 31) as u8),
        // braa and blraa, then ldraa, and their kin
        _ if word & 0xfedf_f800 == 0xd61f_0800 || word & 0xff20_0400 == 0xf820_0400 => Some((word >> 5 & 31) as u8),
        _ => None,
    }
}
