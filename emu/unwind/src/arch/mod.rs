//! What differs between architectures, as one table each.

mod aarch64;
mod arm;
mod riscv64;
mod thumb;
mod x86_64;

use trapbox_machine::{Arch, Mode};

use crate::{
    code::Instruction,
    frame_pointer::Record,
    registers::{FLOAT, Index},
    signal::{Saved, Trampoline},
};

pub(crate) const THUMB_FRAME_POINTER: Index = 7;

/// A question about some bytes of code, given with their address.
type AtCode<T> = fn(&[u8], u64, Mode) -> Option<T>;

/// Masks have a bit for each [`Index`].
pub(crate) struct Abi {
    /// How many DWARF numbers from zero on are integer registers.
    pub integers: u16,
    /// A floating-point register's number from its DWARF number.
    pub float: fn(u16) -> Option<u16>,
    /// The DWARF number by which expressions refer to the pc.
    pub pc: Option<u16>,
    pub sp: Index,
    pub frame_pointer: Index,
    /// `None` where a call pushes its return address.
    pub link: Option<Index>,
    /// What a call leaves as it was, without the stack pointer.
    pub preserved: u64,
    /// The registers through which prologues and epilogues pass addresses in the frame.
    pub frame_registers: u64,
    pub records: &'static [Record],
    pub trampolines: &'static [Trampoline],
    pub signal_context: &'static [Saved],
    /// Eight bytes that every signal frame has, and how far above the stack pointer.
    pub signal_signature: Option<(u64, u64)>,
    pub call_lengths: &'static [u8],
    /// The size of the code at the start of `.plt`, if no entry after it touches the stack.
    pub plt_header: Option<u64>,
    /// Where a function starts, if these bytes at this address show one. Only where stripped code has no tables.
    pub prologue_start: Option<AtCode<u64>>,
    /// `None` where the bytes are too few, or surely no instruction.
    pub decode: AtCode<Instruction>,
}

impl Abi {
    pub fn index(&self, dwarf: u16) -> Option<Index> {
        if dwarf < self.integers { Some(dwarf as Index) } else { (self.float)(dwarf).map(|n| FLOAT + n as Index) }
    }
}

pub(crate) fn abi(arch: Arch) -> &'static Abi {
    match arch {
        Arch::Riscv64 => &riscv64::ABI,
        Arch::Aarch64 => &aarch64::ABI,
        Arch::Arm => &arm::ABI,
        Arch::X86_64 => &x86_64::ABI,
    }
}

/// The bits from `first` to `last`.
const fn span(first: Index, last: Index) -> u64 {
    (u64::MAX >> (63 - last)) & (u64::MAX << first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preserved_registers_are_those_of_the_calling_convention() {
        for arch in Arch::ALL {
            let indices = arch.callee_saved().map(|register| abi(arch).index(register.dwarf.unwrap()).unwrap());
            assert_eq!(indices.fold(0, |mask, index| mask | 1 << index), abi(arch).preserved, "{arch}");
        }
    }
}
