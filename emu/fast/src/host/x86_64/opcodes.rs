//! The encodings of the host's instructions, under their names in the Intel SDM, volume 2.
//!
//! A suffix tells apart the forms of one name. `_STORE` has its r/m operand as the destination.

/// A mandatory prefix or zero, and the opcode's bytes from the most significant one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Opcode(pub u8, pub u32);

impl Opcode {
    /// A later one of a run that differs only in an operation or a condition.
    pub const fn plus(self, steps: u8) -> Self {
        Self(self.0, self.1 + steps as u32)
    }
}

/// An opcode that ModRM's reg field completes: the manual's `/digit`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Grouped(pub Opcode, pub u8);

macro_rules! opcodes {
    ($($name:ident = $prefix:literal $opcode:literal $(/ $digit:literal)?;)*) => {
        $(opcodes!(@row $name $prefix $opcode $($digit)?);)*

        #[cfg(test)]
        const ROWS: &[(&str, Opcode, u8)] = &[$((stringify!($name), Opcode($prefix, $opcode), 0 $(+ $digit)?)),*];
    };
    (@row $name:ident $prefix:literal $opcode:literal) => {
        pub const $name: Opcode = Opcode($prefix, $opcode);
    };
    (@row $name:ident $prefix:literal $opcode:literal $digit:literal) => {
        pub const $name: Grouped = Grouped(Opcode($prefix, $opcode), $digit);
    };
}

