//! Operations as text, for those who debug a front end or an emitter.

use std::fmt::{Display, Formatter, Result};

use super::{Flagged, Float, Location, Op, Operand, Reg, Size, Source, Target, Test, Vector, Vreg, Width};
use crate::Position;

/// A line for each operation.
pub struct Listing<'a>(pub &'a [Op]);

impl Display for Listing<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        for op in self.0 {
            let indent = if matches!(op, Op::Instruction { .. }) { "" } else { "  " };
            writeln!(out, "{indent}{op}")?;
        }
        Ok(())
    }
}

impl Display for Op {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let kind = |signed: bool, size: Size| format!("{}{}", if signed { 's' } else { 'u' }, size.bits());
        match *self {
            Self::Instruction { at, length } => write!(out, "{at}, {length} bytes:"),
            Self::Move { width, dst, src } => write!(out, "{dst} = move.{width} {src}"),
            Self::Binary { op, width, dst, left, right } => write!(out, "{dst} = {op:?}.{width} {left}, {right}"),
            Self::Unary { op, width, dst, src } => write!(out, "{dst} = {op:?}.{width} {src}"),
            Self::MulAdd { width, dst, addend, left, right, subtract } => {
                write!(out, "{dst} = {addend} {}.{width} {left} * {right}", if subtract { '-' } else { '+' })
            }
            Self::Merge { width, dst, src, mask } => write!(out, "{dst} = merge.{width} {src} under {mask:#x}"),
            Self::SetIf { dst, test } => write!(out, "{dst} = {test}"),
            Self::Flagged(Flagged { op, size, dst, left, right, writes, inverted_carry }) => {
                let sense = if inverted_carry { ", carry inverted" } else { "" };
                write!(out, "{dst} = {op:?}.{} {left}, {right} into {writes:?}{sense}", size.bits())
            }
            Self::FlaggedShift { kind, size, dst, src, amount } => {
                write!(out, "{dst} = {kind:?}.{} {src}, {amount} into the flags", size.bits())
            }
            Self::FlaggedMul { width, dst, left, right } => {
                write!(out, "{dst} = Mul.{width} {left}, {right} into the flags")
            }
            Self::SetFlags(src) => write!(out, "flags = {src}"),
            Self::GetFlags { dst } => write!(out, "{dst} = flags"),
            Self::Locate(Location { base, offset, displacement, size, usage, .. }) => {
                write!(out, "locate {usage:?} {size} bytes at {base} + {offset}")?;
                if displacement == 0 { Ok(()) } else { write!(out, " + {displacement}") }
            }
            Self::Load { dst, size, signed, offset, .. } => {
                write!(out, "{dst} = load.{} +{offset}", kind(signed, size))
            }
            Self::Store { src, size, offset } => write!(out, "store.{} +{offset}, {src}", size.bits()),
            Self::LoadVector { dst, bytes, offset } => write!(out, "{dst} = load {bytes} bytes +{offset}"),
            Self::StoreVector { src, bytes, offset } => write!(out, "store {bytes} bytes +{offset}, {src}"),
            Self::ToVector { dst, src, size } => write!(out, "{dst} = {src}.{}", kind(false, size)),
            Self::FromVector { dst, src, size, lane, signed, .. } => {
                write!(out, "{dst} = {src}.{}[{lane}]", kind(signed, size))
            }
            Self::Vector(Vector { op, size, bytes, dst, left, right }) => {
                write!(out, "{dst} = {op:?}.{} on {bytes} bytes {left}, {right}", size.bits())
            }
            Self::Float(float @ Float { op, format, lanes, rounding, dst, .. }) => {
                let operands: Vec<_> = float.operands().iter().map(Source::to_string).collect();
                write!(out, "{dst} = {op:?}.{format:?}x{lanes} {}, rounding {rounding:?}", operands.join(", "))
            }
            Self::SkipIf(test) => write!(out, "skip if {test}"),
            Self::Trap(Some(test), trap) => write!(out, "trap {trap:?} if {test}"),
            Self::Guard(test) => write!(out, "leave if {test}"),
            Self::JumpIf(test, target) => write!(out, "jump to {target} if {test}"),
            Self::Jump(Target::Fixed(target), kind) => write!(out, "jump to {target} as {kind:?}"),
            Self::Jump(Target::Register { reg, mask }, kind) => write!(out, "jump to {reg} & {mask} as {kind:?}"),
            // The names of their fields say the most.
            _ => write!(out, "{self:?}"),
        }
    }
}

impl Display for Position {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        write!(out, "{:#x}", self.pc)?;
        if self.state.0 == 0 { Ok(()) } else { write!(out, " in state {:#x}", self.state.0) }
    }
}

impl Display for Reg {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match *self {
            _ if self.is_guest_register() => write!(out, "r{}", self.0),
            _ if self.is_temporary() => write!(out, "t{}", self.0 - Self::T0.0),
            Self::ZERO => out.write_str("zero"),
            Self::DISCARD => out.write_str("_"),
            Self::FLOAT_CONTROL => out.write_str("float_control"),
            Self::FLOAT_STATUS => out.write_str("float_status"),
            _ => write!(out, "word{}", self.0),
        }
    }
}

impl Display for Vreg {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match self.temporary() {
            Some(number) => write!(out, "vt{number}"),
            None => write!(out, "v{}", self.0),
        }
    }
}

impl Display for Width {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        out.write_str(match self {
            Self::Unsigned32 => "u32",
            Self::Signed32 => "s32",
            Self::Full => "64",
        })
    }
}

impl Display for Operand {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Imm(value @ ..0) => write!(out, "-{:#x}", value.unsigned_abs()),
            Self::Imm(value) => write!(out, "{value:#x}"),
            Self::Reg(reg) => reg.fmt(out),
            Self::Shifted(reg, shift, amount) => write!(out, "({reg} {shift:?} {amount})"),
            Self::Extended { reg, size, signed, shift } => {
                write!(out, "({reg}.{}{} Left {shift})", if signed { 's' } else { 'u' }, size.bits())
            }
        }
    }
}

impl Display for Source {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Reg(reg) => reg.fmt(out),
            Self::Constant(bytes) => write!(out, "{:#x}", u128::from_le_bytes(bytes)),
        }
    }
}

impl Display for Test {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Flags(condition) => write!(out, "{condition:?}"),
            Self::Compare { condition, width, left, right } => write!(out, "{left} {condition:?}.{width} {right}"),
            Self::Bits { reg, mask, any } => write!(out, "{reg} & {mask:#x} {} 0", if any { "!=" } else { "==" }),
        }
    }
}
