//! General-purpose registers, immediates and memory as operands. Operands are numbered as in Intel's syntax.

use iced_x86::{OpKind, Register};
use trapbox_machine::sign_extend;

use super::Instruction;
use crate::ir::{BinaryOp, Location, Op, Operand, Order, Reg, Shift, Size, Usage, Width};

/// A general-purpose register, or a part of one.
#[derive(Clone, Copy)]
pub struct Gpr {
    pub reg: Reg,
    pub size: Size,
    /// `ah`, `ch`, `dh` or `bh`.
    pub is_high_byte: bool,
}

impl Gpr {
    pub fn low(reg: Reg, size: Size) -> Self {
        Self { reg, size, is_high_byte: false }
    }

    pub fn high_byte(reg: Reg) -> Self {
        Self { reg, size: Size::B8, is_high_byte: true }
    }

    fn of(register: Register) -> Self {
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        Self { reg: whole(register), size: size_of_bytes(register.size()), is_high_byte }
    }
}

/// An operand that is being changed.
#[derive(Clone, Copy)]
pub struct Place {
    operand: u32,
    pub size: Size,
    /// Its value, with anything in the bits beyond its size.
    pub old: Reg,
    /// Where the result belongs, extended with zeros if it has 32 bits. It may be `old`.
    pub new: Reg,
}

/// `base + offset + displacement`, without a segment's base.
#[derive(Clone, Copy)]
struct Address {
    base: Reg,
    offset: Operand,
    displacement: i32,
    width: Width,
}

fn whole(register: Register) -> Reg {
    Reg(register.full_register().number() as u8)
}

fn size_of_bytes(bytes: usize) -> Size {
    Size::from_log2(bytes.trailing_zeros())
}

/// Of the operations that serve operands of this size.
pub fn width_of(size: Size) -> Width {
    if size == Size::B64 { Width::Full } else { Width::Unsigned32 }
}

pub fn is_canonical(address: u64) -> bool {
    sign_extend(address, 48) as u64 == address
}

