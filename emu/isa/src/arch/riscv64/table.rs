//! Every scalar RV64 instruction: its name, fixed bits, operands, extension and effect. The first match counts.

use super::{
    extensions::*,
    float::Operation,
    row::{Effect::*, Row, row},
};
use crate::extension::Set;

const I: Set = Set::NONE;

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    // The base. Only what Zcb expands to has an effect here.
    row("lui", 0x0000_0037, "d,u", I),
    row("auipc", 0x0000_0017, "d,u", I),
    row("jal", 0x0000_006f, "d,a", I),
    row("jalr", 0x0000_0067, "d,j(s)", I),
    row("beq", 0x0000_0063, "s,t,p", I),
    row("bne", 0x0000_1063, "s,t,p", I),
    row("blt", 0x0000_4063, "s,t,p", I),
    row("bge", 0x0000_5063, "s,t,p", I),
    row("bltu", 0x0000_6063, "s,t,p", I),
    row("bgeu", 0x0000_7063, "s,t,p", I),
    row("ld", 0x0000_3003, "d,j(s)", I),
    row("lw", 0x0000_2003, "d,j(s)", I),
    row("lbu", 0x0000_4003, "d,j(s)", I).does(Load),
    row("lhu", 0x0000_5003, "d,j(s)", I).does(Load),
    row("lh", 0x0000_1003, "d,j(s)", I).does(Load),
    row("lb", 0x0000_0003, "d,j(s)", I),
    row("lwu", 0x0000_6003, "d,j(s)", I),
    row("sd", 0x0000_3023, "t,q(s)", I),
    row("sw", 0x0000_2023, "t,q(s)", I),
    row("sb", 0x0000_0023, "t,q(s)", I).does(Store),
    row("sh", 0x0000_1023, "t,q(s)", I).does(Store),
    row("addi", 0x0000_0013, "d,s,j", I),
    row("andi", 0x0000_7013, "d,s,j", I).is(|a, b| a & b),
    row("xori", 0x0000_4013, "d,s,j", I).is(|a, b| a ^ b),
    row("slli", 0x0000_1013, "d,s,>", I),
    row("srli", 0x0000_5013, "d,s,>", I),
    row("srai", 0x4000_5013, "d,s,>", I),
    row("slti", 0x0000_2013, "d,s,j", I),
    row("sltiu", 0x0000_3013, "d,s,j", I),
    row("prefetch.i", 0x0000_6013, "w(s)", I),
    row("prefetch.r", 0x0010_6013, "w(s)", I),
    row("prefetch.w", 0x0030_6013, "w(s)", I),
    row("ori", 0x0000_6013, "d,s,j", I),
    row("addiw", 0x0000_001b, "d,s,j", I),
    row("slliw", 0x0000_101b, "d,s,<", I),
    row("srliw", 0x0000_501b, "d,s,<", I),
    row("sraiw", 0x4000_501b, "d,s,<", I),
    row("add", 0x0000_0033, "d,s,t", I),
    row("sub", 0x4000_0033, "d,s,t", I),
    row("and", 0x0000_7033, "d,s,t", I),
    row("or", 0x0000_6033, "d,s,t", I),
    row("xor", 0x0000_4033, "d,s,t", I),
    row("sll", 0x0000_1033, "d,s,t", I),
    row("srl", 0x0000_5033, "d,s,t", I),
    row("sra", 0x4000_5033, "d,s,t", I),
    row("slt", 0x0000_2033, "d,s,t", I),
    row("sltu", 0x0000_3033, "d,s,t", I),
    row("addw", 0x0000_003b, "d,s,t", I),
    row("subw", 0x4000_003b, "d,s,t", I),
    row("sllw", 0x0000_103b, "d,s,t", I),
    row("srlw", 0x0000_503b, "d,s,t", I),
    row("sraw", 0x4000_503b, "d,s,t", I),
    row("pause", 0x0100_000f, "", I),
    row("fence.tso", 0x8330_000f, "", I),
    row("fence", 0x0000_000f, "P", I),
    row("fence.i", 0x0000_100f, "", ZIFENCEI),
    row("ecall", 0x0000_0073, "", I),
    row("ebreak", 0x0010_0073, "", I),
    row("unimp", 0xc000_1073, "", I),
    row("rdtime", 0xc010_2073, "d", I).does(ReadTime),
    row("rdcycle", 0xc000_2073, "d", I),
    row("rdinstret", 0xc020_2073, "d", I),
    row("csrrw", 0x0000_1073, "d,E,s", I),
    row("csrrwi", 0x0000_5073, "d,E,Z", I),
    row("csrrs", 0x0000_2073, "d,E,s", I).does(ReadTime),
    row("csrrsi", 0x0000_6073, "d,E,Z", I).does(ReadTime),
    row("csrrc", 0x0000_3073, "d,E,s", I).does(ReadTime),
    row("csrrci", 0x0000_7073, "d,E,Z", I).does(ReadTime),

    // For the kernel
    row("sret", 0x1020_0073, "", I),
    row("mret", 0x3020_0073, "", I),
    row("dret", 0x7b20_0073, "", I),
    row("wfi", 0x1050_0073, "", I),
    row("sfence.vma", 0x1200_0073, "s,t", I),
    row("sinval.vma", 0x1600_0073, "s,t", I),
    row("sfence.w.inval", 0x1800_0073, "", I),
    row("sfence.inval.ir", 0x1810_0073, "", I),
    row("hfence.vvma", 0x2200_0073, "s,t", I),
    row("hfence.gvma", 0x6200_0073, "s,t", I),
    row("cbo.inval", 0x0000_200f, "(s)", I),

    // M
    row("mul", 0x0200_0033, "d,s,t", M).or(ZMMUL).is(u64::wrapping_mul),
    row("mulh", 0x0200_1033, "d,s,t", M).or(ZMMUL),
    row("mulhsu", 0x0200_2033, "d,s,t", M).or(ZMMUL),
    row("mulhu", 0x0200_3033, "d,s,t", M).or(ZMMUL),
    row("div", 0x0200_4033, "d,s,t", M),
    row("divu", 0x0200_5033, "d,s,t", M),
    row("rem", 0x0200_6033, "d,s,t", M),
    row("remu", 0x0200_7033, "d,s,t", M),
    row("mulw", 0x0200_003b, "d,s,t", M).or(ZMMUL),
    row("divw", 0x0200_403b, "d,s,t", M),
    row("divuw", 0x0200_503b, "d,s,t", M),
    row("remw", 0x0200_603b, "d,s,t", M),
    row("remuw", 0x0200_703b, "d,s,t", M),

    // A, Zabha, Zacas and Zawrs
    row("lr.#", 0x1000_002f, "d,(s)", A).or(ZALRSC),
    row("sc.#", 0x1800_002f, "d,t,(s)", A).or(ZALRSC),
    row("amoswap.#", 0x0800_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(|_, b| b)),
    row("amoadd.#", 0x0000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(u64::wrapping_add)),
    row("amoxor.#", 0x2000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(|a, b| a ^ b)),
    row("amoand.#", 0x6000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(|a, b| a & b)),
    row("amoor.#", 0x4000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(|a, b| a | b)),
    row("amomin.#", 0x8000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(min)),
    row("amomax.#", 0xa000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(max)),
    row("amominu.#", 0xc000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(u64::min)),
    row("amomaxu.#", 0xe000_002f, "d,t,(s)", A).or(ZAAMO).does(Atomic(u64::max)),
    row("amocas.#", 0x2800_002f, "d,t,(s)", ZACAS).does(CompareAndSwap),
    row("amocas.q", 0x2800_402f, "d,t,(s)", ZACAS).does(CompareAndSwap),
    row("amocas.q.rl", 0x2a00_402f, "d,t,(s)", ZACAS).does(CompareAndSwap),
    row("amocas.q.aq", 0x2c00_402f, "d,t,(s)", ZACAS).does(CompareAndSwap),
    row("amocas.q.aqrl", 0x2e00_402f, "d,t,(s)", ZACAS).does(CompareAndSwap),
    row("wrs.nto", 0x00d0_0073, "", ZAWRS).does(Nothing),
    row("wrs.sto", 0x01d0_0073, "", ZAWRS).does(Nothing),

    // F, D, Q, Zfh and Zfhmin
    row("fld", 0x0000_3007, "D,j(s)", D),
    row("fsd", 0x0000_3027, "T,q(s)", D),
    row("flw", 0x0000_2007, "D,j(s)", F),
    row("fsw", 0x0000_2027, "T,q(s)", F),
    row("flh", 0x0000_1007, "D,j(s)", ZFHMIN).does(Float(Operation::LoadHalf)),
    row("fsh", 0x0000_1027, "T,q(s)", ZFHMIN).does(Float(Operation::StoreHalf)),
    row("flq", 0x0000_4007, "D,j(s)", Q),
    row("fsq", 0x0000_4027, "T,q(s)", Q),
    row("fmadd.*", 0x0000_0043, "D,S,T,R,m", I),
    row("fmsub.*", 0x0000_0047, "D,S,T,R,m", I),
    row("fnmsub.*", 0x0000_004b, "D,S,T,R,m", I),
    row("fnmadd.*", 0x0000_004f, "D,S,T,R,m", I),
    row("fadd.*", 0x0000_0053, "D,S,T,m", I),
    row("fsub.*", 0x0800_0053, "D,S,T,m", I),
    row("fmul.*", 0x1000_0053, "D,S,T,m", I),
    row("fdiv.*", 0x1800_0053, "D,S,T,m", I),
    row("fsqrt.*", 0x5800_0053, "D,S,m", I),
    row("fsgnj.*", 0x2000_0053, "D,S,T", I),
    row("fsgnjn.*", 0x2000_1053, "D,S,T", I),
    row("fsgnjx.*", 0x2000_2053, "D,S,T", I),
    row("fmin.*", 0x2800_0053, "D,S,T", I),
    row("fmax.*", 0x2800_1053, "D,S,T", I),
    row("fle.*", 0xa000_0053, "d,S,T", I),
    row("flt.*", 0xa000_1053, "d,S,T", I),
    row("feq.*", 0xa000_2053, "d,S,T", I),
    row("fclass.*", 0xe000_1053, "d,S", I),
    row("fcvt.w.*", 0xc000_0053, "d,S,m", I),
    row("fcvt.*.w", 0xd000_0053, "D,s,m", I),
    row("fcvt.wu.*", 0xc010_0053, "d,S,m", I),
    row("fcvt.*.wu", 0xd010_0053, "D,s,m", I),
    row("fcvt.l.*", 0xc020_0053, "d,S,m", I),
    row("fcvt.*.l", 0xd020_0053, "D,s,m", I),
    row("fcvt.lu.*", 0xc030_0053, "d,S,m", I),
    row("fcvt.*.lu", 0xd030_0053, "D,s,m", I),
    row("fmv.x.w", 0xe000_0053, "d,S", F),
    row("fmv.w.x", 0xf000_0053, "D,s", F),
    row("fmv.x.d", 0xe200_0053, "d,S", D),
    row("fmv.d.x", 0xf200_0053, "D,s", D),
    row("fmv.x.h", 0xe400_0053, "d,S", ZFHMIN).does(Float(Operation::MoveFromHalf)),
    row("fmv.h.x", 0xf400_0053, "D,s", ZFHMIN).does(Float(Operation::MoveToHalf)),
    row("fcvt.s.d", 0x4010_0053, "D,S,m", D),
    row("fcvt.s.h", 0x4020_0053, "D,S,m", ZFHMIN).does(Float(Operation::Convert)),
    row("fcvt.s.q", 0x4030_0053, "D,S,m", Q),
    row("fcvt.d.s", 0x4200_0053, "D,S,m", D),
    row("fcvt.d.h", 0x4220_0053, "D,S,m", Set::of(&[D, ZFHMIN])).does(Float(Operation::Convert)),
    row("fcvt.d.q", 0x4230_0053, "D,S,m", Q),
    row("fcvt.h.s", 0x4400_0053, "D,S,m", ZFHMIN).does(Float(Operation::Convert)),
    row("fcvt.h.d", 0x4410_0053, "D,S,m", Set::of(&[D, ZFHMIN])).does(Float(Operation::Convert)),
    row("fcvt.h.q", 0x4430_0053, "D,S,m", Set::of(&[ZFHMIN, Q])),
    row("fcvt.q.s", 0x4600_0053, "D,S,m", Q),
    row("fcvt.q.d", 0x4610_0053, "D,S,m", Q),
    row("fcvt.q.h", 0x4620_0053, "D,S,m", Set::of(&[ZFHMIN, Q])),
    row("fcvt.bf16.s", 0x4480_0053, "D,S,m", ZFBFMIN),
    row("fcvt.s.bf16", 0x4060_0053, "D,S,m", ZFBFMIN),

    // Zfa
    row("fli.*", 0xf010_0053, "D,f", ZFA).does(Float(Operation::LoadConstant)),
    row("fminm.*", 0x2800_2053, "D,S,T", ZFA).does(Float(Operation::Extreme)),
    row("fmaxm.*", 0x2800_3053, "D,S,T", ZFA).does(Float(Operation::Extreme)),
    row("fround.*", 0x4040_0053, "D,S,m", ZFA).does(Float(Operation::Round)),
    row("froundnx.*", 0x4050_0053, "D,S,m", ZFA).does(Float(Operation::Round)),
    row("fleq.*", 0xa000_4053, "d,S,T", ZFA).does(Float(Operation::QuietCompare)),
    row("fltq.*", 0xa000_5053, "d,S,T", ZFA).does(Float(Operation::QuietCompare)),
    row("fcvtmod.w.d", 0xc280_1053, "d,S,z", Set::of(&[ZFA, D])).does(Float(Operation::ConvertModular)),
    row("fmvh.x.q", 0xe610_0053, "d,S", Set::of(&[ZFA, Q])),
    row("fmvp.q.x", 0xb600_0053, "D,s,t", Set::of(&[ZFA, Q])),

    // Zba
    row("sh1add", 0x2000_2033, "d,s,t", ZBA).is(|a, b| b.wrapping_add(a << 1)),
    row("sh1add.uw", 0x2000_203b, "d,s,t", ZBA).is(|a, b| b.wrapping_add(low(a) << 1)),
    row("sh2add", 0x2000_4033, "d,s,t", ZBA).is(|a, b| b.wrapping_add(a << 2)),
    row("sh2add.uw", 0x2000_403b, "d,s,t", ZBA).is(|a, b| b.wrapping_add(low(a) << 2)),
    row("sh3add", 0x2000_6033, "d,s,t", ZBA).is(|a, b| b.wrapping_add(a << 3)),
    row("sh3add.uw", 0x2000_603b, "d,s,t", ZBA).is(|a, b| b.wrapping_add(low(a) << 3)),
    row("add.uw", 0x0800_003b, "d,s,t", ZBA).is(|a, b| b.wrapping_add(low(a))),
    row("slli.uw", 0x0800_101b, "d,s,>", ZBA).is(|a, b| low(a) << b),

    // Zbb and Zbkb
    row("andn", 0x4000_7033, "d,s,t", ZBB).or(ZBKB).is(|a, b| a & !b),
    row("orn", 0x4000_6033, "d,s,t", ZBB).or(ZBKB).is(|a, b| a | !b),
    row("xnor", 0x4000_4033, "d,s,t", ZBB).or(ZBKB).is(|a, b| a ^ !b),
    row("clz", 0x6000_1013, "d,s", ZBB).is(|a, _| a.leading_zeros().into()),
    row("clzw", 0x6000_101b, "d,s", ZBB).is(|a, _| (a as u32).leading_zeros().into()),
    row("ctz", 0x6010_1013, "d,s", ZBB).is(|a, _| a.trailing_zeros().into()),
    row("ctzw", 0x6010_101b, "d,s", ZBB).is(|a, _| (a as u32).trailing_zeros().into()),
    row("cpop", 0x6020_1013, "d,s", ZBB).is(|a, _| a.count_ones().into()),
    row("cpopw", 0x6020_101b, "d,s", ZBB).is(|a, _| (a as u32).count_ones().into()),
    row("min", 0x0a00_4033, "d,s,t", ZBB).is(min),
    row("minu", 0x0a00_5033, "d,s,t", ZBB).is(u64::min),
    row("max", 0x0a00_6033, "d,s,t", ZBB).is(max),
    row("maxu", 0x0a00_7033, "d,s,t", ZBB).is(u64::max),
    row("sext.b", 0x6040_1013, "d,s", ZBB).is(|a, _| a as i8 as u64),
    row("sext.h", 0x6050_1013, "d,s", ZBB).is(|a, _| a as i16 as u64),
    row("zext.h", 0x0800_403b, "d,s", ZBB).or(ZBKB).is(|a, _| a & 0xffff),
    row("rol", 0x6000_1033, "d,s,t", ZBB).or(ZBKB).is(|a, b| a.rotate_left(b as u32)),
    row("ror", 0x6000_5033, "d,s,t", ZBB).or(ZBKB).is(|a, b| a.rotate_right(b as u32)),
    row("rori", 0x6000_5013, "d,s,>", ZBB).or(ZBKB).is(|a, b| a.rotate_right(b as u32)),
    row("rolw", 0x6000_103b, "d,s,t", ZBB).or(ZBKB).is(|a, b| rotate_word(a, b.wrapping_neg())),
    row("rorw", 0x6000_503b, "d,s,t", ZBB).or(ZBKB).is(rotate_word),
    row("roriw", 0x6000_501b, "d,s,<", ZBB).or(ZBKB).is(rotate_word),
    row("orc.b", 0x2870_5013, "d,s", ZBB).is(|a, _| each_byte(a, |byte| if byte == 0 { 0 } else { 0xff })),
    row("rev8", 0x6b80_5013, "d,s", ZBB).or(ZBKB).is(|a, _| a.swap_bytes()),
    row("brev8", 0x6870_5013, "d,s", ZBKB).is(|a, _| each_byte(a, u8::reverse_bits)),
    row("pack", 0x0800_4033, "d,s,t", ZBKB).is(|a, b| b << 32 | low(a)),
    row("packh", 0x0800_7033, "d,s,t", ZBKB).is(|a, b| (b & 0xff) << 8 | a & 0xff),
    row("packw", 0x0800_403b, "d,s,t", ZBKB).is(|a, b| (b << 16 | a & 0xffff) as i32 as u64),

    // Zbs
    row("bclr", 0x4800_1033, "d,s,t", ZBS).is(|a, b| a & !(1 << (b % 64))),
    row("bclri", 0x4800_1013, "d,s,>", ZBS).is(|a, b| a & !(1 << b)),
    row("bext", 0x4800_5033, "d,s,t", ZBS).is(|a, b| a >> (b % 64) & 1),
    row("bexti", 0x4800_5013, "d,s,>", ZBS).is(|a, b| a >> b & 1),
    row("binv", 0x6800_1033, "d,s,t", ZBS).is(|a, b| a ^ 1 << (b % 64)),
    row("binvi", 0x6800_1013, "d,s,>", ZBS).is(|a, b| a ^ 1 << b),
    row("bset", 0x2800_1033, "d,s,t", ZBS).is(|a, b| a | 1 << (b % 64)),
    row("bseti", 0x2800_1013, "d,s,>", ZBS).is(|a, b| a | 1 << b),

    // Zbc, Zbkc and Zbkx
    row("clmul", 0x0a00_1033, "d,s,t", ZBC).or(ZBKC).is(|a, b| carryless(a, b) as u64),
    row("clmulh", 0x0a00_3033, "d,s,t", ZBC).or(ZBKC).is(|a, b| (carryless(a, b) >> 64) as u64),
    row("clmulr", 0x0a00_2033, "d,s,t", ZBC).is(|a, b| (carryless(a, b) >> 63) as u64),
    row("xperm4", 0x2800_2033, "d,s,t", ZBKX).is(|a, b| permute(a, b, 4)),
    row("xperm8", 0x2800_4033, "d,s,t", ZBKX).is(|a, b| permute(a, b, 8)),

    // Zicond, Zicbom, Zicboz and Zimop
    row("czero.eqz", 0x0e00_5033, "d,s,t", ZICOND).is(|a, b| if b == 0 { 0 } else { a }),
    row("czero.nez", 0x0e00_7033, "d,s,t", ZICOND).is(|a, b| if b == 0 { a } else { 0 }),
    row("cbo.clean", 0x0010_200f, "(s)", ZICBOM).does(CleanBlock),
    row("cbo.flush", 0x0020_200f, "(s)", ZICBOM).does(CleanBlock),
    row("cbo.zero", 0x0040_200f, "(s)", ZICBOZ).does(ZeroBlock),
    row("mop.r.%", 0x81c0_4073, "d,s", ZIMOP).is(|_, _| 0),
    row("mop.rr.%", 0x8200_4073, "d,s,t", ZIMOP).is(|_, _| 0),

    // Scalar cryptography
    row("aes64es", 0x3200_0033, "d,s,t", ZKNE),
    row("aes64esm", 0x3600_0033, "d,s,t", ZKNE),
    row("aes64ds", 0x3a00_0033, "d,s,t", ZKND),
    row("aes64dsm", 0x3e00_0033, "d,s,t", ZKND),
    row("aes64im", 0x3000_1013, "d,s", ZKND),
    row("aes64ks1i", 0x3100_1013, "d,s,Y", ZKNE).or(ZKND),
    row("aes64ks2", 0x7e00_0033, "d,s,t", ZKNE).or(ZKND),
    row("sha256sum0", 0x1000_1013, "d,s", ZKNH).is(|a, _| rotations32(a, [2, 13, 22])),
    row("sha256sum1", 0x1010_1013, "d,s", ZKNH).is(|a, _| rotations32(a, [6, 11, 25])),
    row("sha256sig0", 0x1020_1013, "d,s", ZKNH).is(|a, _| rotations32(a, [7, 18]) ^ low(a) >> 3),
    row("sha256sig1", 0x1030_1013, "d,s", ZKNH).is(|a, _| rotations32(a, [17, 19]) ^ low(a) >> 10),
    row("sha512sum0", 0x1040_1013, "d,s", ZKNH).is(|a, _| rotations(a, [28, 34, 39])),
    row("sha512sum1", 0x1050_1013, "d,s", ZKNH).is(|a, _| rotations(a, [14, 18, 41])),
    row("sha512sig0", 0x1060_1013, "d,s", ZKNH).is(|a, _| rotations(a, [1, 8]) ^ a >> 7),
    row("sha512sig1", 0x1070_1013, "d,s", ZKNH).is(|a, _| rotations(a, [19, 61]) ^ a >> 6),
    row("sm3p0", 0x1080_1013, "d,s", ZKSH).is(|a, _| rotations32(a, [0, 23, 15])),
    row("sm3p1", 0x1090_1013, "d,s", ZKSH).is(|a, _| rotations32(a, [0, 17, 9])),
    row("sm4ed", 0x3000_0033, "d,s,t,y", ZKSED),
    row("sm4ks", 0x3400_0033, "d,s,t,y", ZKSED),
];

