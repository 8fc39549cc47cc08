//! The memory image of x86's floating-point state, as `fxsave`, `xsave`, signal frames and core files have it. See the
//! Intel SDM, volume 1, sections 10.5.1 and 13.4.

use crate::{Registers, X87};

/// Bits of XCR0.
pub const X87_STATE: u64 = 1;
pub const SSE_STATE: u64 = 2;
/// Those that trapbox has.
pub const COMPONENTS: u64 = X87_STATE | SSE_STATE;

pub const LEGACY_SIZE: usize = 512;
/// `xsave`'s header follows the legacy area.
pub const HEADER_SIZE: usize = 64;
pub const XSAVE_SIZE: usize = LEGACY_SIZE + HEADER_SIZE;

/// Offsets in the legacy area.
pub const FCW: usize = 0;
pub const FSW: usize = 2;
pub const ABRIDGED_FTW: usize = 4;
pub const MXCSR: usize = 24;
pub const ST0: usize = 32;
pub const XMM0: usize = 160;
/// From one register to the next.
pub const STRIDE: usize = 16;

/// The bits of MXCSR that can be set.
pub const MXCSR_MASK: u32 = 0xffff;

/// What `fxsave` stores.
pub struct LegacyArea(pub [u8; LEGACY_SIZE]);

impl Default for LegacyArea {
    fn default() -> Self {
        Self([0; _])
    }
}

impl From<&Registers> for LegacyArea {
    fn from(registers: &Registers) -> Self {
        let mut area = Self::default();
        area.set_x87(&registers.x87);
        area.set_mxcsr(registers.fp_control);
        area.set_xmm(&registers.vector[..16]);
        area
    }
}

impl LegacyArea {
    fn get<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }

    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn registers<const N: usize>(&self, first: usize) -> [u128; N] {
        std::array::from_fn(|number| u128::from_le_bytes(self.get(first + STRIDE * number)))
    }

    fn put_registers(&mut self, first: usize, values: &[u128]) {
        for (number, value) in values.iter().enumerate() {
            self.put(first + STRIDE * number, &value.to_le_bytes());
        }
    }

    pub fn x87(&self) -> X87 {
        X87 {
            stack: self.registers(ST0).map(|value| value & ((1 << 80) - 1)),
            control: u16::from_le_bytes(self.get(FCW)),
            status: u16::from_le_bytes(self.get(FSW)),
            in_use: self.0[ABRIDGED_FTW],
        }
    }

    /// The last instruction's opcode and pointers are zero.
    pub fn set_x87(&mut self, x87: &X87) {
        self.0[..MXCSR].fill(0);
        self.put(FCW, &x87.control.to_le_bytes());
        self.put(FSW, &x87.status.to_le_bytes());
        self.0[ABRIDGED_FTW] = x87.in_use;
        self.put_registers(ST0, &x87.stack);
    }

    /// `None` where a reserved bit is set.
    pub fn mxcsr(&self) -> Option<u32> {
        Some(u32::from_le_bytes(self.get(MXCSR))).filter(|mxcsr| mxcsr & !MXCSR_MASK == 0)
    }

    /// The mask follows it.
    pub fn set_mxcsr(&mut self, mxcsr: u32) {
        self.put(MXCSR, [mxcsr, MXCSR_MASK].map(u32::to_le_bytes).as_flattened());
    }

    pub fn xmm(&self) -> [u128; 16] {
        self.registers(XMM0)
    }

    pub fn set_xmm(&mut self, values: &[u128]) {
        self.put_registers(XMM0, values);
    }
}
