//! Simple operations that know neither guest nor host.
//!
//! Each is described here, and defined by the interpreter. `effects` says what each reads and writes, and `validate`
//! has the rules that a sequence must keep. The main one: an instruction changes no guest state before its last
//! operation that can abandon it. So state is exact at every fault, and an engine can always hand the whole
//! instruction to the interpreter.

mod builder;
mod effects;
mod flags;
mod float;
mod helper;
mod integer;
mod memory;
mod print;
mod validate;
mod vector;

pub use builder::Builder;
pub use flags::{Condition, FlagOp, Flagged, Flags, Test};
pub use float::{Float, FloatOp, Format, Rounding, Sign};
pub use helper::{Bus, Call, Helper, Machine, Procedure, Units};
pub use integer::{BinaryOp, Operand, Reg, Shift, Size, UnaryOp, Width};
pub use memory::{Accesses, CacheMaintenance, LARGEST_ACCESS, Location, Order, Sharing, Usage};
pub use print::Listing;
use trapbox_isa::Trap;
use trapbox_machine::BranchKind;
pub use validate::{Invalid, validate};
pub use vector::{LaneOp, Selection, Sha1Function, Source, Vector, Vreg, ZERO_BYTE};

use crate::Position;

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Fixed(Position),
    /// The register's bits in the sign-extended `mask` are a code pointer, as [`crate::FrontEnd::position`] takes it.
    Register {
        reg: Reg,
        mask: i8,
    },
}

/// What an instruction may ask of the world outside the CPU and its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// A counter that ticks so many times a second.
    Counter {
        hertz: u64,
    },
    Random,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// The operations up to the next of these are one instruction. Temporaries lose their values here.
    Instruction {
        at: Position,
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
    /// One where the test holds, and else zero.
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

    Flagged(Flagged),
    /// Sets NZCV as an addition or a subtraction does if they meet `condition`, and to `otherwise` if not.
    /// P and A are unspecified afterwards.
    FlaggedIf {
        condition: Condition,
        op: FlagOp,
        width: Width,
        left: Reg,
        right: Operand,
        otherwise: u8,
    },
    /// x86's shifts and rotations by 1 to 63 bits, or to 31 at sizes below 64. Rotations have 32 or 64 bits, and write
    /// only C and V. C is the inverse of the last bit out, V says whether the last step changed the sign, and A is clear.
    FlaggedShift {
        kind: Shift,
        size: Size,
        dst: Reg,
        src: Reg,
        amount: u8,
    },
    /// x86's `imul`. V says whether the signed product overflows, C is its inverse, and A is clear.
    FlaggedMul {
        width: Width,
        dst: Reg,
        left: Reg,
        right: Operand,
    },
    /// Sets C or V to one bit of a register.
    SetFlag {
        flag: Flags,
        src: Reg,
        bit: u8,
    },
    /// All the flags, from the six low bits, which are those of [`Flags`].
    SetFlags(Operand),
    GetFlags {
        dst: Reg,
    },
    /// Sets NZCV as Arm's `fcmp` does, and leaves P and A unspecified. `signaling` makes any NaN invalid.
    /// Under SSE's rules it sets all the flags, as `comisd` does.
    CompareFloats {
        format: Format,
        left: Vreg,
        right: Source,
        signaling: bool,
    },

    /// Checks that all these bytes can be accessed, and else faults at the first that can't.
    Locate(Location),
    /// Loads and stores are at an offset in the instruction's latest [`Op::Locate`], and can't fault.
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
    /// Other threads see the `earlier` accesses before the `later` ones. They do anyway while threads take turns.
    Fence {
        earlier: Accesses,
        later: Accesses,
    },
    /// Has the platform maintain its caches. `address` is [`Reg::ZERO`] where the operation takes none.
    Maintain {
        operation: CacheMaintenance,
        address: Reg,
    },
    /// Drops the instructions that were fetched ahead, as aarch64's `isb` does.
    SynchronizeContext,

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
    /// The top bit of each lane of 8, 32 or 64 bits.
    SignBits {
        dst: Reg,
        src: Vreg,
        size: Size,
    },
    Vector(Vector),
    Float(Float),
    /// Comes before a read of [`Reg::FLOAT_STATUS`], since an engine may gather exceptions elsewhere.
    CollectFloatFlags,
    /// Follows a write to [`Reg::FLOAT_STATUS`], so that exceptions gathered elsewhere don't come back.
    ForgetFloatFlags,

    Call(Call<Helper>),
    Execute(Call<Procedure>),
    Ask {
        dst: Reg,
        query: Query,
    },

    /// Goes on at the instruction's next [`Op::Join`] if the test holds.
    SkipIf(Test),
    Join,
    /// The instruction doesn't retire: always, or if the test holds.
    Trap(Option<Test>, Trap),
    /// Raises `Exception::Misaligned` unless the register is a multiple of this power of two.
    RequireAlignment {
        address: Reg,
        multiple_of: u8,
        /// From the register to the access, whose address the exception names. It is a multiple of that power too.
        offset: i16,
    },
    /// Raises the fault of a fetch from this address unless it is canonical on x86_64, so that a branch can fault.
    RequireCanonical(Reg),
    /// If the test holds, the instruction's later operations on floats trap on the exceptions that MXCSR unmasks.
    MayTrapFloats(Test),
    /// Only in a block that an engine has asked to be specialised: what follows is wrong if the test holds.
    Guard(Test),

    /// These three end their instruction, which has then retired. A jump without a kind is no branch of the guest's.
    JumpIf(Test, Position),
    Jump(Target, Option<BranchKind>),
    /// With where the thread goes on afterwards.
    Syscall(Position),
}
