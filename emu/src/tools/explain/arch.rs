//! What real CPUs do and trapbox's engines don't: where vector instructions reach, and where a wild branch faults.

use trapbox_isa::{Extent, describe};
use trapbox_machine::{Access, Arch, Mode, Registers};

/// One access covers up to four of SVE's vectors of 2048 bits. Eight of RISC-V's with 1024 bits are as long.
const MOST_VECTORS: u64 = 4;
/// In bytes.
const LONGEST_VECTOR: u64 = 256;

/// The memory operand of a vector instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub access: Access,
    pub address: u64,
    /// The most bytes that it may touch from `address` on, and below it.
    pub above: u64,
    pub below: u64,
    pub alignment: u64,
    /// Whether it surely touches them all. Masks and vector lengths are not read from a core.
    pub is_exact: bool,
}

impl Operand {
    /// Of the instruction at pc. `None` where it has none, or its addresses are in a vector register.
    pub fn of(arch: Arch, bytes: &[u8], registers: &Registers) -> Option<Self> {
        let memory = describe(arch, Mode::Standard, bytes, registers.pc)?.memory?;
        let access = memory.access;
        let address = memory.address(registers);
        Some(match memory.extent {
            Extent::Bytes { size, is_masked, is_aligned } => {
                let alignment = if is_aligned { size } else { 1 };
                Self { access, address, above: size, below: 0, alignment, is_exact: !is_masked }
            }
            Extent::Scalable { vectors } => {
                let above = MOST_VECTORS.saturating_add_signed(vectors) * LONGEST_VECTOR;
                let below = vectors.min(0).unsigned_abs() * LONGEST_VECTOR;
                Self { access, address, above, below, alignment: 1, is_exact: false }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The encodings are those of GNU as.
    #[test]
    fn operands_are_where_the_manuals_put_them() {
        use Access::{Read, Write};
        type Row = (Arch, &'static [u8], Option<(Access, u64)>);
        let rows: [Row; 10] = [
            // vmovdqu ymm0, [rcx + rdx * 4 + 8]; vmovaps [rcx], ymm0; vaddps ymm0, ymm0, ymm0; vpgatherdd
            (Arch::X86_64, &[0xc5, 0xfe, 0x6f, 0x44, 0x91, 0x08], Some((Read, 0x1000 + 4 * 0x2000 + 8))),
            (Arch::X86_64, &[0xc5, 0xfc, 0x29, 0x01], Some((Write, 0x1000))),
            (Arch::X86_64, &[0xc5, 0xfc, 0x58, 0xc0], None),
            (Arch::X86_64, &[0xc4, 0xe2, 0x6d, 0x90, 0x04, 0x89], None),
            // ld1w {z0.s}, p0/z, [x1, x2, lsl #2]; st1b {z0.b}, p0, [x1]; ld1d {z0.d}, p0/z, [x1, z0.d]
            (Arch::Aarch64, &[0x20, 0x40, 0x42, 0xa5], Some((Read, 0x1000 + 4 * 0x2000))),
            (Arch::Aarch64, &[0x20, 0xe0, 0x00, 0xe4], Some((Write, 0x1000))),
            (Arch::Aarch64, &[0x20, 0xc0, 0xc0, 0xc5], None),
            // vle32.v v1, (ra); vse8.v v1, (sp); vluxei8.v v1, (ra), v2
            (Arch::Riscv64, &[0x87, 0xe0, 0x00, 0x02], Some((Read, 0x1000))),
            (Arch::Riscv64, &[0xa7, 0x00, 0x01, 0x02], Some((Write, 0x2000))),
            (Arch::Riscv64, &[0x87, 0x80, 0x20, 0x06], None),
        ];
        for (arch, bytes, expected) in rows {
            let mut registers = Registers::new(arch);
            (registers.gpr[1], registers.gpr[2]) = (0x1000, 0x2000);
            let found = Operand::of(arch, bytes, &registers).map(|operand| (operand.access, operand.address));
            assert_eq!(found, expected, "{bytes:02x?}");
        }
    }
}
