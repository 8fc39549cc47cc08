//! Encodes the x86-64 instructions that the emitter uses.

use super::opcodes::{self as op, Grouped, Opcode, short};
use crate::ir::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpr(pub u8);

pub const RAX: Gpr = Gpr(0);
pub const RCX: Gpr = Gpr(1);
pub const RDX: Gpr = Gpr(2);
pub const RBX: Gpr = Gpr(3);
pub const RSP: Gpr = Gpr(4);
pub const RBP: Gpr = Gpr(5);
pub const RSI: Gpr = Gpr(6);
pub const RDI: Gpr = Gpr(7);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xmm(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mem {
    base: Gpr,
    /// With the logarithm of its scale.
    index: Option<(Gpr, u8)>,
    displacement: i32,
}

impl Mem {
    pub const fn at(base: Gpr, displacement: i32) -> Self {
        Self { base, index: None, displacement }
    }

    pub const fn indexed(self, index: Gpr, shift: u8) -> Self {
        assert!(shift <= 3, "a SIB byte scales by at most eight");
        Self { index: Some((index, shift)), ..self }
    }

    pub const fn plus(self, bytes: i32) -> Self {
        Self { displacement: self.displacement + bytes, ..self }
    }
}

/// What a ModRM byte can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    Reg(u8),
    Mem(Mem),
}

impl From<Gpr> for Rm {
    fn from(reg: Gpr) -> Self {
        Self::Reg(reg.0)
    }
}

impl From<Xmm> for Rm {
    fn from(reg: Xmm) -> Self {
        Self::Reg(reg.0)
    }
}

impl From<Mem> for Rm {
    fn from(mem: Mem) -> Self {
        Self::Mem(mem)
    }
}

/// In the order of their opcodes, and of their digits in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add,
    Or,
    Adc,
    Sbb,
    And,
    Sub,
    Xor,
    Cmp,
}

/// By their digits in a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rotate {
    Rol,
    Ror,
    Shl = 4,
    Shr,
    Sar = 7,
}

/// A condition code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cc(u8);

impl Cc {
    pub const O: Self = Self(0);
    pub const B: Self = Self(2);
    pub const E: Self = Self(4);
    pub const NE: Self = Self(5);
    pub const A: Self = Self(7);
    pub const S: Self = Self(8);
    pub const P: Self = Self(10);
    pub const L: Self = Self(12);
    pub const G: Self = Self(15);

