//! What decoders hand to the emitter: a block of simple operations that know neither guest nor host.
//!
//! An instruction changes no guest state before its last operation that can leave the block (see
//! [`Op::may_leave`]), so it can always be started again.

mod builder;
mod effects;
mod float;
mod groups;
mod vector;

pub use builder::Builder;
pub use float::{Float, FloatOp, Format, Rounding, Sign};
pub use groups::share_translations;
use trapbox_machine::BranchKind;
pub use vector::{LaneOp, Selection, Sha1Function, Source, Vector, Vreg, ZERO_BYTE};

use crate::context::State;

/// A 64-bit word of [`State`]. The first 32 are the guest's integer registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u8);

impl Reg {
    /// The condition flags, in a form of the host's choice.
    pub const FLAGS: [Self; 3] = [Self(32), Self(33), Self(34)];
    pub const T0: Self = Self(35);
    pub const T1: Self = Self(36);
    pub const T2: Self = Self(37);
    /// Never written.
    pub const ZERO: Self = Self(38);
    /// Never read.
    pub const DISCARD: Self = Self(39);
    pub const THREAD_POINTER: Self = Self(40);
    pub const FLOAT_CONTROL: Self = Self(41);
    /// Complete only after [`Op::CollectFloatFlags`].
    pub const FLOAT_STATUS: Self = Self(42);
    pub const RESERVED_ADDRESS: Self = Self(43);
    pub const RESERVED_SIZE: Self = Self(44);
    pub const RESERVED_VALUE: [Self; 2] = [Self(45), Self(46)];
    /// What kind of indirect branch led to this instruction.
    pub const BRANCH_TYPE: Self = Self(47);
    pub const COUNT: usize = 48;

    /// Its bit in a set of guest registers, or zero if it is none of them.
    pub fn guest_bit(self) -> u32 {
        1_u32.unbounded_shl(self.0.into())
    }
}

/// Of a number in memory or of a vector's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    B8,
    B16,
    B32,
    B64,
}

impl Size {
    /// From the two low bits.
    pub const fn from_log2(log2: u32) -> Self {
        [Self::B8, Self::B16, Self::B32, Self::B64][log2 as usize & 3]
    }

    pub const fn bytes(self) -> u8 {
        1 << self as u8
    }

    pub const fn bits(self) -> u8 {
        8 << self as u8
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn doubled(self) -> Self {
        Self::from_log2(self as u32 + 1)
    }

    pub const fn sign_extend(self, value: u64) -> i64 {
        (value as i64) << (64 - self.bits()) >> (64 - self.bits())
    }
}

/// How many bits an operation reads, and how a 32-bit result fills its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Unsigned32,
    Signed32,
    Full,
}

impl Width {
    pub const fn size(self) -> Size {
        if matches!(self, Self::Full) { Size::B64 } else { Size::B32 }
    }

    pub const fn bits(self) -> u8 {
        self.size().bits()
    }