opcodes! {
    // Integers. The form for bytes, where there is one, is one less.
    MOV = 0 0x8b;
    MOV_STORE = 0 0x89;
    MOV_IMMEDIATE = 0 0xc7 / 0;
    MOVZX_BYTE = 0 0x0fb6;
    MOVZX_WORD = 0 0x0fb7;
    MOVSX_BYTE = 0 0x0fbe;
    MOVSX_WORD = 0 0x0fbf;
    MOVSXD = 0 0x63;
    LEA = 0 0x8d;
    TEST = 0 0x85;
    TEST_IMMEDIATE = 0 0xf7 / 0;
    NOT = 0 0xf7 / 2;
    NEG = 0 0xf7 / 3;
    MUL = 0 0xf7 / 4;
    IMUL_WIDE = 0 0xf7 / 5;
    DIV = 0 0xf7 / 6;
    IDIV = 0 0xf7 / 7;
    IMUL = 0 0x0faf;
    BT_IMMEDIATE = 0 0x0fba / 4;
    BSF = 0 0x0fbc;
    BSR = 0 0x0fbd;
    TZCNT = 0xf3 0x0fbc;
    LZCNT = 0xf3 0x0fbd;
    POPCNT = 0xf3 0x0fb8;
    CALL = 0 0xff / 2;
    JMP = 0 0xff / 4;
    LDMXCSR = 0 0x0fae / 2;
    STMXCSR = 0 0x0fae / 3;

    // The first of eight, which `Alu` counts through, and the first of a group that `Alu` or `Rotate` completes.
    ADD = 0 0x03;
    ADD_STORE = 0 0x01;
    ADD_IMMEDIATE = 0 0x81;
    ADD_SHORT_IMMEDIATE = 0 0x83;
    ROL_IMMEDIATE = 0 0xc1;
    ROL_CL = 0 0xd3;
    // The first of sixteen, which `Cc` counts through.
    SETO = 0 0x0f90;
    CMOVO = 0 0x0f40;

    // Moves of vectors. With REX.W, MOVD is MOVQ and PEXTRD is PEXTRQ.
    MOVAPS = 0 0x0f28;
    MOVAPS_STORE = 0 0x0f29;
    MOVUPS = 0 0x0f10;
    MOVUPS_STORE = 0 0x0f11;
    MOVQ = 0xf3 0x0f7e;
    MOVD = 0x66 0x0f6e;
    MOVD_STORE = 0x66 0x0f7e;
    MOVDDUP = 0xf2 0x0f12;
    MOVMSKPS = 0 0x0f50;
    MOVMSKPD = 0x66 0x0f50;
    PMOVMSKB = 0x66 0x0fd7;
    PEXTRB = 0x66 0x0f3a14;
    PEXTRW = 0x66 0x0f3a15;
    PEXTRD = 0x66 0x0f3a16;
    PINSRD = 0x66 0x0f3a22;
    PSHUFB = 0x66 0x0f3800;
    PSHUFD = 0x66 0x0f70;
    SHUFPS = 0 0x0fc6;
    PBLENDW = 0x66 0x0f3a0e;
    PACKSSWB = 0x66 0x0f63;
    PACKSSDW = 0x66 0x0f6b;
    PACKUSWB = 0x66 0x0f67;
    PACKUSDW = 0x66 0x0f382b;
    PUNPCKLBW = 0x66 0x0f60;
    PUNPCKLWD = 0x66 0x0f61;
    PUNPCKLDQ = 0x66 0x0f62;
    PUNPCKHBW = 0x66 0x0f68;
    PUNPCKHWD = 0x66 0x0f69;
    PUNPCKHDQ = 0x66 0x0f6a;
    PUNPCKLQDQ = 0x66 0x0f6c;
    PUNPCKHQDQ = 0x66 0x0f6d;
    PMOVSXBW = 0x66 0x0f3820;
    PMOVSXWD = 0x66 0x0f3823;
    PMOVSXDQ = 0x66 0x0f3825;
    PMOVZXBW = 0x66 0x0f3830;
    PMOVZXWD = 0x66 0x0f3833;
    PMOVZXDQ = 0x66 0x0f3835;

    // Integer lanes.
    PAND = 0x66 0x0fdb;
    PANDN = 0x66 0x0fdf;
    POR = 0x66 0x0feb;
    PXOR = 0x66 0x0fef;
    PTEST = 0x66 0x0f3817;
    PADDB = 0x66 0x0ffc;
    PADDW = 0x66 0x0ffd;
    PADDD = 0x66 0x0ffe;
    PADDQ = 0x66 0x0fd4;
    PADDSB = 0x66 0x0fec;
    PADDSW = 0x66 0x0fed;
    PADDUSB = 0x66 0x0fdc;
    PADDUSW = 0x66 0x0fdd;
    PSUBB = 0x66 0x0ff8;
    PSUBW = 0x66 0x0ff9;
    PSUBD = 0x66 0x0ffa;
    PSUBQ = 0x66 0x0ffb;
    PSUBSB = 0x66 0x0fe8;
    PSUBSW = 0x66 0x0fe9;
    PSUBUSB = 0x66 0x0fd8;
    PSUBUSW = 0x66 0x0fd9;
    PMULLW = 0x66 0x0fd5;
    PMULLD = 0x66 0x0f3840;
    PMULHW = 0x66 0x0fe5;
    PMULHUW = 0x66 0x0fe4;
    PMADDWD = 0x66 0x0ff5;
    PAVGB = 0x66 0x0fe0;
    PAVGW = 0x66 0x0fe3;
    PSADBW = 0x66 0x0ff6;
    PMULDQ = 0x66 0x0f3828;
    PMULUDQ = 0x66 0x0ff4;
    PABSB = 0x66 0x0f381c;
    PABSW = 0x66 0x0f381d;
    PABSD = 0x66 0x0f381e;
    PCMPEQB = 0x66 0x0f74;
    PCMPEQW = 0x66 0x0f75;
    PCMPEQD = 0x66 0x0f76;
    PCMPEQQ = 0x66 0x0f3829;
    PCMPGTB = 0x66 0x0f64;
    PCMPGTW = 0x66 0x0f65;
    PCMPGTD = 0x66 0x0f66;
    PCMPGTQ = 0x66 0x0f3837;
    PMINSB = 0x66 0x0f3838;
    PMINSW = 0x66 0x0fea;
    PMINSD = 0x66 0x0f3839;
    PMINUB = 0x66 0x0fda;
    PMINUW = 0x66 0x0f383a;
    PMINUD = 0x66 0x0f383b;
    PMAXSB = 0x66 0x0f383c;
    PMAXSW = 0x66 0x0fee;
    PMAXSD = 0x66 0x0f383d;
    PMAXUB = 0x66 0x0fde;
    PMAXUW = 0x66 0x0f383e;
    PMAXUD = 0x66 0x0f383f;
    PSRLW = 0x66 0x0f71 / 2;
    PSRLD = 0x66 0x0f72 / 2;
    PSRLQ = 0x66 0x0f73 / 2;
    PSRAW = 0x66 0x0f71 / 4;
    PSRAD = 0x66 0x0f72 / 4;
    PSLLW = 0x66 0x0f71 / 6;
    PSLLD = 0x66 0x0f72 / 6;
    PSLLQ = 0x66 0x0f73 / 6;

    // Floats. Prefixes make the forms for doubles and for scalars of those that end in PS.
    SQRTPS = 0 0x0f51;
    ADDPS = 0 0x0f58;
    MULPS = 0 0x0f59;
    SUBPS = 0 0x0f5c;
    MINPS = 0 0x0f5d;
    DIVPS = 0 0x0f5e;
    MAXPS = 0 0x0f5f;
    CMPPS = 0 0x0fc2;
    CVTPS2PD = 0 0x0f5a;
    CVTDQ2PS = 0 0x0f5b;
    CVTTPS2DQ = 0xf3 0x0f5b;
    CVTDQ2PD = 0xf3 0x0fe6;
    CVTPS2DQ = 0x66 0x0f5b;
    CVTPD2DQ = 0xf2 0x0fe6;
    CVTTPD2DQ = 0x66 0x0fe6;
    CVTSS2SI = 0xf3 0x0f2d;
    CVTSD2SI = 0xf2 0x0f2d;
    CVTSI2SS = 0xf3 0x0f2a;
    CVTSI2SD = 0xf2 0x0f2a;
    CVTTSS2SI = 0xf3 0x0f2c;
    CVTTSD2SI = 0xf2 0x0f2c;
    UCOMISS = 0 0x0f2e;
    UCOMISD = 0x66 0x0f2e;
    COMISS = 0 0x0f2f;
    COMISD = 0x66 0x0f2f;
    ROUNDPS = 0x66 0x0f3a08;
    ROUNDPD = 0x66 0x0f3a09;
    ROUNDSS = 0x66 0x0f3a0a;
    ROUNDSD = 0x66 0x0f3a0b;

    // Ciphers and hashes.
    PCLMULQDQ = 0x66 0x0f3a44;
    AESIMC = 0x66 0x0f38db;
    AESENC = 0x66 0x0f38dc;
    AESENCLAST = 0x66 0x0f38dd;
    AESDEC = 0x66 0x0f38de;
    AESDECLAST = 0x66 0x0f38df;
    SHA1RNDS4 = 0 0x0f3acc;
    SHA256RNDS2 = 0 0x0f38cb;
    SHA256MSG1 = 0 0x0f38cc;
    SHA256MSG2 = 0 0x0f38cd;

    // With a VEX prefix, whose W bit chooses 64 bits.
    RORX = 0xf2 0x0f3af0;
    SHLX = 0x66 0x0f38f7;
    SHRX = 0xf2 0x0f38f7;
    SARX = 0xf3 0x0f38f7;
    VPSRLVD = 0x66 0x0f3845;
    VPSRAVD = 0x66 0x0f3846;
    VPSLLVD = 0x66 0x0f3847;
    VFMADD213PS = 0x66 0x0f38a8;
    VFMADD213SS = 0x66 0x0f38a9;
    VFMSUB213PS = 0x66 0x0f38aa;
    VFMSUB213SS = 0x66 0x0f38ab;
    VFNMADD213PS = 0x66 0x0f38ac;
    VFNMADD213SS = 0x66 0x0f38ad;
    VFNMSUB213PS = 0x66 0x0f38ae;
    VFNMSUB213SS = 0x66 0x0f38af;
}

