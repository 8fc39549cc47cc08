//! Plain loads and stores of one register or two.
//!
//! Where one register would get two values, the architecture allows several outcomes. Here the later one stays: that
//! of Rt2, or the address that is written back.

use trapbox_machine::Bits;

use super::{
    Instruction, SP,
    instruction::{Number, width_of},
    integer::extended_register,
    nothing, require,
    table::{Row, rows},
};
use crate::ir::{Builder, Op, Operand, Order, Reg, Size, Usage, Width};

pub const ROWS: &[Row] = rows! {
    // Load/store register (unsigned immediate)
    "strb strh str" "size 111 0 01 00 imm12 Rn Rt" scaled(Store);
    "ldrb ldrh ldr" "size 111 0 01 01 imm12 Rn Rt" scaled(Load);
    "ldrsb ldrsh" "0x 111 0 01 1x imm12 Rn Rt" scaled(LoadSigned);
    "ldrsw" "10 111 0 01 10 imm12 Rn Rt" scaled(LoadSigned);
    "prfm" "11 111 0 01 10 imm12 Rn Rt" nothing();
    "str (SIMD&FP)" "size 111 1 01 x0 imm12 Rn Rt" scaled(StoreVector);
    "ldr (SIMD&FP)" "size 111 1 01 x1 imm12 Rn Rt" scaled(LoadVector);

    // Load/store register (unscaled immediate)
    "sturb sturh stur" "size 111 0 00 00 0 imm9 00 Rn Rt" unscaled(Store, Offset);
    "ldurb ldurh ldur" "size 111 0 00 01 0 imm9 00 Rn Rt" unscaled(Load, Offset);
    "ldursb ldursh" "0x 111 0 00 1x 0 imm9 00 Rn Rt" unscaled(LoadSigned, Offset);
    "ldursw" "10 111 0 00 10 0 imm9 00 Rn Rt" unscaled(LoadSigned, Offset);
    "prfum" "11 111 0 00 10 0 imm9 00 Rn Rt" nothing();
    "stur (SIMD&FP)" "size 111 1 00 x0 0 imm9 00 Rn Rt" unscaled(StoreVector, Offset);
    "ldur (SIMD&FP)" "size 111 1 00 x1 0 imm9 00 Rn Rt" unscaled(LoadVector, Offset);

    // Load/store register (immediate post-indexed)
    "strb strh str" "size 111 0 00 00 0 imm9 01 Rn Rt" unscaled(Store, PostIndex);
    "ldrb ldrh ldr" "size 111 0 00 01 0 imm9 01 Rn Rt" unscaled(Load, PostIndex);
    "ldrsb ldrsh" "0x 111 0 00 1x 0 imm9 01 Rn Rt" unscaled(LoadSigned, PostIndex);
    "ldrsw" "10 111 0 00 10 0 imm9 01 Rn Rt" unscaled(LoadSigned, PostIndex);
    "str (SIMD&FP)" "size 111 1 00 x0 0 imm9 01 Rn Rt" unscaled(StoreVector, PostIndex);
    "ldr (SIMD&FP)" "size 111 1 00 x1 0 imm9 01 Rn Rt" unscaled(LoadVector, PostIndex);

    // Load/store register (unprivileged), which in a program is like any other
    "sttrb sttrh sttr" "size 111 0 00 00 0 imm9 10 Rn Rt" unscaled(Store, Offset);
    "ldtrb ldtrh ldtr" "size 111 0 00 01 0 imm9 10 Rn Rt" unscaled(Load, Offset);
    "ldtrsb ldtrsh" "0x 111 0 00 1x 0 imm9 10 Rn Rt" unscaled(LoadSigned, Offset);
    "ldtrsw" "10 111 0 00 10 0 imm9 10 Rn Rt" unscaled(LoadSigned, Offset);

    // Load/store register (immediate pre-indexed)
    "strb strh str" "size 111 0 00 00 0 imm9 11 Rn Rt" unscaled(Store, PreIndex);
    "ldrb ldrh ldr" "size 111 0 00 01 0 imm9 11 Rn Rt" unscaled(Load, PreIndex);
    "ldrsb ldrsh" "0x 111 0 00 1x 0 imm9 11 Rn Rt" unscaled(LoadSigned, PreIndex);
    "ldrsw" "10 111 0 00 10 0 imm9 11 Rn Rt" unscaled(LoadSigned, PreIndex);
    "str (SIMD&FP)" "size 111 1 00 x0 0 imm9 11 Rn Rt" unscaled(StoreVector, PreIndex);
    "ldr (SIMD&FP)" "size 111 1 00 x1 0 imm9 11 Rn Rt" unscaled(LoadVector, PreIndex);

    // Load/store register (register offset). An index has 32 or 64 bits, so `option` is x1x.
    "strb strh str" "size 111 0 00 00 1 Rm x1x S 10 Rn Rt" indexed(Store);
    "ldrb ldrh ldr" "size 111 0 00 01 1 Rm x1x S 10 Rn Rt" indexed(Load);
    "ldrsb ldrsh" "0x 111 0 00 1x 1 Rm x1x S 10 Rn Rt" indexed(LoadSigned);
    "ldrsw" "10 111 0 00 10 1 Rm x1x S 10 Rn Rt" indexed(LoadSigned);
    "prfm rprfm" "11 111 0 00 10 1 Rm x1x S 10 Rn Rt" nothing();
    "str (SIMD&FP)" "size 111 1 00 x0 1 Rm x1x S 10 Rn Rt" indexed(StoreVector);
    "ldr (SIMD&FP)" "size 111 1 00 x1 1 Rm x1x S 10 Rn Rt" indexed(LoadVector);

    // Load register (literal)
    "ldr" "0x 011 0 00 imm19 Rt" literal(Load);
    "ldrsw" "10 011 0 00 imm19 Rt" literal(LoadSigned);
    "prfm" "11 011 0 00 imm19 Rt" nothing();
    "ldr (SIMD&FP)" "opc 011 1 00 imm19 Rt" literal(LoadVector);

    // Load/store no-allocate pair (offset)
    "stnp" "x0 101 0 000 0 imm7 Rt2 Rn Rt" pair(Store, Offset);
    "ldnp" "x0 101 0 000 1 imm7 Rt2 Rn Rt" pair(Load, Offset);
    "stnp (SIMD&FP)" "opc 101 1 000 0 imm7 Rt2 Rn Rt" pair(StoreVector, Offset);
    "ldnp (SIMD&FP)" "opc 101 1 000 1 imm7 Rt2 Rn Rt" pair(LoadVector, Offset);

    // Load/store register pair (post-indexed)
    "stp" "x0 101 0 001 0 imm7 Rt2 Rn Rt" pair(Store, PostIndex);
    "ldp" "x0 101 0 001 1 imm7 Rt2 Rn Rt" pair(Load, PostIndex);
    "ldpsw" "01 101 0 001 1 imm7 Rt2 Rn Rt" pair(LoadSigned, PostIndex);
    "stp (SIMD&FP)" "opc 101 1 001 0 imm7 Rt2 Rn Rt" pair(StoreVector, PostIndex);
    "ldp (SIMD&FP)" "opc 101 1 001 1 imm7 Rt2 Rn Rt" pair(LoadVector, PostIndex);

    // Load/store register pair (offset)
    "stp" "x0 101 0 010 0 imm7 Rt2 Rn Rt" pair(Store, Offset);
    "ldp" "x0 101 0 010 1 imm7 Rt2 Rn Rt" pair(Load, Offset);
    "ldpsw" "01 101 0 010 1 imm7 Rt2 Rn Rt" pair(LoadSigned, Offset);
    "stp (SIMD&FP)" "opc 101 1 010 0 imm7 Rt2 Rn Rt" pair(StoreVector, Offset);
    "ldp (SIMD&FP)" "opc 101 1 010 1 imm7 Rt2 Rn Rt" pair(LoadVector, Offset);

    // Load/store register pair (pre-indexed)
    "stp" "x0 101 0 011 0 imm7 Rt2 Rn Rt" pair(Store, PreIndex);
    "ldp" "x0 101 0 011 1 imm7 Rt2 Rn Rt" pair(Load, PreIndex);
    "ldpsw" "01 101 0 011 1 imm7 Rt2 Rn Rt" pair(LoadSigned, PreIndex);
    "stp (SIMD&FP)" "opc 101 1 011 0 imm7 Rt2 Rn Rt" pair(StoreVector, PreIndex);
    "ldp (SIMD&FP)" "opc 101 1 011 1 imm7 Rt2 Rn Rt" pair(LoadVector, PreIndex);
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Store,
    Load,
    LoadSigned,
    StoreVector,
    LoadVector,
}
use Kind::{Load, LoadSigned, LoadVector, Store, StoreVector};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Addressing {
    Offset,
    PreIndex,
    PostIndex,
}
use Addressing::{Offset, PostIndex, PreIndex};

