//! Encodes the x86-64 instructions that the emitter uses.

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

/// The instructions of opcode `f7`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unary {
    Not = 2,
    Neg,
    Mul,
    Imul,
    Div,
    Idiv,
}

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

/// A mandatory prefix or zero, and the opcode's bytes from the most significant one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Opcode(pub u8, pub u32);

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
            self.byte(0x40 | rex);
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
    fn sized(&mut self, size: Size, opcode: u32, reg: u8, rm: Rm) {
        let (prefix, bytes) = (if size == Size::B16 { 0x66 } else { 0 }, size == Size::B8);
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
        self.code.extend_from_slice(&[0xc4, fields[0], fields[1], opcode as u8]);
        self.operands(reg, rm);
    }

    /// Any instruction that leaves the flags alone.
    pub fn plain(&mut self, opcode: Opcode, size: Size, reg: u8, rm: impl Into<Rm>) {
        self.encode(opcode, size == Size::B64, reg, rm.into(), false);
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
        self.sized(size, 0x8b, dst.0, src.into());
    }

    pub fn store(&mut self, size: Size, dst: impl Into<Rm>, src: Gpr) {
        self.sized(size, 0x89, src.0, dst.into());
    }

    pub fn store_immediate(&mut self, size: Size, dst: impl Into<Rm>, value: i32) {
        self.sized(size, 0xc7, 0, dst.into());
        self.immediate(size, value);
    }

    /// Leaves the flags alone.
    pub fn mov_immediate(&mut self, dst: Gpr, value: i64) {
        if let Ok(value) = u32::try_from(value) {
            self.short_form(0xb8, false, dst);
            self.dword(value as i32);
        } else if let Ok(value) = i32::try_from(value) {
            self.store_immediate(Size::B64, dst, value);
        } else {
            self.short_form(0xb8, true, dst);
            self.code.extend_from_slice(&value.to_le_bytes());
        }
    }

    fn short_form(&mut self, opcode: u8, wide: bool, reg: Gpr) {
        if wide || reg.0 >= 8 {
            self.byte(0x40 | u8::from(wide) << 3 | reg.0 >> 3);
        }
        self.byte(opcode | reg.0 & 7);
    }

    /// From `from` bits to `to`, which is 32 or 64.
    pub fn extend(&mut self, to: Size, dst: Gpr, from: Size, signed: bool, src: impl Into<Rm>) {
        let src = src.into();
        let opcode = match (from, signed) {
            (Size::B8 | Size::B16, false) => 0x0fb6 + from as u32,
            (Size::B8 | Size::B16, true) => 0x0fbe + from as u32,
            (Size::B32, true) if to == Size::B64 => 0x63,
            _ => return self.mov(from.min(to), dst, src),
        };
        let byte_register = from == Size::B8 && matches!(src, Rm::Reg(4..));
        self.encode(Opcode(0, opcode), signed && to == Size::B64, dst.0, src, byte_register);
    }

    pub fn lea(&mut self, size: Size, dst: Gpr, address: Mem) {
        self.plain(Opcode(0, 0x8d), size, dst.0, address);
    }

    pub fn alu(&mut self, op: Alu, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.flag_writes += 1;
        self.sized(size, op as u32 * 8 + 3, dst.0, src.into());
    }

    pub fn alu_into(&mut self, op: Alu, size: Size, dst: impl Into<Rm>, src: Gpr) {
        self.flag_writes += 1;
        self.sized(size, op as u32 * 8 + 1, src.0, dst.into());
    }

    pub fn alu_immediate(&mut self, op: Alu, size: Size, dst: impl Into<Rm>, value: i32) {
        self.flag_writes += 1;
        let short = size != Size::B8 && i8::try_from(value).is_ok();
        self.sized(size, if short { 0x83 } else { 0x81 }, op as u8, dst.into());
        self.immediate(if short { Size::B8 } else { size }, value);
    }

    pub fn test(&mut self, size: Size, left: impl Into<Rm>, right: Gpr) {
        self.flag_writes += 1;
        self.sized(size, 0x85, right.0, left.into());
    }

    pub fn test_immediate(&mut self, size: Size, left: impl Into<Rm>, mask: i32) {
        self.flag_writes += 1;
        self.sized(size, 0xf7, 0, left.into());
        self.immediate(size, mask);
    }

    pub fn unary(&mut self, op: Unary, size: Size, operand: impl Into<Rm>) {
        self.flag_writes += u32::from(op != Unary::Not);
        self.sized(size, 0xf7, op as u8, operand.into());
    }

    pub fn imul(&mut self, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.flagged(Opcode(0, 0x0faf), size, dst.0, src);
    }

    pub fn shift(&mut self, op: Rotate, size: Size, operand: Gpr, amount: u8) {
        if amount != 0 {
            self.flagged(Opcode(0, 0xc1), size, op as u8, operand);
            self.byte(amount);
        }
    }

    pub fn shift_by_cl(&mut self, op: Rotate, size: Size, operand: Gpr) {
        self.flagged(Opcode(0, 0xd3), size, op as u8, operand);
    }

    pub fn swap_bytes(&mut self, size: Size, reg: Gpr) {
        self.code.extend_from_slice(&[0x40 | u8::from(size == Size::B64) << 3 | reg.0 >> 3, 0x0f, 0xc8 | reg.0 & 7]);
    }

    pub fn set(&mut self, cc: Cc, dst: Gpr) {
        self.encode(Opcode(0, 0x0f90 + u32::from(cc.0)), false, 0, dst.into(), dst.0 >= 4);
    }

    pub fn cmov(&mut self, cc: Cc, size: Size, dst: Gpr, src: impl Into<Rm>) {
        self.plain(Opcode(0, 0x0f40 + u32::from(cc.0)), size, dst.0, src);
    }

    /// `cdq` or `cqo`.
    pub fn extend_into_rdx(&mut self, size: Size) {
        self.code.extend_from_slice(if size == Size::B64 { &[0x48, 0x99] } else { &[0x99] });
    }

    pub fn complement_carry(&mut self) {
        self.flag_writes += 1;
        self.byte(0xf5);
    }

    pub fn lahf(&mut self) {
        self.byte(0x9f);
    }

    pub fn sahf(&mut self) {
        self.flag_writes += 1;
        self.byte(0x9e);
    }

    pub fn stmxcsr(&mut self, dst: Mem) {
        self.plain(Opcode(0, 0x0fae), Size::B32, 3, dst);
    }

    pub fn ldmxcsr(&mut self, src: Mem) {
        self.plain(Opcode(0, 0x0fae), Size::B32, 2, src);
    }

    pub fn push(&mut self, reg: Gpr) {
        self.short_form(0x50, false, reg);
    }

    pub fn pop(&mut self, reg: Gpr) {
        self.short_form(0x58, false, reg);
    }

    pub fn ret(&mut self) {
        self.byte(0xc3);
    }

    fn displacement_to(&mut self, target: u32) {
        self.dword(target.wrapping_sub(self.here() + 4) as i32);
    }

    /// Always with a 32-bit displacement, so that it can be patched.
    pub fn jump(&mut self, condition: Option<Cc>, target: u32) {
        match condition {
            Some(cc) => self.code.extend_from_slice(&[0x0f, 0x80 | cc.0]),
            None => self.byte(0xe9),
        }
        self.displacement_to(target);
    }

    pub fn jump_to(&mut self, target: impl Into<Rm>) {
        self.plain(Opcode(0, 0xff), Size::B32, 4, target);
    }

    pub fn call(&mut self, target: u32) {
        self.flag_writes += 1;
        self.byte(0xe8);
        self.displacement_to(target);
    }

    pub fn call_to(&mut self, target: Gpr) {
        self.flagged(Opcode(0, 0xff), Size::B32, 2, target);
    }

    /// Over at most 127 bytes.
    pub fn skip(&mut self, condition: Option<Cc>) -> Forward {
        self.code.extend_from_slice(&[condition.map_or(0xeb, |cc| 0x70 | cc.0), 0]);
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
