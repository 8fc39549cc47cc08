//! What each operation reads and writes, and whether it may leave its block.

use super::{FlagOp, Flagged, Flags, LaneOp, Op, Operand, Reg, Sharing, Shift, Source, Target, Test, Vreg};

impl Operand {
    fn sources(self) -> u64 {
        match self {
            Self::Imm(_) => 0,
            Self::Reg(reg) | Self::Shifted(reg, ..) | Self::Extended { reg, .. } => reg.bit(),
        }
    }
}

impl Test {
    fn sources(self) -> u64 {
        match self {
            Self::Flags(_) => 0,
            Self::Compare { left, right, .. } => left.bit() | right.sources(),
            Self::Bits { reg, .. } => reg.bit(),
        }
    }
}

impl Source {
    fn sources(self) -> u64 {
        if let Self::Reg(reg) = self { 1 << reg.0 } else { 0 }
    }
}

impl Op {
    /// Whether the instruction may end here without retiring, or have to start again in the interpreter.
    #[inline]
    pub fn may_abandon(&self) -> bool {
        match self {
            Self::Locate(location) => !matches!(location.sharing, Sharing::Follows { .. }),
            Self::Trap(..) | Self::RequireAlignment { .. } | Self::Guard(_) | Self::SynchronizeContext => true,
            Self::RequireCanonical(_) | Self::MayTrapFloats(_) => true,
            _ => self.needs_interpreter(),
        }
    }

    /// Whether no engine but the interpreter gets past it.
    #[inline]
    pub fn needs_interpreter(&self) -> bool {
        matches!(self, Self::Trap(None, _) | Self::Execute(_) | Self::Ask { .. } | Self::Maintain { .. })
    }

    #[inline]
    pub fn is_branch(&self) -> bool {
        matches!(self, Self::JumpIf(..) | Self::Jump(..) | Self::Syscall(_))
    }

    /// Whether the guest's state has to be complete here.
    #[inline]
    pub fn may_leave(&self) -> bool {
        self.may_abandon() || self.is_branch()
    }

    /// Whether translated code never comes to the next operation from this one.
    #[inline]
    pub fn always_leaves(&self) -> bool {
        matches!(self, Self::Jump(..) | Self::Syscall(_)) || self.needs_interpreter()
    }

    pub fn test(&self) -> Option<Test> {
        match *self {
            Self::SetIf { test, .. } | Self::Select { test, .. } => Some(test),
            Self::SkipIf(test) | Self::Guard(test) | Self::JumpIf(test, _) => Some(test),
            Self::Trap(test, _) => test,
            Self::MayTrapFloats(test) => Some(test),
            Self::FlaggedIf { condition, .. } => Some(Test::Flags(condition)),
            _ => None,
        }
    }

    pub fn flags_read(&self) -> Flags {
        match self {
            Self::Flagged(Flagged { op: FlagOp::AddWithCarry | FlagOp::SubWithCarry, .. }) => Flags::C,
            Self::GetFlags { .. } | Self::Execute(_) => Flags::ALL,
            _ if let Some(Test::Flags(condition)) = self.test() => condition.reads(),
            _ => Flags::empty(),
        }
    }