    pub const fn inverse(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// A jump whose target isn't known yet: where its displacement ends.
#[must_use]
pub struct Forward {
    end: usize,
    short: bool,
}

/// Code for one place in the buffer. Addresses are offsets in that buffer.
#[derive(Default)]
pub struct Assembler {
    pub code: Vec<u8>,
    origin: u32,
    /// Counts the instructions that changed the processor's flags.
    pub flag_writes: u32,
}

impl Assembler {
    pub fn restart(&mut self, origin: u32) {
        self.code.clear();
        self.origin = origin;
    }

    pub fn here(&self) -> u32 {
        self.origin + self.code.len() as u32
    }

    pub fn byte(&mut self, byte: u8) {
        self.code.push(byte);
    }

    fn dword(&mut self, value: i32) {
        self.code.extend_from_slice(&value.to_le_bytes());
    }

    /// `byte_register` forces a REX prefix, without which 4 to 7 would mean `ah` to `bh`.
    #[inline(always)]
    fn encode(&mut self, Opcode(prefix, opcode): Opcode, wide: bool, reg: u8, rm: Rm, byte_register: bool) {
        if prefix != 0 {
            self.byte(prefix);
        }
        let rex = u8::from(wide) << 3 | extensions(reg, rm);
        if rex != 0 || byte_register {
            self.byte(short::REX | rex);
        }
        if opcode > 0xffff {
            self.byte((opcode >> 16) as u8);
        }
        if opcode > 0xff {
            self.byte((opcode >> 8) as u8);
        }
        self.byte(opcode as u8);
        self.operands(reg, rm);
    }

    fn operands(&mut self, reg: u8, rm: Rm) {
        let reg = (reg & 7) << 3;
        let Mem { base, index, displacement } = match rm {
            Rm::Reg(rm) => return self.byte(0xc0 | reg | rm & 7),
            Rm::Mem(mem) => mem,
        };
        let (base, short) = (base.0 & 7, i8::try_from(displacement).is_ok());
        let mode = match displacement {
            0 if base != RBP.0 => 0,
            _ if short => 0x40,
            _ => 0x80,
        };
        if let Some((index, shift)) = index.or((base == RSP.0).then_some((RSP, 0))) {
            self.code.extend_from_slice(&[mode | reg | 4, shift << 6 | (index.0 & 7) << 3 | base]);
        } else {
            self.byte(mode | reg | base);
        }
        match mode {
            0x40 => self.byte(displacement as u8),
            0x80 => self.dword(displacement),
            _ => {}
        }
    }

    /// An integer instruction whose opcode is one less for bytes.
    fn sized(&mut self, size: Size, Opcode(_, opcode): Opcode, reg: u8, rm: Rm) {
        let (prefix, bytes) = (if size == Size::B16 { short::OPERAND_SIZE } else { 0 }, size == Size::B8);
        let byte_register = bytes && (reg >= 4 || matches!(rm, Rm::Reg(4..)));
        self.encode(Opcode(prefix, opcode - u32::from(bytes)), size == Size::B64, reg, rm, byte_register);
    }

    fn immediate(&mut self, size: Size, value: i32) {
        self.code.extend_from_slice(&value.to_le_bytes()[..usize::from(size.bytes().min(4))]);
    }

    /// An instruction with a VEX prefix, on 128 bits or on integers.
    pub fn vex(&mut self, Opcode(prefix, opcode): Opcode, wide: bool, reg: u8, second: u8, rm: impl Into<Rm>) {
        let rm = rm.into();
        let map = match opcode >> 8 {
            0x0f38 => 2,
            0x0f3a => 3,
            _ => 1,
        };
        let prefix = [0, 0x66, 0xf3, 0xf2].iter().position(|&byte| byte == prefix).unwrap_or(0) as u8;
        let fields = [!extensions(reg, rm) << 5 | map, u8::from(wide) << 7 | (!second & 15) << 3 | prefix];
        self.code.extend_from_slice(&[short::VEX3, fields[0], fields[1], opcode as u8]);
        self.operands(reg, rm);
    }

    /// Any instruction that leaves the flags alone.
    pub fn plain(&mut self, opcode: Opcode, size: Size, reg: u8, rm: impl Into<Rm>) {
        self.encode(opcode, size == Size::B64, reg, rm.into(), false);
    }

    pub fn grouped(&mut self, Grouped(opcode, digit): Grouped, rm: impl Into<Rm>) {
        self.plain(opcode, Size::B32, digit, rm);
    }

    pub fn flagged(&mut self, opcode: Opcode, size: Size, reg: u8, rm: impl Into<Rm>) {
        self.flag_writes += 1;
        self.plain(opcode, size, reg, rm);
    }

    pub fn sse(&mut self, opcode: Opcode, dst: Xmm, src: impl Into<Rm>) {
        self.plain(opcode, Size::B32, dst.0, src);
    }

    pub fn sse_with(&mut self, opcode: Opcode, dst: Xmm, src: impl Into<Rm>, immediate: u8) {
        self.sse(opcode, dst, src);
        self.byte(immediate);
    }

    pub fn mov(&mut self, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.sized(size, op::MOV, dst.0, src.into());
    }

    pub fn store(&mut self, size: Size, dst: impl Into<Rm>, src: Gpr) {
        self.sized(size, op::MOV_STORE, src.0, dst.into());
    }

    pub fn store_immediate(&mut self, size: Size, dst: impl Into<Rm>, value: i32) {
        self.sized(size, op::MOV_IMMEDIATE.0, op::MOV_IMMEDIATE.1, dst.into());
        self.immediate(size, value);
    }

    /// Leaves the flags alone.
    pub fn mov_immediate(&mut self, dst: Gpr, value: i64) {
        if let Ok(value) = u32::try_from(value) {
            self.short_form(short::MOV_IMMEDIATE, false, dst);
            self.dword(value as i32);
        } else if let Ok(value) = i32::try_from(value) {
            self.store_immediate(Size::B64, dst, value);
        } else {
            self.short_form(short::MOV_IMMEDIATE, true, dst);
            self.code.extend_from_slice(&value.to_le_bytes());
        }
    }

    fn short_form(&mut self, opcode: u8, wide: bool, reg: Gpr) {
        if wide || reg.0 >= 8 {
            self.byte(short::REX | u8::from(wide) << 3 | reg.0 >> 3);
        }
        self.byte(opcode | reg.0 & 7);
    }

    /// From `from` bits to `to`, which is 32 or 64.
    pub fn extend(&mut self, to: Size, dst: Gpr, from: Size, signed: bool, src: impl Into<Rm>) {
        let src = src.into();
        let opcode = match (from, signed) {
            (Size::B8, false) => op::MOVZX_BYTE,
            (Size::B16, false) => op::MOVZX_WORD,
            (Size::B8, true) => op::MOVSX_BYTE,
            (Size::B16, true) => op::MOVSX_WORD,
            (Size::B32, true) if to == Size::B64 => op::MOVSXD,
            _ => return self.mov(from.min(to), dst, src),
        };
        let byte_register = from == Size::B8 && matches!(src, Rm::Reg(4..));
        self.encode(opcode, signed && to == Size::B64, dst.0, src, byte_register);
    }

    pub fn lea(&mut self, size: Size, dst: Gpr, address: Mem) {
        self.plain(op::LEA, size, dst.0, address);
    }

    pub fn alu(&mut self, op: Alu, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.flag_writes += 1;
        self.sized(size, op::ADD.plus(op as u8 * 8), dst.0, src.into());
    }

    pub fn alu_into(&mut self, op: Alu, size: Size, dst: impl Into<Rm>, src: Gpr) {
        self.flag_writes += 1;
        self.sized(size, op::ADD_STORE.plus(op as u8 * 8), src.0, dst.into());
    }

    pub fn alu_immediate(&mut self, op: Alu, size: Size, dst: impl Into<Rm>, value: i32) {
        self.flag_writes += 1;
        let short = size != Size::B8 && i8::try_from(value).is_ok();
        self.sized(size, if short { op::ADD_SHORT_IMMEDIATE } else { op::ADD_IMMEDIATE }, op as u8, dst.into());
        self.immediate(if short { Size::B8 } else { size }, value);
    }

    pub fn test(&mut self, size: Size, left: impl Into<Rm>, right: Gpr) {
        self.flag_writes += 1;
        self.sized(size, op::TEST, right.0, left.into());
    }

    pub fn test_immediate(&mut self, size: Size, left: impl Into<Rm>, mask: i32) {
        self.flag_writes += 1;
        self.sized(size, op::TEST_IMMEDIATE.0, op::TEST_IMMEDIATE.1, left.into());
        self.immediate(size, mask);
    }

    pub fn unary(&mut self, opcode: Grouped, size: Size, operand: impl Into<Rm>) {
        self.flag_writes += u32::from(opcode != op::NOT);
        self.sized(size, opcode.0, opcode.1, operand.into());
    }

    pub fn imul(&mut self, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.flagged(op::IMUL, size, dst.0, src);
    }

    pub fn shift(&mut self, op: Rotate, size: Size, operand: Gpr, amount: u8) {
        if amount != 0 {
            self.flagged(op::ROL_IMMEDIATE, size, op as u8, operand);
            self.byte(amount);
        }
    }

    pub fn shift_by_cl(&mut self, op: Rotate, size: Size, operand: Gpr) {
        self.flagged(op::ROL_CL, size, op as u8, operand);
    }

    pub fn swap_bytes(&mut self, size: Size, reg: Gpr) {
        let rex = short::REX | u8::from(size == Size::B64) << 3 | reg.0 >> 3;
        self.code.extend_from_slice(&[rex, short::ESCAPE, short::BSWAP | reg.0 & 7]);
    }

    pub fn set(&mut self, cc: Cc, dst: impl Into<Rm>) {
        let dst = dst.into();
        self.encode(op::SETO.plus(cc.0), false, 0, dst, matches!(dst, Rm::Reg(4..)));
    }

    pub fn cmov(&mut self, cc: Cc, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.plain(op::CMOVO.plus(cc.0), size, dst.0, src);
    }

    /// `cdq` or `cqo`.
    pub fn extend_into_rdx(&mut self, size: Size) {
        self.short_form(short::CDQ, size == Size::B64, RAX);
    }

    pub fn complement_carry(&mut self) {
        self.flag_writes += 1;
        self.byte(short::CMC);
    }

    pub fn lahf(&mut self) {
        self.byte(short::LAHF);
    }

    pub fn sahf(&mut self) {
        self.flag_writes += 1;
        self.byte(short::SAHF);
    }

    pub fn stmxcsr(&mut self, dst: Mem) {
        self.grouped(op::STMXCSR, dst);
    }

    pub fn ldmxcsr(&mut self, src: Mem) {
        self.grouped(op::LDMXCSR, src);
    }

    pub fn push(&mut self, reg: Gpr) {
        self.short_form(short::PUSH, false, reg);
    }

    pub fn pop(&mut self, reg: Gpr) {
        self.short_form(short::POP, false, reg);
    }

    pub fn ret(&mut self) {
        self.byte(short::RET);
    }

    fn displacement_to(&mut self, target: u32) {
        self.dword(target.wrapping_sub(self.here() + 4) as i32);
    }

    /// Always with a 32-bit displacement, so that it can be patched.
    pub fn jump(&mut self, condition: Option<Cc>, target: u32) {
        match condition {
            Some(cc) => self.code.extend_from_slice(&[short::ESCAPE, short::JO_NEAR | cc.0]),
            None => self.byte(short::JMP_NEAR),
        }
        self.displacement_to(target);
    }

    pub fn jump_to(&mut self, target: impl Into<Rm>) {
        self.grouped(op::JMP, target);
    }

    pub fn call(&mut self, target: u32) {
        self.flag_writes += 1;
        self.byte(short::CALL);
        self.displacement_to(target);
    }

    pub fn call_to(&mut self, target: Gpr) {
        self.flagged(op::CALL.0, Size::B32, op::CALL.1, target);
    }

    /// Over at most 127 bytes.
    pub fn skip(&mut self, condition: Option<Cc>) -> Forward {
        self.code.extend_from_slice(&[condition.map_or(short::JMP, |cc| short::JO | cc.0), 0]);
        Forward { end: self.code.len(), short: true }
    }

    pub fn skip_far(&mut self, condition: Option<Cc>) -> Forward {
        self.jump(condition, 0);
        Forward { end: self.code.len(), short: false }
    }

    pub fn land(&mut self, Forward { end, short }: Forward) {
        let distance = self.code.len() - end;
        if short {
            self.code[end - 1] = i8::try_from(distance).expect("a short jump is over a few instructions") as u8;
        } else {
            self.code[end - 4..end].copy_from_slice(&(distance as u32).to_le_bytes());
        }
    }
}

/// The R, X and B bits of a REX prefix.
fn extensions(reg: u8, rm: Rm) -> u8 {
    let (index, base) = match rm {
        Rm::Reg(rm) => (0, rm),
        Rm::Mem(Mem { base, index, .. }) => (index.map_or(0, |(index, _)| index.0), base.0),
    };
    (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3
}
