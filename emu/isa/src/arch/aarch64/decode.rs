//! What an A64 instruction needs.

use disarm64::{InsnOpcode, decoder};
use disarm64_defn::InsnFeatureSet;
use trapbox_machine::{BranchKind, Mode};

use super::{extensions::*, system};
use crate::{
    bits::{Bits, word},
    decode::{Decoded, Kind},
    extension::Set,
};

pub fn decode(_: Mode, bytes: &[u8], _: Set) -> Option<Decoded> {
    let word = word(bytes)?;
    Some(match word.bits(28, 26) {
        // `udf #0` is more likely a page of zeros than a trap.
        _ if word >> 16 == 0 => only(if word == 0 { Kind::Undefined } else { Kind::Deliberate }),
        0b101 => control(word),
        _ => from_table(word),
    })
}

fn only(kind: Kind) -> Decoded {
    Decoded::new(4, kind, Set::NONE)
}

fn branch(kind: BranchKind, needs: Set) -> Decoded {
    Decoded { branch: Some(kind), ..Decoded::new(4, Kind::Plain, needs) }
}

/// The offset of `b`, `bl`, `b.cond`, `cbz`, `tbz` and their kin.
pub fn direct_branch(word: u32) -> Option<i64> {
    match word >> 24 {
        0x14..=0x17 | 0x94..=0x97 => Some(word.signed_bits(25, 0) * 4),
        0x34 | 0x35 | 0xb4 | 0xb5 | 0x54 => Some(word.signed_bits(23, 5) * 4),
        0x36 | 0x37 | 0xb6 | 0xb7 => Some(word.signed_bits(18, 5) * 4),
        _ => None,
    }
}

/// Branches, exceptions and system instructions.
fn control(word: u32) -> Decoded {
    match word >> 24 {
        0x94..=0x97 => branch(BranchKind::Call, Set::NONE),
        0x54 => branch(BranchKind::Jump, HBC.when(word.bit(4))),
        _ if direct_branch(word).is_some() => branch(BranchKind::Jump, Set::NONE),
        // retaasppc and retabsppc
        0x55 if word & 0xffc0_001f == 0x5500_001f => branch(BranchKind::Return, PAUTH_LR),
        0xd4 => exception(word),
        0xd5 if word.bits(23, 22) == 0 => {
            let (kind, needs) = system::decode(word);
            Decoded::new(4, kind, needs)
        }
        0xd5 if word.bits(23, 22) == 1 && decoder::decode(word).is_some() => only(Kind::Privileged),
        0xd6 | 0xd7 => indirect_branch(word),
        0x74 | 0xf4 | 0x75 | 0xf5 => Decoded { branch: Some(BranchKind::Jump), ..from_table(word) },
        _ => only(Kind::Undefined),
    }
}

fn exception(word: u32) -> Decoded {
    match word & 0xffe0_001f {
        0xd400_0001 => only(Kind::Syscall),
        0xd420_0000 | 0xd440_0000 => only(Kind::Deliberate),
        0xd460_0000 => Decoded::new(4, Kind::Plain, TME),
        // hvc, smc and dcps
        0xd400_0002 | 0xd400_0003 | 0xd4a0_0001..=0xd4a0_0003 => only(Kind::Privileged),
        _ => only(Kind::Undefined),
    }
}

fn indirect_branch(word: u32) -> Decoded {
    let kind = match word.bits(22, 21) {
        0 => BranchKind::IndirectJump,
        1 => BranchKind::IndirectCall,
        _ => BranchKind::Return,
    };
    match word & !(31 << 5) {
        0xd61f_0000 | 0xd63f_0000 | 0xd65f_0000 => branch(kind, Set::NONE),
        _ if word & 0xffdf_f81f == 0xd61f_081f || word & 0xffdf_f800 == 0xd71f_0800 => branch(kind, PAUTH),
        _ if word & 0xffff_fbe0 == 0xd65f_0be0 => branch(kind, if word.register(0) == 31 { PAUTH } else { PAUTH_LR }),
        // eret, eretaa, eretab and drps
        _ if matches!(word, 0xd69f_03e0 | 0xd69f_0bff | 0xd69f_0fff | 0xd6bf_03e0) => only(Kind::Privileged),
        _ => only(Kind::Undefined),
    }
}

