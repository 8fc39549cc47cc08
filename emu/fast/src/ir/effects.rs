//! What each operation reads and writes, and whether it leaves the block.

use super::{Op, Operand, Reg, Sharing, Target, Test};

impl Operand {
    fn guest_sources(self) -> u32 {
        match self {
            Self::Imm(_) => 0,
            Self::Reg(reg) | Self::Shifted(reg, ..) | Self::Extended { reg, .. } => reg.guest_bit(),
        }
    }
}

impl Test {
    fn guest_sources(self) -> u32 {
        match self {
            Self::Flags(_) => 0,
            Self::Compare { left, right, .. } => left.guest_bit() | right.guest_sources(),
            Self::Bits { reg, .. } => reg.guest_bit(),
        }
    }
}

impl Op {
    /// Whether the guest's state has to be complete here.
    pub fn may_leave(&self) -> bool {
        match self {
            Self::Locate(location) => !matches!(location.sharing, Sharing::Follows { .. }),
            Self::Defer(_) | Self::Divert(..) => true,
            _ => self.is_branch(),
        }
    }

    pub fn is_branch(&self) -> bool {
        matches!(self, Self::JumpIf(..) | Self::Jump(..) | Self::Syscall)
    }

    pub fn ends_block(&self) -> bool {
        matches!(self, Self::Jump(..) | Self::Syscall | Self::Defer(None))
    }

    /// The integer register that it writes. A custom function may write temporaries besides.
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
            | Self::Flagged { dst, .. }
            | Self::Load { dst, .. }
            | Self::FromVector { dst, .. } => Some(dst),
            _ => None,
        }
    }

    /// The guest's integer registers that it reads, a bit for each.
    pub fn guest_sources(&self) -> u32 {
        match *self {
            Self::Move { src, .. } | Self::SetFlags(src) => src.guest_sources(),
            Self::Binary { left, right, .. }
            | Self::Flagged { left, right, .. }
            | Self::FlaggedIf { left, right, .. } => left.guest_bit() | right.guest_sources(),
            Self::Unary { src, .. }
            | Self::Field { src, .. }
            | Self::Store { src, .. }
            | Self::ToVector { src, .. } => src.guest_bit(),
            Self::MulAdd { addend, left, right, .. } => {
                addend.guest_bit() | left.guest_sources() | right.guest_sources()
            }
            Self::Merge { dst, src, .. } => dst.guest_bit() | src.guest_sources(),
            Self::Select { test, then, otherwise, .. } => {
                test.guest_sources() | then.guest_bit() | otherwise.guest_bit()
            }
            Self::Locate(location) => location.base.guest_bit() | location.offset.guest_sources(),
            Self::SetIf { test, .. } | Self::SkipIf(test) | Self::Divert(test, _) | Self::JumpIf(test, _) => {
                test.guest_sources()
            }
            Self::Defer(test) => test.map_or(0, Test::guest_sources),
            Self::Jump(Target::Register { reg, .. }, _) => reg.guest_bit(),
            Self::Instruction { .. } | Self::Join | Self::Jump(Target::Fixed(_), _) | Self::Syscall => 0,
            Self::Load { .. } | Self::LoadVector { .. } | Self::StoreVector { .. } | Self::FromVector { .. } => 0,
            Self::Vector(_) | Self::Float(_) | Self::CompareFloats { .. } | Self::Custom(_) => 0,
            Self::CollectFloatFlags | Self::ForgetFloatFlags => 0,
        }
    }
}
