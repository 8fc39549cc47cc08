//! Where each C calling convention puts scalar arguments and results.

use trapbox_loader::link::FloatAbi;
use trapbox_machine::{Arch, FloatPassing, Registers, Slot};

use super::{
    Returns,
    arch::{UpperBits, table},
    second_run::{Place, Spot},
};
use crate::investigation::checks::abi::Malformed;

/// All that a convention wants to know of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    Int64,
    F32,
    F64,
    /// What follows is the variable part of the arguments.
    Ellipsis,
}

/// An argument, once buffers and symbols have become addresses.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scalar {
    pub class: Class,
    pub bits: u64,
    /// The width of an integer whose type is narrower than 64 bits, where that type was named.
    pub width: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Location {
    /// On arm, 64 bits take this register and the next.
    Integer(u8),
    Float {
        slot: Slot,
        shift: u8,
    },
    /// From the stack pointer before the call instruction.
    Stack(usize),
    Nowhere,
}

#[derive(Clone, Copy)]
pub(super) struct Convention {
    pub arch: Arch,
    pub float_abi: FloatAbi,
}

/// Hands out registers and stack to one argument after another.
pub(super) struct Allocator {
    convention: Convention,
    integers: usize,
    /// One bit for each float register; on arm, for each of s0 to s15.
    floats: u32,
    stack: usize,
}

impl Scalar {
    pub fn new(class: Class, bits: u64) -> Self {
        Self { class, bits, width: None }
    }

    pub fn word(bits: u64) -> Self {
        Self::new(Class::Word, bits)
    }

    /// `bits` are extended already.
    pub fn narrow(bits: i64, width: u32) -> Self {
        Self { width: Some(width), ..Self::word(bits as u64) }
    }

    /// As a float register holds it: RISC-V boxes a `float` in ones.
    pub fn boxed(self, arch: Arch) -> u64 {
        let is_boxed = (arch.convention().floats, self.class) == (FloatPassing::Boxed, Class::F32);
        if is_boxed { self.bits | 0xffff_ffff << 32 } else { self.bits }
    }
}

impl Convention {
    fn size(self, class: Class) -> usize {
        match class {
            Class::Word => self.arch.word_size(),
            Class::F32 => 4,
            Class::Int64 | Class::F64 | Class::Ellipsis => 8,
        }
    }

    fn floats(self) -> FloatPassing {
        self.arch.convention().floats
    }

    /// The convention of a function with these parameters.
    pub fn for_function(self, mut classes: impl Iterator<Item = Class>) -> Self {
        let is_soft = self.floats() == FloatPassing::Packed && classes.any(|class| class == Class::Ellipsis);
        if is_soft { Self { float_abi: FloatAbi::Soft, ..self } } else { self }
    }

    /// Other floats go where integers do.
    fn has_float_registers_for(self, class: Class) -> bool {
        matches!((class, self.float_abi), (Class::F32, FloatAbi::Single) | (Class::F32 | Class::F64, FloatAbi::Hard))
    }

    pub fn allocator(self) -> Allocator {
        Allocator { convention: self, integers: 0, floats: 0, stack: 0 }
    }

    /// Sets the argument registers. Returns the bytes that go at the stack pointer, and each argument as it is passed.
    pub fn place(self, arguments: &[Scalar], registers: &mut Registers) -> (Vec<u8>, Vec<(Scalar, Location)>) {
        let mut placed = Vec::with_capacity(arguments.len());
        let (mut allocator, mut stack, mut is_variadic) = (self.allocator(), Vec::new(), false);
        for mut argument in arguments.iter().copied() {
            is_variadic |= argument.class == Class::Ellipsis;
            if is_variadic && argument.class == Class::F32 {
                argument = Scalar::new(Class::F64, f64::from(f32::from_bits(argument.bits as u32)).to_bits());
            }
            if is_variadic {
                argument.width = argument.width.map(|_| 32);
            }
            let location = allocator.next(argument.class);
            placed.push((argument, location));
            match location {
                Location::Stack(offset) => {
                    stack.resize(offset, 0);
                    stack.extend_from_slice(&argument.bits.to_le_bytes()[..allocator.stack - offset]);
                }
                location => self.store(location, argument, registers),
            }
        }
        if let FloatPassing::Counted(counter) = self.floats() {
            registers.gpr[usize::from(counter)] = allocator.floats.count_ones().into();
        }
        (stack, placed)
    }