/// Opcodes without a ModRM byte. A register's number or a condition is added to those that take one.
pub mod short {
    pub const PUSH: u8 = 0x50;
    pub const POP: u8 = 0x58;
    pub const JO: u8 = 0x70;
    pub const CDQ: u8 = 0x99;
    pub const SAHF: u8 = 0x9e;
    pub const LAHF: u8 = 0x9f;
    pub const MOV_IMMEDIATE: u8 = 0xb8;
    pub const RET: u8 = 0xc3;
    pub const CALL: u8 = 0xe8;
    pub const JMP_NEAR: u8 = 0xe9;
    pub const JMP: u8 = 0xeb;
    pub const CMC: u8 = 0xf5;
    /// These two follow the escape.
    pub const JO_NEAR: u8 = 0x80;
    pub const BSWAP: u8 = 0xc8;
    pub const ESCAPE: u8 = 0x0f;
    pub const REX: u8 = 0x40;
    pub const VEX3: u8 = 0xc4;
    pub const OPERAND_SIZE: u8 = 0x66;
}

#[cfg(test)]
mod tests {
    use trapbox_machine::{Arch, Mode};

    use super::{
        super::asm::{Assembler, Gpr, Mem, RAX, Rm},
        ROWS,
    };
    use crate::ir::Size;

    #[test]
    fn a_disassembler_gives_every_row_its_name() {
        for &(name, opcode, digit) in ROWS {
            let mnemonic = name.split('_').next().unwrap().to_lowercase();
            let has_vex = name.starts_with('V') || ["RORX", "SHLX", "SHRX", "SARX"].contains(&name);
            let is_named = |operand: Rm| {
                let mut asm = Assembler::default();
                if has_vex {
                    asm.vex(opcode, false, digit, 0, operand);
                } else {
                    asm.plain(opcode, Size::B32, digit, operand);
                }
                // An immediate for which no comparison or product has a name of its own.
                asm.code.extend([0x22; 4]);
                let text = trapbox_isa::disassemble(Arch::X86_64, Mode::Standard, &asm.code, 0).text;
                text.split(' ').next() == Some(&mnemonic)
            };
            assert!(is_named(Gpr(1).into()) || is_named(Mem::at(RAX, 0).into()), "{name}");
        }
    }
}