    const fn fit(self, value: i64) -> i64 {
        match self {
            Self::Unsigned32 => value as u32 as i64,
            Self::Signed32 => value as i32 as i64,
            Self::Full => value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    Arithmetic,
    RotateRight,
    RotateLeft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Imm(i64),
    Reg(Reg),
    /// By less than the operation's width.
    Shifted(Reg, Shift, u8),
    /// The low bits of a register, extended and then shifted left.
    Extended {
        reg: Reg,
        size: Size,
        signed: bool,
        shift: u8,
    },
}

impl Operand {
    pub fn extended(reg: Reg, size: Size, signed: bool) -> Self {
        Self::Extended { reg, size, signed, shift: 0 }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        if reg == Reg::ZERO { Self::Imm(0) } else { Self::Reg(reg) }
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Self {
        Self::Imm(value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    And,
    Or,
    Xor,
    AndNot,
    OrNot,
    XorNot,
    /// By the right operand modulo the width.
    Shift(Shift),
    Mul,
    MulHigh {
        signed: bool,
    },
    /// A division by zero gives `by_zero`, and one that overflows wraps.
    Div {
        signed: bool,
        by_zero: i8,
    },
    /// A division by zero leaves the dividend.
    Rem {
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    SwapBytes,
    ReverseBits,
}

/// Operations that can set the condition flags. The carry of a subtraction is the inverse of its borrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagOp {
    Add,
    Sub,
    And,
    AndNot,
    AddWithCarry,
    SubWithCarry,
}

/// As after a subtraction of the right operand from the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    AboveOrEqual,
    Below,
    Negative,
    NotNegative,
    Overflow,
    NoOverflow,
    Above,
    BelowOrEqual,
    GreaterOrEqual,
    Less,
    Greater,
    LessOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Flags(Condition),
    Compare {
        condition: Condition,
        width: Width,
        left: Reg,
        right: Operand,
    },
    /// Whether any bit of the mask is set; with `any` false, whether none is.
    Bits {
        reg: Reg,
        mask: u64,
        any: bool,
    },
}

impl Test {
    pub fn compare(left: Reg, condition: Condition, right: impl Into<Operand>) -> Self {
        Self::Compare { condition, width: Width::Full, left, right: right.into() }
    }

    pub fn any_bit(reg: Reg, mask: u64) -> Self {
        Self::Bits { reg, mask, any: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Read,
    Write,
    /// A read and then a write.
    Modify,
    /// A write to the whole cache line of some address.
    Clear,
}

/// The bytes that an instruction accesses. Loads and stores that follow are relative to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub base: Reg,
    pub offset: Operand,
    pub size: u8,
    pub usage: Usage,
    pub sharing: Sharing,
}

/// Accesses that lie close together are translated at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Alone,
    /// The group covers `span` bytes, and this access starts `position` bytes into them.
    Leads {
        group: u8,
        position: u16,
        span: u16,
        writes: bool,
        /// Another access comes between two of its members.
        interrupted: bool,
    },
    Follows {
        group: u8,
        position: u16,
    },
}

/// A function for what is too rare or too involved to emit, with its argument.
#[derive(Clone, Copy, Debug)]
pub struct Custom(pub fn(&mut State, u32), pub u32);

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Fixed(u64),
    Register { reg: Reg, mask: i8 },
}

/// The ways in which a block can be translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    Normal,
    /// For accesses that were to share a translation, and turn out to lie in two pages.
    Ungrouped,
    /// For rounding modes and other controls that the host's floating point isn't set up for.
    AnyFloatControls,
    /// One instruction, which then returns to the dispatcher.
    Step,
}

impl Variant {
    pub fn takes_any_float_controls(self) -> bool {
        matches!(self, Self::AnyFloatControls | Self::Step)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// The operations up to the next of these are the instruction at `pc`.
    Instruction {
        pc: u64,
        length: u8,
    },

    Move {
        width: Width,
        dst: Reg,
        src: Operand,
    },
    Binary {
        op: BinaryOp,
        width: Width,
        dst: Reg,
        left: Reg,
        right: Operand,
    },
    Unary {
        op: UnaryOp,
        width: Width,
        dst: Reg,
        src: Reg,
    },
    /// `dst = addend ± left * right`
    MulAdd {
        width: Width,
        dst: Reg,
        addend: Reg,
        left: Operand,
        right: Operand,
        subtract: bool,
    },
    /// Takes `length` bits from bit `from`, extends them, and moves them to bit `to`.
    Field {
        width: Width,
        dst: Reg,
        src: Reg,
        from: u8,
        length: u8,
        to: u8,
        signed: bool,
    },
    /// Replaces the bits of `mask` with those of `src`.
    Merge {
        width: Width,
        dst: Reg,
        src: Operand,
        mask: u64,
    },
    SetIf {
        dst: Reg,
        test: Test,
    },
    /// `dst = if test { then } else { otherwise }`, the latter first inverted and then incremented if so asked.
    Select {
        width: Width,
        dst: Reg,
        test: Test,
        then: Reg,
        otherwise: Reg,
        invert: bool,
        increment: bool,
    },

    Flagged {
        op: FlagOp,
        width: Width,
        dst: Reg,
        left: Reg,
        right: Operand,
    },
    /// Sets the flags as `op` does if they meet `condition`, and to `otherwise` (NZCV) if not.
    FlaggedIf {
        condition: Condition,
        op: FlagOp,
        width: Width,
        left: Reg,
        right: Operand,
        otherwise: u8,
    },
    /// From NZCV in the four low bits.
    SetFlags(Operand),
    /// Unordered operands give C and V. `signaling` makes any NaN invalid.
    CompareFloats {
        format: Format,
        left: Vreg,
        right: Source,
        signaling: bool,
    },

    Locate(Location),
    Load {
        dst: Reg,
        size: Size,
        signed: bool,
        width: Width,
        offset: u8,
    },
    Store {
        src: Reg,
        size: Size,
        offset: u8,
    },
    /// Fills the rest of the register with zeros.
    LoadVector {
        dst: Vreg,
        bytes: u8,
        offset: u8,
    },
    StoreVector {
        src: Source,
        bytes: u8,
        offset: u8,
    },

    /// Fills the rest of the register with zeros.
    ToVector {
        dst: Vreg,
        src: Reg,
        size: Size,
    },
    FromVector {
        dst: Reg,
        src: Vreg,
        size: Size,
        lane: u8,
        signed: bool,
        width: Width,
    },
    Vector(Vector),
    Float(Float),
    /// Adds the exceptions that the host has seen to [`Reg::FLOAT_STATUS`].
    CollectFloatFlags,
    /// Follows a write to [`Reg::FLOAT_STATUS`], so that earlier exceptions don't come back.
    ForgetFloatFlags,
    Custom(Custom),

    /// Goes on at the instruction's next [`Op::Join`].
    SkipIf(Test),
    Join,
    /// Leaves the instruction to the fallback engine.
    Defer(Option<Test>),
    /// Starts the instruction again in another variant.
    Divert(Test, Variant),
    /// These three end their instruction, which has then retired. A jump without a kind is no branch of the guest's.
    JumpIf(Test, u64),
    Jump(Target, Option<BranchKind>),
    Syscall,
}
