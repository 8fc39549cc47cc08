//! Where each C calling convention puts scalar arguments and results.

use trapbox_machine::{Registers, Slot};

use super::Returns;
use crate::Arch;

/// An argument, once buffers and symbols have become addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scalar {
    Word(u64),
    Int64(u64),
    F32(f32),
    F64(f64),
    Ellipsis,
}

impl Scalar {
    /// As a register holds it.
    pub fn bits(self, arch: Arch) -> u64 {
        match self {
            Self::Word(value) | Self::Int64(value) => value,
            Self::F32(value) => boxed(arch, value.to_bits().into(), 4),
            Self::F64(value) => value.to_bits(),
            Self::Ellipsis => 0,
        }
    }
}

fn boxed(arch: Arch, bits: u64, size: usize) -> u64 {
    if arch == Arch::Riscv64 && size == 4 { bits | 0xffff_ffff << 32 } else { bits }
}

#[derive(Clone, Copy)]
pub(super) struct Convention {
    pub arch: Arch,
    /// Floats go where integers do.
    pub soft_float: bool,
}

/// The registers that a call has used up so far, and its stack arguments.
struct Placer<'a> {
    convention: Convention,
    registers: &'a mut Registers,
    integers: usize,
    /// One bit for each float register; on arm, for each of s0 to s15.
    floats: u32,
    stack: Vec<u8>,
}

impl Convention {
    /// On arm a variadic function passes no float in a VFP register, named or not, nor its result.
    pub fn for_arguments(self, arguments: &[Scalar]) -> Self {
        Self { soft_float: self.soft_float || self.arch == Arch::Arm && arguments.contains(&Scalar::Ellipsis), ..self }
    }

    /// Sets the argument registers. Returns the bytes that go at the stack pointer.
    pub fn place(self, arguments: &[Scalar], registers: &mut Registers) -> Vec<u8> {
        let mut placer = Placer { convention: self, registers, integers: 0, floats: 0, stack: Vec::new() };
        let mut variadic = false;
        for &argument in arguments {
            match argument {
                Scalar::Word(value) => placer.integer(value, self.arch.word_size()),
                Scalar::Int64(value) => placer.integer(value, 8),
                Scalar::F32(value) if variadic => placer.float(f64::from(value).to_bits(), 8),
                Scalar::F32(value) => placer.float(value.to_bits().into(), 4),
                Scalar::F64(value) => placer.float(value.to_bits(), 8),
                Scalar::Ellipsis => {
                    variadic = true;
                    placer.convention.soft_float |= self.arch == Arch::Riscv64;
                }
            }
        }
        if self.arch == Arch::X86_64 {
            // A variadic callee reads in `al` how many vector registers to save.
            placer.registers.gpr[0] = placer.floats.count_ones().into();
        }
        placer.stack
    }

    pub fn result(self, returns: Returns, registers: &Registers) -> Option<String> {
        let table = self.arch.convention();
        let [low, high] = [0, 1].map(|index| registers.gpr[usize::from(table.results[index])]);
        let wide = if self.arch == Arch::Arm { high << 32 | low } else { low };
        let float = if self.soft_float { wide } else { registers.get(table.float_arguments[0]) as u64 };
        // RISC-V reads a float that isn't boxed in ones as NaN.
        let unboxed = self.arch == Arch::Riscv64 && !self.soft_float && float >> 32 != 0xffff_ffff;
        Some(match returns {
            Returns::Word => self.arch.signed(low).to_string(),
            Returns::I32 => (low as i32).to_string(),
            Returns::U32 => (low as u32).to_string(),
            Returns::I64 => (wide as i64).to_string(),
            Returns::U64 => wide.to_string(),
            Returns::F32 if unboxed => f32::NAN.to_string(),
            Returns::F32 => f32::from_bits(float as u32).to_string(),
            Returns::F64 => f64::from_bits(float).to_string(),
            Returns::Void => return None,
        })
    }

    /// A stub can't know how wide a result its caller expects, so an integer always fills arm's pair.
    pub fn set_result(self, value: Scalar, registers: &mut Registers) {
        let table = self.arch.convention();
        let bits = value.bits(self.arch);
        if matches!(value, Scalar::F32(_) | Scalar::F64(_)) && !self.soft_float {
            return registers.set(table.float_arguments[0], bits.into());
        }
        registers.gpr[usize::from(table.results[0])] = bits & self.arch.word_mask();
        if self.arch == Arch::Arm {
            registers.gpr[usize::from(table.results[1])] = bits >> 32;
        }
    }
}

impl Placer<'_> {
    fn integer(&mut self, value: u64, size: usize) {
        let arch = self.convention.arch;
        let (numbers, count) = (arch.convention().arguments, size.div_ceil(arch.word_size()));
        // A pair starts at an even register.
        let first = self.integers.next_multiple_of(count);
        self.integers = first + count;
        match numbers.get(first..self.integers) {
            Some(numbers) => {
                for (&number, part) in numbers.iter().zip([value, value >> 32]) {
                    self.registers.gpr[usize::from(number)] = part & arch.word_mask();
                }
            }
            None => self.push(value, size),
        }
    }

    fn float(&mut self, bits: u64, size: usize) {
        let Convention { arch, soft_float } = self.convention;
        let slots = arch.convention().float_arguments;
        let next = self.floats.count_ones() as usize;
        match arch {
            _ if soft_float => self.integer(bits, size),
            Arch::Arm => self.vfp(bits, size),
            _ if next < slots.len() => {
                self.registers.set(slots[next], boxed(arch, bits, size).into());
                self.floats |= 1 << next;
            }
            Arch::Riscv64 => self.integer(bits, size),
            _ => self.push(bits, size),
        }
    }

    /// A float fills the gap that a double's alignment left, until one argument has gone to the stack.
    fn vfp(&mut self, bits: u64, size: usize) {
        let wanted = if size == 8 { 0b11 } else { 0b1 };
        let Some(single) = (0..16).step_by(size / 4).find(|single| self.floats >> single & wanted == 0) else {
            self.floats = u32::MAX;
            return self.push(bits, size);
        };
        self.floats |= wanted << single;
        let (slot, shift) = (Slot::Half(single / 2), single % 2 * 32);
        let mask = u64::MAX >> (64 - 8 * size) << shift;
        self.registers.set(slot, (self.registers.get(slot) as u64 & !mask | bits << shift).into());
    }

    fn push(&mut self, value: u64, size: usize) {
        let room = size.max(self.convention.arch.word_size());
        self.stack.resize(self.stack.len().next_multiple_of(room), 0);
        self.stack.extend_from_slice(&value.to_le_bytes()[..room]);
    }
}