    /// What an argument leaves unspecified of its register or its word on the stack.
    pub fn above_argument(self, mut value: Scalar, location: Location, sp: u64) -> Option<Spot> {
        if let UpperBits::Unspecified { argument_width } = table(self.arch).upper_bits {
            value.width = value.width.map(|width| width.max(argument_width));
        }
        self.above(value, location, sp)
    }

    pub fn above_result(self, value: Scalar) -> Option<Spot> {
        self.above(value, self.result_location(value.class), 0)
    }

    fn above(self, value: Scalar, location: Location, sp: u64) -> Option<Spot> {
        let width = match value.class {
            Class::F32 | Class::F64 => 8 * self.size(value.class) as u32,
            _ => value.width.filter(|_| table(self.arch).upper_bits != UpperBits::Extended)?,
        };
        match location {
            Location::Integer(number) => Spot::above(self.arch, Slot::Gpr(number), width),
            Location::Float { .. } if matches!(self.floats(), FloatPassing::Boxed | FloatPassing::Packed) => None,
            Location::Float { slot, .. } => Spot::above(self.arch, slot, width),
            Location::Stack(offset) => {
                let spot = Spot { place: Place::Stack(sp.wrapping_add(offset as u64)), mask: u128::MAX << width };
                (width < 8 * self.arch.word_size() as u32).then_some(spot)
            }
            Location::Nowhere => None,
        }
    }

    /// A value of this type that isn't extended or NaN-boxed as the convention demands. `what` says which value it is.
    pub fn malformed(
        self,
        (number, location): (Returns, Location),
        what: impl FnOnce() -> String,
        registers: &Registers,
        read_stack: impl Fn(usize) -> u64,
    ) -> Option<Malformed> {
        let (slot, found) = match location {
            Location::Integer(number) => (Slot::Gpr(number), registers.gpr[usize::from(number)]),
            Location::Float { slot, .. } => (slot, registers.get(slot) as u64),
            Location::Stack(offset) => {
                (Slot::Gpr(self.arch.convention().sp), read_stack(offset) & self.arch.word_mask())
            }
            Location::Nowhere => return None,
        };
        let is_extended = table(self.arch).upper_bits == UpperBits::Extended;
        let (expected, form) = match (number, location) {
            (Returns::F32, Location::Float { .. }) => (Scalar::new(Class::F32, found).boxed(self.arch), "NaN-boxed"),
            _ if !is_extended => return None,
            (Returns::U8 | Returns::U16, _) => (found & number.mask(), "zero-extended"),
            (Returns::I8, _) => (found as i8 as u64 & self.arch.word_mask(), "sign-extended"),
            (Returns::I16, _) => (found as i16 as u64 & self.arch.word_mask(), "sign-extended"),
            (Returns::I32 | Returns::U32, _) => (found as i32 as u64 & self.arch.word_mask(), "sign-extended"),
            _ => return None,
        };
        (found != expected).then(|| Malformed { what: what(), kind: number.name(), form, slot, found, expected })
    }

    pub fn malformed_result(self, returns: Returns, registers: &Registers) -> Option<Malformed> {
        let what = || "the result".to_owned();
        self.malformed((returns, self.result_location(returns.class())), what, registers, |_| 0)
    }

    fn store(self, location: Location, value: Scalar, registers: &mut Registers) {
        let size = self.size(value.class);
        match location {
            Location::Integer(number) => {
                registers.gpr[usize::from(number)] = value.bits & self.arch.word_mask();
                if size > self.arch.word_size() {
                    registers.gpr[usize::from(number) + 1] = value.bits >> 32;
                }
            }
            Location::Float { slot, shift } if self.floats() == FloatPassing::Packed && size == 4 => {
                let other_half = registers.get(slot) as u64 & !(0xffff_ffff << shift);
                registers.set(slot, (other_half | value.bits << shift).into());
            }
            Location::Float { slot, .. } => registers.set(slot, value.boxed(self.arch).into()),
            Location::Stack(_) | Location::Nowhere => {}
        }
    }