    /// Whether [`Self::flags_written`] has any. This takes no branch for each kind, so passes ask it first.
    #[inline]
    pub fn writes_flags(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Flagged(_)
                | SetFlag { .. }
                | FlaggedShift { .. }
                | FlaggedMul { .. }
                | FlaggedIf { .. }
                | SetFlags(_)
                | CompareFloats { .. }
        )
    }

    #[inline]
    pub fn flags_written(&self) -> Flags {
        match self {
            Self::Flagged(flagged) => flagged.writes,
            Self::SetFlag { flag, .. } => *flag,
            Self::FlaggedShift { kind: Shift::RotateLeft | Shift::RotateRight, .. } => Flags::OF_ROTATION,
            Self::FlaggedShift { .. } | Self::FlaggedMul { .. } => Flags::ALL,
            Self::FlaggedIf { .. } | Self::SetFlags(_) | Self::CompareFloats { .. } => Flags::ALL,
            _ => Flags::empty(),
        }
    }

    /// The integer register that it writes.
    #[inline]
    pub fn destination(&self) -> Option<Reg> {
        match *self {
            Self::Move { dst, .. }
            | Self::Binary { dst, .. }
            | Self::Unary { dst, .. }
            | Self::MulAdd { dst, .. }
            | Self::Field { dst, .. }
            | Self::Merge { dst, .. }
            | Self::SetIf { dst, .. }
            | Self::Select { dst, .. }
            | Self::Flagged(Flagged { dst, .. })
            | Self::FlaggedShift { dst, .. }
            | Self::FlaggedMul { dst, .. }
            | Self::SignBits { dst, .. }
            | Self::GetFlags { dst }
            | Self::Load { dst, .. }
            | Self::FromVector { dst, .. }
            | Self::Ask { dst, .. } => Some(dst),
            Self::Call(call) => Some(call.dst),
            Self::Execute(call) => Some(call.dst),
            _ => None,
        }
    }

    /// The integer registers that it names and reads, a [`Reg::bit`] for each.
    pub fn sources(&self) -> u64 {
        let all = |regs: [Reg; 3]| regs.iter().fold(0, |set, reg| set | reg.bit());
        let operands = match *self {
            Self::Move { src, .. } | Self::SetFlags(src) => src.sources(),
            Self::Binary { left, right, .. }
            | Self::Flagged(Flagged { left, right, .. })
            | Self::FlaggedMul { left, right, .. }
            | Self::FlaggedIf { left, right, .. } => left.bit() | right.sources(),
            Self::Unary { src, .. }
            | Self::Field { src, .. }
            | Self::SetFlag { src, .. }
            | Self::FlaggedShift { src, .. }
            | Self::RequireCanonical(src)
            | Self::Store { src, .. }
            | Self::ToVector { src, .. } => src.bit(),
            Self::MulAdd { addend, left, right, .. } => addend.bit() | left.sources() | right.sources(),
            Self::Merge { dst, src, .. } => dst.bit() | src.sources(),
            Self::Select { then, otherwise, .. } => then.bit() | otherwise.bit(),
            Self::Locate(location) => location.base.bit() | location.offset.sources(),
            Self::RequireAlignment { address, .. } | Self::Maintain { address, .. } => address.bit(),
            Self::Jump(Target::Register { reg, .. }, _) => reg.bit(),
            Self::Call(call) => all(call.inputs),
            Self::Execute(call) => all(call.inputs),
            _ => 0,
        };
        operands | self.test().map_or(0, Test::sources)
    }

    /// The vector register that it writes. A helper or a procedure may write any.
    #[inline]
    pub fn vector_destination(&self) -> Option<Vreg> {
        match *self {
            Self::LoadVector { dst, .. } | Self::ToVector { dst, .. } => Some(dst),
            Self::Vector(vector) => Some(vector.dst),
            Self::Float(float) => Some(float.dst),
            _ => None,
        }
    }

    /// The vector registers that it names and reads, a bit for each.
    pub fn vector_sources(&self) -> u64 {
        match *self {
            Self::StoreVector { src, .. } => src.sources(),
            Self::FromVector { src, .. } | Self::SignBits { src, .. } => 1 << src.0,
            Self::CompareFloats { left, right, .. } => 1 << left.0 | right.sources(),
            Self::Vector(vector) => {
                let accumulates = matches!(
                    vector.op,
                    LaneOp::Sha1Rounds(_) | LaneOp::Sha256Rounds { .. } | LaneOp::DoublingMulAccumulate { .. }
                );
                vector.left.sources() | vector.right.sources() | u64::from(accumulates) << vector.dst.0
            }
            Self::Float(float) => {
                let kept = u64::from(float.merges) << float.dst.0;
                float.operands().iter().fold(kept, |set, operand| set | operand.sources())
            }
            _ => 0,
        }
    }

    /// The offset and the length of the bytes that it loads or stores, and whether it stores.
    #[inline]
    pub fn transfer(&self) -> Option<(u8, u8, bool)> {
        match *self {
            Self::Load { offset, size, .. } => Some((offset, size.bytes(), false)),
            Self::Store { offset, size, .. } => Some((offset, size.bytes(), true)),
            Self::LoadVector { offset, bytes, .. } => Some((offset, bytes, false)),
            Self::StoreVector { offset, bytes, .. } => Some((offset, bytes, true)),
            _ => None,
        }
    }
}
