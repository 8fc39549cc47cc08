//! Every scalar RV64 instruction, as in "RV32/64G Instruction Set Listings" and each extension's chapter of the
//! unprivileged manual. The first match counts.

use super::{extensions::*, row::Row};
use crate::extension::Set;

const I: Set = Set::NONE;

/// Declares [`Mnemonic`] and [`ROWS`] from rows of `Identity "name" fixed_bits "operands" extensions;`.
/// [`Row`] explains the notation.
macro_rules! instructions {
    ($($mnemonic:ident $name:literal $bits:literal $operands:literal
       $needs:ident $(+ $more:ident)? $(| $other:ident)?;)*) => {
        /// Which instruction it is. The format of a float and the width of an atomic are operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Mnemonic {
            $(#[doc = concat!("`", $name, "`")] $mnemonic),*
        }

        /// In the order of [`Mnemonic`].
        pub static ROWS: &[Row] = &[$(
            Row::new(Mnemonic::$mnemonic, $name, $bits, $operands, Set::of(&[$needs $(, $more)?]))$(.or($other))?
        ),*];
    };
}

instructions! {
    // RV64I, Zicsr and Zifencei. Hints that have names come before the instructions that they are cases of.
    Lui           "lui"             0x0000_0037 "d,u"       I;
    Auipc         "auipc"           0x0000_0017 "d,u"       I;
    Jal           "jal"             0x0000_006f "d,a"       I;
    Jalr          "jalr"            0x0000_0067 "d,j(s)"    I;
    Beq           "beq"             0x0000_0063 "s,t,p"     I;
    Bne           "bne"             0x0000_1063 "s,t,p"     I;
    Blt           "blt"             0x0000_4063 "s,t,p"     I;
    Bge           "bge"             0x0000_5063 "s,t,p"     I;
    Bltu          "bltu"            0x0000_6063 "s,t,p"     I;
    Bgeu          "bgeu"            0x0000_7063 "s,t,p"     I;
    Ld            "ld"              0x0000_3003 "d,j(s)"    I;
    Lw            "lw"              0x0000_2003 "d,j(s)"    I;
    Lbu           "lbu"             0x0000_4003 "d,j(s)"    I;
    Lhu           "lhu"             0x0000_5003 "d,j(s)"    I;
    Lh            "lh"              0x0000_1003 "d,j(s)"    I;
    Lb            "lb"              0x0000_0003 "d,j(s)"    I;
    Lwu           "lwu"             0x0000_6003 "d,j(s)"    I;
    Sd            "sd"              0x0000_3023 "t,q(s)"    I;
    Sw            "sw"              0x0000_2023 "t,q(s)"    I;
    Sb            "sb"              0x0000_0023 "t,q(s)"    I;
    Sh            "sh"              0x0000_1023 "t,q(s)"    I;
    Addi          "addi"            0x0000_0013 "d,s,j"     I;
    Andi          "andi"            0x0000_7013 "d,s,j"     I;
    Xori          "xori"            0x0000_4013 "d,s,j"     I;
    Slli          "slli"            0x0000_1013 "d,s,>"     I;
    Srli          "srli"            0x0000_5013 "d,s,>"     I;
    Srai          "srai"            0x4000_5013 "d,s,>"     I;
    Slti          "slti"            0x0000_2013 "d,s,j"     I;
    Sltiu         "sltiu"           0x0000_3013 "d,s,j"     I;
    PrefetchI     "prefetch.i"      0x0000_6013 "w(s)"      I;
    PrefetchR     "prefetch.r"      0x0010_6013 "w(s)"      I;
    PrefetchW     "prefetch.w"      0x0030_6013 "w(s)"      I;
    Ori           "ori"             0x0000_6013 "d,s,j"     I;
    Addiw         "addiw"           0x0000_001b "d,s,j"     I;
    Slliw         "slliw"           0x0000_101b "d,s,<"     I;
    Srliw         "srliw"           0x0000_501b "d,s,<"     I;
    Sraiw         "sraiw"           0x4000_501b "d,s,<"     I;
    Add           "add"             0x0000_0033 "d,s,t"     I;
    Sub           "sub"             0x4000_0033 "d,s,t"     I;
    And           "and"             0x0000_7033 "d,s,t"     I;
    Or            "or"              0x0000_6033 "d,s,t"     I;
    Xor           "xor"             0x0000_4033 "d,s,t"     I;
    Sll           "sll"             0x0000_1033 "d,s,t"     I;
    Srl           "srl"             0x0000_5033 "d,s,t"     I;
    Sra           "sra"             0x4000_5033 "d,s,t"     I;
    Slt           "slt"             0x0000_2033 "d,s,t"     I;
    Sltu          "sltu"            0x0000_3033 "d,s,t"     I;
    Addw          "addw"            0x0000_003b "d,s,t"     I;
    Subw          "subw"            0x4000_003b "d,s,t"     I;
    Sllw          "sllw"            0x0000_103b "d,s,t"     I;
    Srlw          "srlw"            0x0000_503b "d,s,t"     I;
    Sraw          "sraw"            0x4000_503b "d,s,t"     I;
    Pause         "pause"           0x0100_000f ""          I;
    FenceTso      "fence.tso"       0x8330_000f ""          I;
    Fence         "fence"           0x0000_000f "P"         I;
    FenceI        "fence.i"         0x0000_100f ""          ZIFENCEI;
    Ecall         "ecall"           0x0000_0073 ""          I;
    Ebreak        "ebreak"          0x0010_0073 ""          I;
    Csrrw         "csrrw"           0x0000_1073 "d,E,s"     I;
    Csrrwi        "csrrwi"          0x0000_5073 "d,E,Z"     I;
    Csrrs         "csrrs"           0x0000_2073 "d,E,s"     I;
    Csrrsi        "csrrsi"          0x0000_6073 "d,E,Z"     I;
    Csrrc         "csrrc"           0x0000_3073 "d,E,s"     I;
    Csrrci        "csrrci"          0x0000_7073 "d,E,Z"     I;

    // For the kernel
    Sret          "sret"            0x1020_0073 ""          I;
    Mret          "mret"            0x3020_0073 ""          I;
    Dret          "dret"            0x7b20_0073 ""          I;
    Wfi           "wfi"             0x1050_0073 ""          I;
    SfenceVma     "sfence.vma"      0x1200_0073 "s,t"       I;
    SinvalVma     "sinval.vma"      0x1600_0073 "s,t"       I;
    SfenceWInval  "sfence.w.inval"  0x1800_0073 ""          I;
    SfenceInvalIr "sfence.inval.ir" 0x1810_0073 ""          I;
    HfenceVvma    "hfence.vvma"     0x2200_0073 "s,t"       I;
    HfenceGvma    "hfence.gvma"     0x6200_0073 "s,t"       I;
    CboInval      "cbo.inval"       0x0000_200f "(s)"       I;

    // M
    Mul           "mul"             0x0200_0033 "d,s,t"     M | ZMMUL;
    Mulh          "mulh"            0x0200_1033 "d,s,t"     M | ZMMUL;
    Mulhsu        "mulhsu"          0x0200_2033 "d,s,t"     M | ZMMUL;
    Mulhu         "mulhu"           0x0200_3033 "d,s,t"     M | ZMMUL;
    Div           "div"             0x0200_4033 "d,s,t"     M;
    Divu          "divu"            0x0200_5033 "d,s,t"     M;
    Rem           "rem"             0x0200_6033 "d,s,t"     M;
    Remu          "remu"            0x0200_7033 "d,s,t"     M;
    Mulw          "mulw"            0x0200_003b "d,s,t"     M | ZMMUL;
    Divw          "divw"            0x0200_403b "d,s,t"     M;
    Divuw         "divuw"           0x0200_503b "d,s,t"     M;
    Remw          "remw"            0x0200_603b "d,s,t"     M;
    Remuw         "remuw"           0x0200_703b "d,s,t"     M;

    // A, Zabha, Zacas and Zawrs
    Lr            "lr.#"            0x1000_002f "d,(s)"     A | ZALRSC;
    Sc            "sc.#"            0x1800_002f "d,t,(s)"   A | ZALRSC;
    Amoswap       "amoswap.#"       0x0800_002f "d,t,(s)"   A | ZAAMO;
    Amoadd        "amoadd.#"        0x0000_002f "d,t,(s)"   A | ZAAMO;
    Amoxor        "amoxor.#"        0x2000_002f "d,t,(s)"   A | ZAAMO;
    Amoand        "amoand.#"        0x6000_002f "d,t,(s)"   A | ZAAMO;
    Amoor         "amoor.#"         0x4000_002f "d,t,(s)"   A | ZAAMO;
    Amomin        "amomin.#"        0x8000_002f "d,t,(s)"   A | ZAAMO;
    Amomax        "amomax.#"        0xa000_002f "d,t,(s)"   A | ZAAMO;
    Amominu       "amominu.#"       0xc000_002f "d,t,(s)"   A | ZAAMO;
    Amomaxu       "amomaxu.#"       0xe000_002f "d,t,(s)"   A | ZAAMO;
    Amocas        "amocas.#"        0x2800_002f "d,t,(s)"   ZACAS;
    AmocasQ       "amocas.q&"       0x2800_402f "d,t,(s)"   ZACAS;
    WrsNto        "wrs.nto"         0x00d0_0073 ""          ZAWRS;
    WrsSto        "wrs.sto"         0x01d0_0073 ""          ZAWRS;

    // F, D, Q, Zfh and Zfhmin
    Fld           "fld"             0x0000_3007 "D,j(s)"    D;
    Fsd           "fsd"             0x0000_3027 "T,q(s)"    D;
    Flw           "flw"             0x0000_2007 "D,j(s)"    F;
    Fsw           "fsw"             0x0000_2027 "T,q(s)"    F;
    Flh           "flh"             0x0000_1007 "D,j(s)"    ZFHMIN;
    Fsh           "fsh"             0x0000_1027 "T,q(s)"    ZFHMIN;
    Flq           "flq"             0x0000_4007 "D,j(s)"    Q;
    Fsq           "fsq"             0x0000_4027 "T,q(s)"    Q;
    Fmadd         "fmadd.*"         0x0000_0043 "D,S,T,R,m" I;
    Fmsub         "fmsub.*"         0x0000_0047 "D,S,T,R,m" I;
    Fnmsub        "fnmsub.*"        0x0000_004b "D,S,T,R,m" I;
    Fnmadd        "fnmadd.*"        0x0000_004f "D,S,T,R,m" I;
    Fadd          "fadd.*"          0x0000_0053 "D,S,T,m"   I;
    Fsub          "fsub.*"          0x0800_0053 "D,S,T,m"   I;
    Fmul          "fmul.*"          0x1000_0053 "D,S,T,m"   I;
    Fdiv          "fdiv.*"          0x1800_0053 "D,S,T,m"   I;
    Fsqrt         "fsqrt.*"         0x5800_0053 "D,S,m"     I;
    Fsgnj         "fsgnj.*"         0x2000_0053 "D,S,T"     I;
    Fsgnjn        "fsgnjn.*"        0x2000_1053 "D,S,T"     I;
    Fsgnjx        "fsgnjx.*"        0x2000_2053 "D,S,T"     I;
    Fmin          "fmin.*"          0x2800_0053 "D,S,T"     I;
    Fmax          "fmax.*"          0x2800_1053 "D,S,T"     I;
    Fle           "fle.*"           0xa000_0053 "d,S,T"     I;
    Flt           "flt.*"           0xa000_1053 "d,S,T"     I;
    Feq           "feq.*"           0xa000_2053 "d,S,T"     I;
    Fclass        "fclass.*"        0xe000_1053 "d,S"       I;
    FcvtWFmt      "fcvt.w.*"        0xc000_0053 "d,S,m"     I;
    FcvtFmtW      "fcvt.*.w"        0xd000_0053 "D,s,m"     I;
    FcvtWuFmt     "fcvt.wu.*"       0xc010_0053 "d,S,m"     I;
    FcvtFmtWu     "fcvt.*.wu"       0xd010_0053 "D,s,m"     I;
    FcvtLFmt      "fcvt.l.*"        0xc020_0053 "d,S,m"     I;
    FcvtFmtL      "fcvt.*.l"        0xd020_0053 "D,s,m"     I;
    FcvtLuFmt     "fcvt.lu.*"       0xc030_0053 "d,S,m"     I;
    FcvtFmtLu     "fcvt.*.lu"       0xd030_0053 "D,s,m"     I;
    FmvXW         "fmv.x.w"         0xe000_0053 "d,S"       F;
    FmvWX         "fmv.w.x"         0xf000_0053 "D,s"       F;
    FmvXD         "fmv.x.d"         0xe200_0053 "d,S"       D;
    FmvDX         "fmv.d.x"         0xf200_0053 "D,s"       D;
    FmvXH         "fmv.x.h"         0xe400_0053 "d,S"       ZFHMIN;
    FmvHX         "fmv.h.x"         0xf400_0053 "D,s"       ZFHMIN;
    FcvtSD        "fcvt.s.d"        0x4010_0053 "D,S,m"     D;
    FcvtSH        "fcvt.s.h"        0x4020_0053 "D,S,m"     ZFHMIN;
    FcvtSQ        "fcvt.s.q"        0x4030_0053 "D,S,m"     Q;
    FcvtDS        "fcvt.d.s"        0x4200_0053 "D,S,m"     D;
    FcvtDH        "fcvt.d.h"        0x4220_0053 "D,S,m"     D + ZFHMIN;
    FcvtDQ        "fcvt.d.q"        0x4230_0053 "D,S,m"     Q;
    FcvtHS        "fcvt.h.s"        0x4400_0053 "D,S,m"     ZFHMIN;
    FcvtHD        "fcvt.h.d"        0x4410_0053 "D,S,m"     D + ZFHMIN;
    FcvtHQ        "fcvt.h.q"        0x4430_0053 "D,S,m"     ZFHMIN + Q;
    FcvtQS        "fcvt.q.s"        0x4600_0053 "D,S,m"     Q;
    FcvtQD        "fcvt.q.d"        0x4610_0053 "D,S,m"     Q;
    FcvtQH        "fcvt.q.h"        0x4620_0053 "D,S,m"     ZFHMIN + Q;
    FcvtBf16S     "fcvt.bf16.s"     0x4480_0053 "D,S,m"     ZFBFMIN;
    FcvtSBf16     "fcvt.s.bf16"     0x4060_0053 "D,S,m"     ZFBFMIN;

    // Zfa
    Fli           "fli.*"           0xf010_0053 "D,f"       ZFA;
    Fminm         "fminm.*"         0x2800_2053 "D,S,T"     ZFA;
    Fmaxm         "fmaxm.*"         0x2800_3053 "D,S,T"     ZFA;
    Fround        "fround.*"        0x4040_0053 "D,S,m"     ZFA;
    Froundnx      "froundnx.*"      0x4050_0053 "D,S,m"     ZFA;
    Fleq          "fleq.*"          0xa000_4053 "d,S,T"     ZFA;
    Fltq          "fltq.*"          0xa000_5053 "d,S,T"     ZFA;
    FcvtmodWD     "fcvtmod.w.d"     0xc280_1053 "d,S,z"     ZFA + D;
    FmvhXQ        "fmvh.x.q"        0xe610_0053 "d,S"       ZFA + Q;
    FmvpQX        "fmvp.q.x"        0xb600_0053 "D,s,t"     ZFA + Q;

    // Zba
    Sh1add        "sh1add"          0x2000_2033 "d,s,t"     ZBA;
    Sh1addUw      "sh1add.uw"       0x2000_203b "d,s,t"     ZBA;
    Sh2add        "sh2add"          0x2000_4033 "d,s,t"     ZBA;
    Sh2addUw      "sh2add.uw"       0x2000_403b "d,s,t"     ZBA;
    Sh3add        "sh3add"          0x2000_6033 "d,s,t"     ZBA;
    Sh3addUw      "sh3add.uw"       0x2000_603b "d,s,t"     ZBA;
    AddUw         "add.uw"          0x0800_003b "d,s,t"     ZBA;
    SlliUw        "slli.uw"         0x0800_101b "d,s,>"     ZBA;

    // Zbb and Zbkb
    Andn          "andn"            0x4000_7033 "d,s,t"     ZBB | ZBKB;
    Orn           "orn"             0x4000_6033 "d,s,t"     ZBB | ZBKB;
    Xnor          "xnor"            0x4000_4033 "d,s,t"     ZBB | ZBKB;
    Clz           "clz"             0x6000_1013 "d,s"       ZBB;
    Clzw          "clzw"            0x6000_101b "d,s"       ZBB;
    Ctz           "ctz"             0x6010_1013 "d,s"       ZBB;
    Ctzw          "ctzw"            0x6010_101b "d,s"       ZBB;
    Cpop          "cpop"            0x6020_1013 "d,s"       ZBB;
    Cpopw         "cpopw"           0x6020_101b "d,s"       ZBB;
    Min           "min"             0x0a00_4033 "d,s,t"     ZBB;
    Minu          "minu"            0x0a00_5033 "d,s,t"     ZBB;
    Max           "max"             0x0a00_6033 "d,s,t"     ZBB;
    Maxu          "maxu"            0x0a00_7033 "d,s,t"     ZBB;
    SextB         "sext.b"          0x6040_1013 "d,s"       ZBB;
    SextH         "sext.h"          0x6050_1013 "d,s"       ZBB;
    ZextH         "zext.h"          0x0800_403b "d,s"       ZBB | ZBKB;
    Rol           "rol"             0x6000_1033 "d,s,t"     ZBB | ZBKB;
    Ror           "ror"             0x6000_5033 "d,s,t"     ZBB | ZBKB;
    Rori          "rori"            0x6000_5013 "d,s,>"     ZBB | ZBKB;
    Rolw          "rolw"            0x6000_103b "d,s,t"     ZBB | ZBKB;
    Rorw          "rorw"            0x6000_503b "d,s,t"     ZBB | ZBKB;
    Roriw         "roriw"           0x6000_501b "d,s,<"     ZBB | ZBKB;
    OrcB          "orc.b"           0x2870_5013 "d,s"       ZBB;
    Rev8          "rev8"            0x6b80_5013 "d,s"       ZBB | ZBKB;
    Brev8         "brev8"           0x6870_5013 "d,s"       ZBKB;
    Pack          "pack"            0x0800_4033 "d,s,t"     ZBKB;
    Packh         "packh"           0x0800_7033 "d,s,t"     ZBKB;
    Packw         "packw"           0x0800_403b "d,s,t"     ZBKB;

    // Zbs
    Bclr          "bclr"            0x4800_1033 "d,s,t"     ZBS;
    Bclri         "bclri"           0x4800_1013 "d,s,>"     ZBS;
    Bext          "bext"            0x4800_5033 "d,s,t"     ZBS;
    Bexti         "bexti"           0x4800_5013 "d,s,>"     ZBS;
    Binv          "binv"            0x6800_1033 "d,s,t"     ZBS;
    Binvi         "binvi"           0x6800_1013 "d,s,>"     ZBS;
    Bset          "bset"            0x2800_1033 "d,s,t"     ZBS;
    Bseti         "bseti"           0x2800_1013 "d,s,>"     ZBS;

    // Zbc, Zbkc and Zbkx
    Clmul         "clmul"           0x0a00_1033 "d,s,t"     ZBC | ZBKC;
    Clmulh        "clmulh"          0x0a00_3033 "d,s,t"     ZBC | ZBKC;
    Clmulr        "clmulr"          0x0a00_2033 "d,s,t"     ZBC;
    Xperm4        "xperm4"          0x2800_2033 "d,s,t"     ZBKX;
    Xperm8        "xperm8"          0x2800_4033 "d,s,t"     ZBKX;

    // Zicond, Zicbom, Zicboz and Zimop
    CzeroEqz      "czero.eqz"       0x0e00_5033 "d,s,t"     ZICOND;
    CzeroNez      "czero.nez"       0x0e00_7033 "d,s,t"     ZICOND;
    CboClean      "cbo.clean"       0x0010_200f "(s)"       ZICBOM;
    CboFlush      "cbo.flush"       0x0020_200f "(s)"       ZICBOM;
    CboZero       "cbo.zero"        0x0040_200f "(s)"       ZICBOZ;
    MopR          "mop.r.%"         0x81c0_4073 "d,s"       ZIMOP;
    MopRr         "mop.rr.%"        0x8200_4073 "d,s,t"     ZIMOP;

    // Scalar cryptography
    Aes64es       "aes64es"         0x3200_0033 "d,s,t"     ZKNE;
    Aes64esm      "aes64esm"        0x3600_0033 "d,s,t"     ZKNE;
    Aes64ds       "aes64ds"         0x3a00_0033 "d,s,t"     ZKND;
    Aes64dsm      "aes64dsm"        0x3e00_0033 "d,s,t"     ZKND;
    Aes64im       "aes64im"         0x3000_1013 "d,s"       ZKND;
    Aes64ks1i     "aes64ks1i"       0x3100_1013 "d,s,Y"     ZKNE | ZKND;
    Aes64ks2      "aes64ks2"        0x7e00_0033 "d,s,t"     ZKNE | ZKND;
    Sha256sum0    "sha256sum0"      0x1000_1013 "d,s"       ZKNH;
    Sha256sum1    "sha256sum1"      0x1010_1013 "d,s"       ZKNH;
    Sha256sig0    "sha256sig0"      0x1020_1013 "d,s"       ZKNH;
    Sha256sig1    "sha256sig1"      0x1030_1013 "d,s"       ZKNH;
    Sha512sum0    "sha512sum0"      0x1040_1013 "d,s"       ZKNH;
    Sha512sum1    "sha512sum1"      0x1050_1013 "d,s"       ZKNH;
    Sha512sig0    "sha512sig0"      0x1060_1013 "d,s"       ZKNH;
    Sha512sig1    "sha512sig1"      0x1070_1013 "d,s"       ZKNH;
    Sm3p0         "sm3p0"           0x1080_1013 "d,s"       ZKSH;
    Sm3p1         "sm3p1"           0x1090_1013 "d,s"       ZKSH;
    Sm4ed         "sm4ed"           0x3000_0033 "d,s,t,y"   ZKSED;
    Sm4ks         "sm4ks"           0x3400_0033 "d,s,t,y"   ZKSED;
}
