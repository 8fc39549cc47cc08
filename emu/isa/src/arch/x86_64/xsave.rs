//! `xsave` and `xrstor`, for the state that trapbox has: x87 and SSE.

use trapbox_machine::{Arch, Registers, X87};

use super::{execute::GENERAL_PROTECTION, extensions::XSAVEC, operands::Operands};
use crate::Trap;

const X87_STATE: u64 = 1;
const SSE_STATE: u64 = 2;
/// XCR0.
pub const COMPONENTS: u64 = X87_STATE | SSE_STATE;
pub const SIZE: usize = 576;

const MXCSR: usize = 24;
const STACK: usize = 32;
const XMM: usize = 160;
const HEADER: usize = 512;
const COMPACT: u64 = 1 << 63;
const MXCSR_MASK: u32 = 0xffff;

struct Area([u8; SIZE]);

impl Area {
    fn read(operands: &mut Operands) -> Result<Self, Trap> {
        let (address, mut bytes) = (operands.address(0), [0; SIZE]);
        if !address.is_multiple_of(64) {
            return Err(GENERAL_PROTECTION);
        }
        operands.step.platform.read(address, &mut bytes)?;
        Ok(Self(bytes))
    }

    fn get<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }

    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn put_all(&mut self, offset: usize, values: &[u128]) {
        values.iter().enumerate().for_each(|(n, value)| self.put(offset + 16 * n, &value.to_le_bytes()));
    }

    fn x87(&self) -> X87 {
        X87 {
            stack: std::array::from_fn(|n| u128::from_le_bytes(self.get(STACK + 16 * n)) & ((1 << 80) - 1)),
            control: u16::from_le_bytes(self.get(0)),
            status: u16::from_le_bytes(self.get(2)),
            in_use: self.0[4],
        }
    }
}

pub fn save(operands: &mut Operands, compact: bool) -> Result<(), Trap> {
    let (mut area, wanted) = (Area::read(operands)?, operands.edx_eax() & COMPONENTS);
    let Registers { x87, vector, fp_control, .. } = &*operands.step.registers;
    if wanted & X87_STATE != 0 {
        area.put(0, &[0; MXCSR]);
        area.put(0, &x87.control.to_le_bytes());
        area.put(2, &x87.status.to_le_bytes());
        area.put(4, &[x87.in_use]);
        area.put_all(STACK, &x87.stack);
    }
    if wanted & SSE_STATE != 0 {
        area.put(MXCSR, &fp_control.to_le_bytes());
        area.put(MXCSR + 4, &MXCSR_MASK.to_le_bytes());
        area.put_all(XMM, &vector[..16]);
    }
    if compact {
        area.put(HEADER, &wanted.to_le_bytes());
        area.put(HEADER + 8, &(wanted | COMPACT).to_le_bytes());
    } else {
        area.0[HEADER] |= wanted as u8;
    }
    Ok(operands.step.platform.write(operands.address(0), &area.0)?)
}

pub fn restore(operands: &mut Operands) -> Result<(), Trap> {
    let (area, wanted) = (Area::read(operands)?, operands.edx_eax() & COMPONENTS);
    let (present, layout) = (u64::from_le_bytes(area.get(HEADER)), u64::from_le_bytes(area.get(HEADER + 8)));
    let is_compact = layout & !COMPONENTS == COMPACT && operands.step.cpu.allowed.contains(XSAVEC);
    let possible = if is_compact { layout & COMPONENTS } else { COMPONENTS };
    let initial = Registers::new(Arch::X86_64);
    let mxcsr =
        if is_compact && present & SSE_STATE == 0 { initial.fp_control } else { u32::from_le_bytes(area.get(MXCSR)) };
    let has_bad_header = present & !possible != 0 || layout != 0 && !is_compact || area.get(HEADER + 16) != [0; 8];
    if has_bad_header || wanted & SSE_STATE != 0 && mxcsr & !MXCSR_MASK != 0 {
        return Err(GENERAL_PROTECTION);
    }
    let registers = &mut *operands.step.registers;
    if wanted & X87_STATE != 0 {
        registers.x87 = if present & X87_STATE != 0 { area.x87() } else { initial.x87 };
    }
    if wanted & SSE_STATE != 0 {
        registers.fp_control = mxcsr;
        for (n, register) in registers.vector[..16].iter_mut().enumerate() {
            *register = if present & SSE_STATE != 0 { u128::from_le_bytes(area.get(XMM + 16 * n)) } else { 0 };
        }
    }
    Ok(())
}
