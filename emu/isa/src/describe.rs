//! What an instruction does, in the same terms on every architecture, for those who read code without running it.

use trapbox_machine::{Access, Arch, BranchKind, Mode, Registers};

use crate::{arch::isa, decode::Kind, extension::Set};

/// Register numbers index [`Registers::gpr`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    pub address: u64,
    pub length: u8,
    pub operation: Operation,
    pub branch: Option<Branch>,
    /// A bit for each integer register that it may write. What the kernel does in a syscall is left out.
    pub written: u32,
    /// Of a load or store at one address. Known for all of riscv64 and x86_64, and for SVE and SME on aarch64.
    pub memory: Option<MemoryOperand>,
}

/// The operations that somebody looks for. One that names architectures is told apart only on those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Other,
    /// What assemblers pad code with.
    Nop,
    Syscall,
    /// Reads a counter of cycles, instructions or events.
    ReadPerformanceCounter,
    /// Computes this address from pc.
    Address(u64),
    /// Computes the upper bits of an address from pc, and leaves the rest to a later instruction.
    UpperAddress,

    /// x86_64: `hlt`.
    Halt,
    /// x86_64: `mov` of a constant.
    MoveConstant(u64),
    /// x86_64: `div` or `idiv` by a register of 32 or 64 bits.
    Divide {
        divisor: u8,
        bits: u8,
    },

    /// aarch64: `add` or `and` with a constant.
    Adjust {
        source: u8,
    },
    /// aarch64: `cmp` with a constant.
    Compare {
        register: u8,
        constant: u64,
    },
    /// aarch64: `tst` with a constant.
    TestBits {
        register: u8,
    },
    /// aarch64: a plain or acquiring load of one integer register, at a constant distance from `base`.
    Load {
        base: u8,
    },
    /// aarch64: `ldxr` and its kin.
    LoadExclusive,
    /// aarch64: `cntd` of a whole vector.
    CountDoublewords,

    /// arm: a load from a literal pool.
    LoadLiteral {
        address: u64,
        size: u8,
    },
    /// arm: `add` of pc and a register.
    AddPc,
    /// arm: `it`, with the number of instructions that it governs.
    IfThen {
        count: u8,
    },
    /// arm: `tbb` or `tbh` with its table right after it.
    TableBranch {
        entry_size: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub kind: BranchKind,
    /// An IT block around it doesn't show.
    pub condition: Condition,
    /// Of a direct branch, without the Thumb bit.
    pub target: Option<u64>,
    /// The instruction set at `target`.
    pub mode: Mode,
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// The flags say that the last result was zero.
    Equal,
    NotEqual,
    /// This register is zero, or one of its bits.
    Clear(u8),
    Set(u8),
    Other,
}

/// The bytes at `base + (index << shift) + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryOperand {
    /// A write, where it does both.
    pub access: Access,
    pub base: Option<u8>,
    /// A register, and the shift.
    pub index: Option<(u8, u8)>,
    pub offset: i64,
    /// Whether the sum wraps at 32 bits.
    pub is_narrow: bool,
    /// Which of the thread pointers is added to the sum: x86's `fs` and `gs`.
    pub segment: Option<u8>,
    pub extent: Extent,
}

/// How much an access covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// With `is_masked`, it may leave some of these bytes alone. `is_aligned` marks the moves of AVX that fault unless
    /// the address is a multiple of the size.
    Bytes { size: u64, is_masked: bool, is_aligned: bool },
    /// It depends on the length of vectors, and starts so many of them away from the address.
    Scalable { vectors: i64 },
}

impl Description {
    pub fn writes(&self, register: u8) -> bool {
        self.written >> register & 1 != 0
    }

    /// Where a direct branch leads.
    pub fn target(&self) -> Option<u64> {
        self.branch?.target
    }

    /// For an instruction that the decoder has found to be a branch.
    pub(crate) fn set_branch(&mut self, condition: Condition, target: Option<u64>) {
        self.branch = self.branch.map(|branch| Branch { condition, target, ..branch });
    }
}

impl MemoryOperand {
    pub(crate) fn new(is_store: bool, base: u8, offset: i64, extent: Extent) -> Self {
        let access = if is_store { Access::Write } else { Access::Read };
        Self { access, base: Some(base), index: None, offset, is_narrow: false, segment: None, extent }
    }

    pub fn address(&self, registers: &Registers) -> u64 {
        let value = |number: u8| registers.gpr[usize::from(number)];
        let scaled = self.index.map_or(0, |(index, shift)| value(index) << shift);
        let sum = self.base.map_or(0, value).wrapping_add(scaled).wrapping_add_signed(self.offset);
        let sum = if self.is_narrow { sum & 0xffff_ffff } else { sum };
        sum.wrapping_add(self.segment.map_or(0, |segment| registers.thread_pointer[usize::from(segment)]))
    }
}

/// Whatever the CPU. Bytes that are no instruction do nothing. `None` where `bytes` ends inside the instruction.
pub fn describe(arch: Arch, mode: Mode, bytes: &[u8], address: u64) -> Option<Description> {
    let decoded = (isa(arch).decode)(mode, bytes, Set::ALL)?;
    let mut description = Description {
        address,
        length: decoded.length,
        operation: Operation::Other,
        branch: decoded.branch.map(|kind| Branch { kind, condition: Condition::Always, target: None, mode }),
        written: 0,
        memory: None,
    };
    match decoded.kind {
        Kind::Undefined => {}
        Kind::Syscall => description.operation = Operation::Syscall,
        _ => (isa(arch).describe)(mode, bytes, &mut description)?,
    }
    Some(description)
}