impl Instruction<'_> {
    pub fn gpr(&self, operand: u32) -> Option<Gpr> {
        let register = self.decoded.op_register(operand);
        (self.decoded.op_kind(operand) == OpKind::Register && register.is_gpr()).then(|| Gpr::of(register))
    }

    pub fn is_memory(&self, operand: u32) -> bool {
        self.decoded.op_kind(operand) == OpKind::Memory
    }

    pub fn immediate(&self, operand: u32) -> Option<i64> {
        self.decoded.try_immediate(operand).ok().map(|value| value as i64)
    }

    pub fn memory_bytes(&self) -> u8 {
        self.decoded.memory_size().size() as u8
    }

    /// Of a general-purpose register or an integer in memory.
    pub fn size(&self, operand: u32) -> Size {
        self.gpr(operand).map_or_else(|| size_of_bytes(self.memory_bytes().into()), |gpr| gpr.size)
    }

    /// The register with the base of `fs` or `gs`. The other segments start at zero.
    pub fn segment_base(&self) -> Option<Reg> {
        match self.decoded.segment_prefix() {
            Register::FS => Some(Reg::THREAD_POINTERS[0]),
            Register::GS => Some(Reg::THREAD_POINTERS[1]),
            _ => None,
        }
    }

    pub fn address_width(&self) -> Width {
        self.address().width
    }

    fn address(&self) -> Address {
        let decoded = &self.decoded;
        let (base, index) = (decoded.memory_base(), decoded.memory_index());
        let width = if base.is_gpr32() || index.is_gpr32() { Width::Unsigned32 } else { Width::Full };
        // iced has added rip already.
        let base = if base.is_gpr() { whole(base) } else { Reg::ZERO };
        let displacement = decoded.memory_displacement64() as i64;
        let offset = match decoded.memory_index_scale().ilog2() as u8 {
            _ if index == Register::None => {
                return Address { base, offset: displacement.into(), displacement: 0, width };
            }
            // That of `xlat`.
            _ if index == Register::AL => Operand::extended(whole(index), Size::B8, false),
            0 => whole(index).into(),
            shift => Operand::Shifted(whole(index), Shift::Left, shift),
        };
        Address { base, offset, displacement: displacement as i32, width }
    }

    /// Without a segment's base, and cut to `width`.
    pub fn effective_address(&mut self, width: Width, dst: Reg) {
        let address = self.address();
        let width = if address.width == Width::Full { width } else { address.width };
        self.b.binary(BinaryOp::Add, width, dst, address.base, address.offset);
        if address.displacement != 0 {
            self.b.binary(BinaryOp::Add, width, dst, dst, i64::from(address.displacement));
        }
    }

    /// The whole address of the operand in memory, in a temporary.
    pub fn linear_address(&mut self) -> Reg {
        let address = self.b.temporary();
        self.effective_address(Width::Full, address);
        if let Some(segment) = self.segment_base() {
            self.b.add(address, address, segment);
        }
        address
    }

    /// For so many bytes of the operand in memory.
    pub fn locate(&mut self, usage: Usage, bytes: u8) {
        let Address { base, offset, displacement, width } = self.address();
        let location = match self.segment_base() {
            None => Location { base, offset, displacement, width, ..self.b.location(usage, Reg::ZERO, 0, bytes) },
            Some(segment) if base == Reg::ZERO && width == Width::Full => {
                Location { displacement, ..self.b.location(usage, segment, offset, bytes) }
            }
            Some(_) => {
                let address = self.linear_address();
                self.b.location(usage, address, 0, bytes)
            }
        };
        let is_locked = self.decoded.has_lock_prefix() || self.decoded.mnemonic() == iced_x86::Mnemonic::Xchg;
        self.b.push(Op::Locate(Location {
            order: if is_locked { Order::AcquireRelease } else { Order::Plain },
            ..location
        }));
    }

    /// The same for an operand that must lie at a multiple of 16.
    pub fn locate_aligned(&mut self, usage: Usage, bytes: u8) {
        match (self.address(), self.segment_base()) {
            (Address { base: Reg::ZERO, offset: Operand::Imm(address), .. }, None) if address % 16 == 0 => {}
            (Address { base, offset: Operand::Imm(offset), width: Width::Full, .. }, None)
                if let Ok(offset) = i16::try_from(offset)
                    && offset % 16 == 0 =>
            {
                self.b.require_alignment_at(base, offset, 16);
            }
            _ => {
                let address = self.linear_address();
                self.b.require_alignment(address, 16);
                return self.b.locate(usage, address, 0, bytes);
            }
        }
        self.locate(usage, bytes);
    }

    fn load(&mut self, usage: Usage, size: Size) -> Reg {
        self.locate(usage, size.bytes());
        let value = self.b.temporary();
        self.b.load(value, size, false, 0);
        value
    }

    pub fn read_gpr(&mut self, gpr: Gpr) -> Reg {
        if !gpr.is_high_byte {
            return gpr.reg;
        }
        let value = self.b.temporary();
        self.b.extract(value, gpr.reg, 8, 8);
        value
    }

    /// A register that has the operand in its low bits, and anything in the others.
    pub fn read(&mut self, operand: u32) -> Reg {
        if let Some(gpr) = self.gpr(operand) {
            return self.read_gpr(gpr);
        }
        match self.immediate(operand) {
            Some(0) => Reg::ZERO,
            Some(value) => self.copy(value),
            None => self.load(Usage::Read, self.size(operand)),
        }
    }

    /// The same, but an immediate stays one.
    pub fn value(&mut self, operand: u32) -> Operand {
        self.immediate(operand).map_or_else(|| self.read(operand).into(), Operand::Imm)
    }

    /// Into a new temporary.
    pub fn copy(&mut self, value: impl Into<Operand>) -> Reg {
        let copy = self.b.temporary();
        self.b.set(copy, value);
        copy
    }

    /// The low bits of a register, extended to 64.
    pub fn extended(&mut self, reg: Reg, size: Size, signed: bool) -> Reg {
        if size == Size::B64 { reg } else { self.copy(Operand::extended(reg, size, signed)) }
    }

    /// 32 bits clear the rest of the register, and fewer leave it.
    pub fn write_gpr(&mut self, Gpr { reg, size, is_high_byte }: Gpr, value: Reg) {
        match size {
            _ if is_high_byte => self.b.merge(Width::Full, reg, Operand::Shifted(value, Shift::Left, 8), 0xff00),
            Size::B8 | Size::B16 => self.b.merge(Width::Full, reg, value.into(), size.mask()),
            Size::B32 | Size::B64 => self.b.set_at(width_of(size), reg, value),
        }
    }

    /// For an operand that isn't read.
    pub fn write(&mut self, operand: u32, value: Reg) {
        match self.gpr(operand) {
            Some(gpr) => self.write_gpr(gpr, value),
            None => {
                let size = self.size(operand);
                self.locate(Usage::Write, size.bytes());
                self.b.store(value, size, 0);
            }
        }
    }

    /// Has `compute` make the first operand's value in a register, extended with zeros if it has 32 bits.
    pub fn produce(&mut self, compute: impl FnOnce(&mut Self, Reg)) {
        match self.gpr(0) {
            Some(Gpr { reg, size: Size::B32 | Size::B64, .. }) => compute(self, reg),
            _ => {
                let value = self.b.temporary();
                compute(self, value);
                self.write(0, value);
            }
        }
    }

    /// Any other operand in memory must have been read before.
    pub fn modify(&mut self, operand: u32) -> Place {
        let size = self.size(operand);
        let old = match self.gpr(operand) {
            Some(gpr) => self.read_gpr(gpr),
            None => self.load(Usage::Modify, size),
        };
        let new = if size < Size::B32 && !old.is_temporary() { self.b.temporary() } else { old };
        Place { operand, size, old, new }
    }

    pub fn write_back(&mut self, place: Place) {
        if place.new.is_temporary() {
            self.replace(place, place.new);
        }
    }

    /// In place of [`Self::write_back`], for a result that is elsewhere.
    pub fn replace(&mut self, place: Place, value: Reg) {
        match self.gpr(place.operand) {
            Some(gpr) => self.write_gpr(gpr, value),
            None => self.b.store(value, place.size, 0),
        }
    }
}