/// What moves between one register and memory.
#[derive(Clone, Copy)]
pub struct Transfer {
    kind: Kind,
    log2_bytes: u32,
    /// What a load extends to.
    width: Width,
}

impl Transfer {
    /// From `size` and `opc`. A vector has the high bit of its size in `opc`, and a signed load its width.
    pub fn single(i: Instruction, kind: Kind) -> Option<Self> {
        let is_quadword = matches!(kind, StoreVector | LoadVector) && i.bit(23);
        let log2_bytes = u32::from(is_quadword) << 2 | i.bits(31, 30);
        let width = width_of(kind != LoadSigned || !i.bit(22));
        (log2_bytes <= 4).then_some(Self { kind, log2_bytes, width })
    }

    /// The same as `size` says, for a load or a store that has no `opc`.
    pub fn unsigned(i: Instruction, kind: Kind) -> Self {
        Self { kind, log2_bytes: i.bits(31, 30), width: Width::Full }
    }

    pub fn bytes(self) -> u8 {
        1 << self.log2_bytes
    }

    /// For registers that lie one after the other in memory.
    pub fn perform(self, b: &mut Builder, order: Order, base: Reg, offset: Operand, registers: &[Number]) {
        let Self { kind, log2_bytes, width } = self;
        let bytes = self.bytes();
        let size = Size::from_log2(log2_bytes);
        let usage = if matches!(kind, Store | StoreVector) { Usage::Write } else { Usage::Read };
        b.locate_ordered(order, usage, base, offset, bytes * registers.len() as u8);
        for (index, register) in (0..).zip(registers) {
            let offset = index * bytes;
            b.push(match kind {
                Store => Op::Store { src: register.source(), size, offset },
                Load | LoadSigned => {
                    Op::Load { dst: register.destination(), size, signed: kind == LoadSigned, width, offset }
                }
                StoreVector => Op::StoreVector { src: register.vector().into(), bytes, offset },
                LoadVector => Op::LoadVector { dst: register.vector(), bytes, offset },
            });
        }
    }