fn from_table(word: u32) -> Decoded {
    let opcode = decoder::decode(word).or_else(|| decoder::decode(word | unused_fields(word)));
    let Some(opcode) = opcode else { return only(Kind::Undefined) };
    match extensions(opcode.definition().feature_set) {
        // The table takes wider fixed-point conversions for those of half precision.
        Some(needs) if needs == FP16 | SIMD && word & 0x8f80_0400 == 0x0f00_0400 && word.bits(22, 21) != 0 => {
            Decoded::new(4, Kind::Plain, SIMD)
        }
        // The table counts loads and stores of vector registers among the base instructions.
        Some(needs) => Decoded::new(4, Kind::Plain, needs | FP.when(word & 0x0e00_0000 == 0x0c00_0000)),
        None => only(Kind::Privileged),
    }
}

/// Register fields that should be all ones. CPUs ignore them, and hand-made code often leaves them zero.
pub fn unused_fields(word: u32) -> u32 {
    const RT2: u32 = 31 << 10;
    const RS: u32 = 31 << 16;
    match (word & 0x3f00_0000 == 0x0800_0000, word.bits(23, 21)) {
        // Stores of one exclusive register, loads of a pair, and the other exclusive and ordered accesses.
        (true, 0b000) => RT2,
        (true, 0b011) if word.bit(31) => RS,
        (true, 0b010 | 0b100 | 0b110) => RS | RT2,
        // smulh and umulh
        _ if word & 0xff60_8000 == 0x9b40_0000 => RT2,
        _ => 0,
    }
}

