//! The state of one thread's CPU, in one layout for all architectures.

use crate::{Arch, Mode};

/// Everything that a thread's next instruction can depend on, apart from memory.
///
/// Engines hold no architectural state of their own between runs, so a copy of this is a whole context switch.
/// On arm the upper half of every integer field is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Registers {
    /// By their number in instruction encodings. aarch64 keeps `sp` at 31; arm's r15 is `pc`.
    pub gpr: [u64; 32],
    /// Never carries the Thumb bit: that is in `flags`.
    pub pc: u64,
    /// PSTATE on aarch64, CPSR on arm, RFLAGS on x86_64.
    pub flags: u64,
    /// `tpidr_el0`; `tpidruro` and `tpidrurw`; `fs_base` and `gs_base`.
    pub thread_pointer: [u64; 2],
    /// `fcsr`, `fpcr`, `fpscr` or `mxcsr`.
    pub fp_control: u32,
    /// `fpsr` on aarch64. The others keep their sticky flags in `fp_control`.
    pub fp_status: u32,
    pub reservation: Reservation,
    /// riscv64's `f` registers in the low halves, aarch64's `v`, arm's `q`, x86_64's `xmm`.
    pub vector: [u128; 32],
    pub x87: X87,
}

/// What a load-exclusive leaves for its store-exclusive. The kernel clears it where Linux would: on a
/// syscall, a signal and a switch of thread. A mere end of budget keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Reservation {
    pub address: u64,
    /// In bytes; zero where nothing is reserved.
    pub size: u64,
    pub value: [u64; 2],
}

/// The x87 unit, as `fxsave` lays it out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct X87 {
    /// `st0` to `st7`, in stack order, 80 bits each.
    pub stack: [u128; 8],
    pub control: u16,
    pub status: u16,
    /// One bit per physical register, set where it holds a value.
    pub in_use: u8,
}

/// A named register: one row of an architecture's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub name: &'static str,
    pub bits: u16,
    pub dwarf: Option<u16>,
    pub slot: Slot,
}

/// Where in [`Registers`] a register lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Gpr(u8),
    Pc,
    Flags,
    ThreadPointer(u8),
    FpControl,
    FpStatus,
    Vector(u8),
    /// 64 bits of the vector file, counted in halves: half `2n` is the low half of vector `n`.
    Half(u8),
    X87(u8),
    X87Control,
    X87Status,
}

const THUMB: u64 = 1 << 5;

impl Registers {
    /// The state in which Linux starts a program, without its pc and stack.
    pub fn new(arch: Arch) -> Self {
        let mut registers = Self::default();
        arch.start(&mut registers);
        registers
    }

    pub fn get(&self, slot: Slot) -> u128 {
        match slot {
            Slot::Gpr(n) => self.gpr[usize::from(n)].into(),
            Slot::Pc => self.pc.into(),
            Slot::Flags => self.flags.into(),
            Slot::ThreadPointer(n) => self.thread_pointer[usize::from(n)].into(),
            Slot::FpControl => self.fp_control.into(),
            Slot::FpStatus => self.fp_status.into(),
            Slot::Vector(n) => self.vector[usize::from(n)],
            Slot::Half(n) => ((self.vector[usize::from(n / 2)] >> (n % 2 * 64)) as u64).into(),
            Slot::X87(n) => self.x87.stack[usize::from(n)],
            Slot::X87Control => self.x87.control.into(),
            Slot::X87Status => self.x87.status.into(),
        }
    }

    /// Stores as many low bits of `value` as the slot holds.
    pub fn set(&mut self, slot: Slot, value: u128) {
        match slot {
            Slot::Gpr(n) => self.gpr[usize::from(n)] = value as u64,
            Slot::Pc => self.pc = value as u64,
            Slot::Flags => self.flags = value as u64,
            Slot::ThreadPointer(n) => self.thread_pointer[usize::from(n)] = value as u64,
            Slot::FpControl => self.fp_control = value as u32,
            Slot::FpStatus => self.fp_status = value as u32,
            Slot::Vector(n) => self.vector[usize::from(n)] = value,
            Slot::Half(n) => {
                let (vector, shift) = (&mut self.vector[usize::from(n / 2)], n % 2 * 64);
                *vector = *vector & !(u128::from(u64::MAX) << shift) | u128::from(value as u64) << shift;
            }
            Slot::X87(n) => self.x87.stack[usize::from(n)] = value & ((1 << 80) - 1),
            Slot::X87Control => self.x87.control = value as u16,
            Slot::X87Status => self.x87.status = value as u16,
        }
    }

    pub fn sp(&self, arch: Arch) -> u64 {
        self.gpr[usize::from(arch.convention().sp)]
    }

    pub fn set_sp(&mut self, arch: Arch, sp: u64) {
        self.gpr[usize::from(arch.convention().sp)] = sp & arch.word_mask();
    }

    /// The instruction set that the next instruction is read in.
    pub fn mode(&self, arch: Arch) -> Mode {
        if arch == Arch::Arm && self.flags & THUMB != 0 { Mode::Thumb } else { Mode::Standard }
    }

    /// Continues at a function pointer. On arm its low bit selects Thumb, as `bx` has it.
    pub fn jump(&mut self, arch: Arch, pointer: u64) {
        const IT_STATE: u64 = 0x0600_fc00;
        self.pc = arch.code_address(pointer & arch.word_mask());
        if arch == Arch::Arm {
            let thumb = if arch.code_mode(pointer) == Mode::Thumb { THUMB } else { 0 };
            self.flags = self.flags & !(THUMB | IT_STATE) | thumb;
        }
    }
}