    fn with_immediate(self, b: &mut Builder, i: Instruction, addressing: Addressing, step: i64, registers: &[Number]) {
        let base = base_register(b, i);
        let offset = if addressing == PostIndex { 0 } else { step };
        if addressing == Offset {
            return self.perform(b, Order::Plain, base, offset.into(), registers);
        }
        let loads_base =
            matches!(self.kind, Load | LoadSigned) && registers.iter().any(|register| register.destination() == base);
        let old_base = if loads_base { Reg::T0 } else { base };
        if loads_base {
            b.set(old_base, base);
        }
        self.perform(b, Order::Plain, base, offset.into(), registers);
        b.add(base, old_base, step);
    }
}

/// Rn, after `CheckSPAlignment`. Linux sets SCTLR_EL1.SA0.
pub fn base_register(b: &mut Builder, i: Instruction) -> Reg {
    let base = i.rn().or_sp();
    if base == SP && i.strict_alignment {
        b.require_alignment(SP, 16);
    }
    base
}

fn scaled(b: &mut Builder, i: Instruction, kind: Kind) -> Option<()> {
    let transfer = Transfer::single(i, kind)?;
    transfer.with_immediate(b, i, Offset, i64::from(i.bits(21, 10)) << transfer.log2_bytes, &[i.rt()]);
    Some(())
}

fn unscaled(b: &mut Builder, i: Instruction, kind: Kind, addressing: Addressing) -> Option<()> {
    Transfer::single(i, kind)?.with_immediate(b, i, addressing, i.signed_bits(20, 12), &[i.rt()]);
    Some(())
}

/// S scales the index.
fn indexed(b: &mut Builder, i: Instruction, kind: Kind) -> Option<()> {
    let transfer = Transfer::single(i, kind)?;
    let index = extended_register(i, if i.bit(12) { transfer.log2_bytes as u8 } else { 0 });
    let base = base_register(b, i);
    transfer.perform(b, Order::Plain, base, index, &[i.rt()]);
    Some(())
}

fn literal(b: &mut Builder, i: Instruction, kind: Kind) -> Option<()> {
    let log2_bytes = if kind == LoadSigned { 2 } else { 2 + i.bits(31, 30) };
    require(log2_bytes <= 4)?;
    let address = (b.pc as i64).wrapping_add(4 * i.signed_bits(23, 5));
    Transfer { kind, log2_bytes, width: Width::Full }.perform(b, Order::Plain, Reg::ZERO, address.into(), &[i.rt()]);
    Some(())
}

fn pair(b: &mut Builder, i: Instruction, kind: Kind, addressing: Addressing) -> Option<()> {
    let log2_bytes = 2 + if matches!(kind, StoreVector | LoadVector) { i.bits(31, 30) } else { i.bits(31, 31) };
    require(log2_bytes <= 4)?;
    let transfer = Transfer { kind, log2_bytes, width: Width::Full };
    transfer.with_immediate(b, i, addressing, i.signed_bits(21, 15) << log2_bytes, &[i.rt(), i.rt2()]);
    Some(())
}