    /// `read_stack` gives the 8 bytes at an offset.
    pub fn load(
        self,
        location: Location,
        class: Class,
        registers: &Registers,
        read_stack: impl Fn(usize) -> u64,
    ) -> u64 {
        let bits = match location {
            Location::Integer(number) if self.size(class) > self.arch.word_size() => {
                registers.gpr[usize::from(number)] | registers.gpr[usize::from(number) + 1] << 32
            }
            Location::Integer(number) => registers.gpr[usize::from(number)],
            Location::Float { slot, shift } => {
                let bits = registers.get(slot) as u64 >> shift;
                // RISC-V reads a float that isn't boxed as NaN.
                if Scalar::new(class, bits).boxed(self.arch) == bits { bits } else { f32::NAN.to_bits().into() }
            }
            Location::Stack(offset) => read_stack(offset),
            Location::Nowhere => 0,
        };
        bits & u64::MAX >> (64 - 8 * self.size(class))
    }

    fn result_location(self, class: Class) -> Location {
        let table = self.arch.convention();
        match self.has_float_registers_for(class) {
            true => Location::Float { slot: table.float_arguments[0], shift: 0 },
            false => Location::Integer(table.results[0]),
        }
    }

    pub fn result(self, returns: Returns, registers: &Registers) -> Option<String> {
        let class = returns.class();
        returns.show(self.load(self.result_location(class), class, registers, |_| 0), self.arch)
    }

    /// A stub can't know how wide a result its caller expects, so a plain integer fills arm's pair, unless the caller
    /// may have something else in the second register.
    pub fn set_result(self, value: Scalar, may_fill_pair: bool, registers: &mut Registers) {
        let class = if value.class == Class::Word && may_fill_pair { Class::Int64 } else { value.class };
        self.store(self.result_location(class), Scalar { class, ..value }, registers);
    }

    pub fn is_returned_in_float_register(self, value: Scalar) -> bool {
        self.has_float_registers_for(value.class)
    }
}

impl Allocator {
    pub fn next(&mut self, class: Class) -> Location {
        let (arch, size) = (self.convention.arch, self.convention.size(class));
        let (slots, used) = (arch.convention().float_arguments, self.floats.count_ones() as usize);
        match (class, self.convention.floats()) {
            (Class::Ellipsis, FloatPassing::Boxed) => {
                self.convention.float_abi = FloatAbi::Soft;
                Location::Nowhere
            }
            (Class::Ellipsis, _) => Location::Nowhere,
            _ if !self.convention.has_float_registers_for(class) => self.integer(size),
            (_, FloatPassing::Packed) => self.vfp(size),
            _ if used < slots.len() => {
                self.floats |= 1 << used;
                Location::Float { slot: slots[used], shift: 0 }
            }
            (_, FloatPassing::Boxed) => self.integer(size),
            _ => self.on_stack(size),
        }
    }

    fn integer(&mut self, size: usize) -> Location {
        let arch = self.convention.arch;
        let count = size.div_ceil(arch.word_size());
        // A pair starts at an even register.
        let first = self.integers.next_multiple_of(count);
        self.integers = first + count;
        match arch.convention().arguments.get(first..self.integers) {
            Some(numbers) => Location::Integer(numbers[0]),
            None => self.on_stack(size),
        }
    }

    /// A float fills the gap that a double's alignment left, until one argument has gone to the stack.
    fn vfp(&mut self, size: usize) -> Location {
        let wanted = if size == 8 { 0b11 } else { 0b1 };
        let Some(single) = (0..16).step_by(size / 4).find(|single| self.floats >> single & wanted == 0) else {
            self.floats = u32::MAX;
            return self.on_stack(size);
        };
        self.floats |= wanted << single;
        Location::Float { slot: Slot::Half(single / 2), shift: single % 2 * 32 }
    }

    fn on_stack(&mut self, size: usize) -> Location {
        let room = size.max(self.convention.arch.word_size());
        self.stack = self.stack.next_multiple_of(room) + room;
        Location::Stack(self.stack - room)
    }
}