fn low(value: u64) -> u64 {
    value & 0xffff_ffff
}

fn min(a: u64, b: u64) -> u64 {
    (a as i64).min(b as i64) as u64
}

fn max(a: u64, b: u64) -> u64 {
    (a as i64).max(b as i64) as u64
}

fn rotate_word(value: u64, right: u64) -> u64 {
    (value as u32).rotate_right(right as u32) as i32 as u64
}

fn rotations<const N: usize>(value: u64, amounts: [u32; N]) -> u64 {
    amounts.into_iter().fold(0, |all, amount| all ^ value.rotate_right(amount))
}

fn rotations32<const N: usize>(value: u64, amounts: [u64; N]) -> u64 {
    amounts.into_iter().fold(0, |all, amount| all ^ rotate_word(value, amount))
}

fn each_byte(value: u64, change: fn(u8) -> u8) -> u64 {
    u64::from_le_bytes(value.to_le_bytes().map(change))
}

fn carryless(a: u64, b: u64) -> u128 {
    (0..64).filter(|bit| b >> bit & 1 != 0).fold(0, |all, bit| all ^ u128::from(a) << bit)
}

fn permute(table: u64, indices: u64, width: u32) -> u64 {
    let element = |value: u64, index: u32| value.unbounded_shr(index * width) & ((1 << width) - 1);
    (0..64 / width).map(|place| element(table, element(indices, place) as u32) << (place * width)).sum()
}