/// `None` for what only a kernel can use. An instruction that SVE and streaming SME share counts as SVE.
fn extensions(features: InsnFeatureSet) -> Option<Set> {
    use InsnFeatureSet as F;
    Some(match features {
        F::V8 => Set::NONE,
        F::FP => FP,
        F::SIMD => SIMD,
        F::CRC => CRC,
        F::AES => AES,
        F::SHA2 => SHA2,
        F::SHA3 => SHA3,
        F::SM4 => SM4,
        F::LSE => LSE,
        F::RDMA => RDMA,
        F::LOR => LOR,
        F::FP_F16 => FP16,
        F::SIMD_F16 => FP16 | SIMD,
        F::FP_16_V8_2A => FP16FML,
        F::DOTPROD => DOTPROD,
        F::RCPC => RCPC,
        F::RCPC2 => RCPC2,
        F::RCPC3 => RCPC3,
        F::COMPNUM => FCMA,
        F::JSCVT => JSCVT,
        F::PAUTH => PAUTH,
        F::FLAGM => FLAGM,
        F::FLAGMANIP => FLAGM2,
        F::FRINTTS => FRINTTS,
        F::CSSC => CSSC,
        F::BFLOAT16 => BF16,
        F::I8MM => I8MM,
        F::MEMTAG => MEMTAG,
        F::MOPS => MOPS,
        F::MOPS_MEMTAG | F::MOPS_GO => MOPS | MEMTAG,
        F::LS64 => LS64,
        F::LSE128 => LSE128,
        F::THE => THE,
        F::D128_THE => D128 | THE,
        F::GCS => GCS,
        F::CPA => CPA,
        F::CMPBR => CMPBR,
        F::LSUI | F::LSUI_FP => LSUI,
        F::LSFE => LSFE,
        F::LSCP => LSCP,
        F::FPRCVT => FPRCVT,
        F::FAMINMAX => FAMINMAX,
        F::LUT => LUT,
        F::FP8 => FP8,
        F::FP8FMA => FP8FMA,
        F::FP8DOT2 => FP8DOT2,
        F::FP8DOT4 => FP8DOT4,
        F::F8F16MM => F8F16MM,
        F::F8F32MM => F8F32MM,
        F::F16MM => F16MM,
        F::F16F32MM => F16F32MM,
        F::F16F32DOT => F16F32DOT,
        F::SVE | F::SVE_SSVE_FEXPA => SVE,
        F::BFLOAT16_SVE => SVE | BF16,
        F::I8MM_SVE => SVE | I8MM,
        F::CPA_SVE => SVE | CPA,
        F::F32MM_SVE => F32MM,
        F::F64MM_SVE => F64MM,
        F::SVE2 => SVE2,
        F::SVE2AES => SVE2_AES,
        F::SVE2BITPERM => SVE2_BITPERM,
        F::SVE2SHA3 => SVE2_SHA3,
        F::SVE2SM4 => SVE2_SM4,
        F::FAMINMAX_SVE2 => SVE2 | FAMINMAX,
        F::LUT_SVE2 => SVE2 | LUT,
        F::FP8_SVE2 => SVE2 | FP8,
        F::FP8FMA_SVE => SVE2 | FP8FMA,
        F::FP8DOT2_SVE => SVE2 | FP8DOT2,
        F::FP8DOT4_SVE => SVE2 | FP8DOT4,
        F::F8F16MM_SVE2 => SVE2 | F8F16MM,
        F::F8F32MM_SVE2 => SVE2 | F8F32MM,
        F::SVE2P1 | F::SVE2P1_SME | F::SVE2P1_SME2 | F::SVE2P1_SME2P1 => SVE2P1,
        F::SVE2P2_SME2P2 | F::SVE_SME2P2 => SVE2P2,
        F::SVE2P3 | F::SVE2P3_SME2P3 => SVE2P3,
        F::SVE_AES2 => SVE_AES2,
        F::SVE_B16B16_SVE2 => SVE_B16B16,
        F::SVE_B16MM => SVE_B16MM,
        F::SVE_BFSCALE => SVE_BFSCALE,
        F::SVE_F16F32MM => SVE_F16F32MM,
        F::SME => SME,
        F::SME_F64F64 => SME_F64F64,
        F::SME_I16I64 => SME_I16I64,
        F::SME2 => SME2,
        F::SME2_F64F64 => SME2 | SME_F64F64,
        F::SME2_I16I64 => SME2 | SME_I16I64,
        F::FAMINMAX_SME2 => SME2 | FAMINMAX,
        F::FP8_SME2 => SME2 | FP8,
        F::SVE_B16B16_SME2 => SME2 | SVE_B16B16,
        F::SVE_BFSCALE_SME2 => SME2 | SVE_BFSCALE,
        F::SME2P1 => SME2P1,
        F::SME2P2 => SME2P2,
        F::SME2P3 => SME2P3,
        F::SME_B16B16 => SME_B16B16,
        F::SME_F16F16 | F::SME_F16F16_F8F16 => SME_F16F16,
        F::SME_F8F16 => SME_F8F16,
        F::SME_F8F32 => SME_F8F32,
        F::LUTV2_SME2 | F::LUTV2_SME2P1 => SME_LUTV2,
        F::SME_MOP4 | F::SME_MOP4_B16B16 | F::SME_MOP4_F16F16 | F::SME_MOP4_F64F64 => SME_MOP4,
        F::SME_MOP4_F8F16 | F::SME_MOP4_F8F32 | F::SME_MOP4_I16I64 => SME_MOP4,
        F::SME_TMOP | F::SME_TMOP_B16B16 | F::SME_TMOP_F16F16 | F::SME_TMOP_F8F16 | F::SME_TMOP_F8F32 => SME_TMOP,
        _ => return None,
    })
}
