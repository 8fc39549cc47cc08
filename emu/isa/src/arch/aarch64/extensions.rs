//! The extensions of AArch64, as `-march` spells them.

use crate::{
    arch::arm::SOFTWARE_MIDR,
    extension::{Catalog, Profile, Set, extensions},
};

extensions! {
    FP "fp" Runs;
    SIMD "simd" Runs [FP];
    CRC "crc" Runs;
    AES "aes" Runs [SIMD];
    SHA2 "sha2" Runs [SIMD];
    LSE "lse" Runs;
    LSE2 "lse2" Runs [LSE];
    RDMA "rdma" Runs [SIMD];
    LOR "lor" Runs;
    CCPP "ccpp" Runs;
    CCDP "ccdp" Runs [CCPP];
    FP16 "fp16" Runs [FP];
    FP16FML "fp16fml" Runs [FP16, SIMD];
    DOTPROD "dotprod" Runs [SIMD];
    SHA3 "sha3" Runs [SHA2];
    SM4 "sm4" Runs [SIMD];
    RCPC "rcpc" Runs;
    RCPC2 "rcpc2" Runs [RCPC];
    FCMA "fcma" Runs [SIMD];
    JSCVT "jscvt" Runs [FP];
    PAUTH "pauth" Runs;
    FLAGM "flagm" Runs;
    FLAGM2 "flagm2" Runs [FLAGM];
    FRINTTS "frintts" Runs [FP];
    SB "sb" Runs;
    BTI "bti" Runs;
    RNG "rng" Runs;
    ECV "ecv" Runs;
    WFXT "wfxt" Runs;
    HBC "hbc" Runs;
    CSSC "cssc" Runs;
    SSBS "ssbs" Runs;
    DIT "dit" Runs;
    XS "xs" Absent;
    BF16 "bf16" Absent [SIMD];
    I8MM "i8mm" Absent [SIMD];
    MEMTAG "memtag" Absent;
    MOPS "mops" Absent;
    LS64 "ls64" Absent;
    TME "tme" Absent;
    RCPC3 "rcpc3" Absent [RCPC2];
    LSE128 "lse128" Absent [LSE];
    THE "the" Absent;
    D128 "d128" Absent [LSE128];
    GCS "gcs" Absent;
    CPA "cpa" Absent;
    PAUTH_LR "pauth-lr" Absent [PAUTH];
    CMPBR "cmpbr" Absent;
    LSUI "lsui" Absent;
    LSFE "lsfe" Absent [FP];
    LSCP "lscp" Absent;
    FPRCVT "fprcvt" Absent [FP];
    FAMINMAX "faminmax" Absent [SIMD];
    LUT "lut" Absent [SIMD];
    FP8 "fp8" Absent [SIMD];
    FP8FMA "fp8fma" Absent [FP8];
    FP8DOT4 "fp8dot4" Absent [FP8];
    FP8DOT2 "fp8dot2" Absent [FP8];
    F8F16MM "f8f16mm" Absent [FP8];
    F8F32MM "f8f32mm" Absent [FP8];
    F16MM "f16mm" Absent [FP16, SIMD];
    F16F32MM "f16f32mm" Absent [FP16, SIMD];
    F16F32DOT "f16f32dot" Absent [FP16, SIMD];
    SVE "sve" Absent [FP16, SIMD];
    F32MM "f32mm" Absent [SVE];
    F64MM "f64mm" Absent [SVE];
    SVE2 "sve2" Absent [SVE];
    SVE2_AES "sve2-aes" Absent [SVE2, AES];
    SVE2_BITPERM "sve2-bitperm" Absent [SVE2];
    SVE2_SHA3 "sve2-sha3" Absent [SVE2, SHA3];
    SVE2_SM4 "sve2-sm4" Absent [SVE2, SM4];
    SVE2P1 "sve2p1" Absent [SVE2];
    SVE2P2 "sve2p2" Absent [SVE2P1];
    SVE2P3 "sve2p3" Absent [SVE2P2];
    SVE_AES2 "sve-aes2" Absent [SVE2_AES];
    SVE_B16B16 "sve-b16b16" Absent [SVE2];
    SVE_B16MM "sve-b16mm" Absent [SVE2];
    SVE_BFSCALE "sve-bfscale" Absent [SVE2];
    SVE_F16F32MM "sve-f16f32mm" Absent [SVE];
    SME "sme" Absent [BF16, FP16];
    SME_F64F64 "sme-f64f64" Absent [SME];
    SME_I16I64 "sme-i16i64" Absent [SME];
    SME2 "sme2" Absent [SME];
    SME2P1 "sme2p1" Absent [SME2];
    SME2P2 "sme2p2" Absent [SME2P1];
    SME2P3 "sme2p3" Absent [SME2P2];
    SME_B16B16 "sme-b16b16" Absent [SME2];
    SME_F16F16 "sme-f16f16" Absent [SME2];
    SME_F8F16 "sme-f8f16" Absent [SME2, FP8];
    SME_F8F32 "sme-f8f32" Absent [SME2, FP8];
    SME_LUTV2 "sme-lutv2" Absent [SME2];
    SME_MOP4 "sme-mop4" Absent [SME2];
    SME_TMOP "sme-tmop" Absent [SME2];
}

const CRYPTO: Set = Set::of(&[AES, SHA2]);
const V8: Set = Set::of(&[SIMD, CRC, CRYPTO]);
const V8_2: Set = Set::of(&[V8, LSE, RDMA, LOR, CCPP]);
const V8_4: Set = Set::of(&[LSE2, PAUTH, FCMA, JSCVT, RCPC2, FLAGM, FP16FML, DIT]);
const NEOVERSE_EXTRAS: Set = Set::of(&[V8_4, CCDP, SHA3, SM4, RNG, BF16, I8MM]);
const V9: Set = Set::of(&[V8_4, CCDP, FLAGM2, FRINTTS, SB, BTI, BF16, I8MM, SVE2_BITPERM]);

pub static CATALOG: Catalog = Catalog {
    extensions: TABLE,
    aliases: &[
        ("crypto", CRYPTO),
        ("neon", SIMD),
        ("asimd", SIMD),
        ("crc32", CRC),
        ("atomics", LSE),
        ("uscat", LSE2),
        ("rdm", RDMA),
        ("fullfp16", FP16),
        ("mte", MEMTAG),
        ("pac", PAUTH),
    ],
    profiles: &[
        Profile {
            name: "cortex-a53",
            description: "Armv8.0; a Raspberry Pi 3 is this with -crypto",
            extensions: V8,
            compiler_flags: "-mcpu=cortex-a53",
            model: 0x410f_d034,
        },
        Profile {
            name: "cortex-a72",
            description: "Armv8.0; a Raspberry Pi 4 is this with -crypto",
            extensions: V8,
            compiler_flags: "-mcpu=cortex-a72",
            model: 0x410f_d083,
        },
        Profile {
            name: "neoverse-n1",
            description: "Armv8.2, as in Graviton 2 and Ampere Altra: LSE atomics, dot products, half precision",
            extensions: Set::of(&[V8_2, FP16, DOTPROD, RCPC, SSBS]),
            compiler_flags: "-mcpu=neoverse-n1",
            model: 0x414f_d0c1,
        },
        Profile {
            name: "max",
            description: "every extension that trapbox runs, with BTI and pointer authentication",
            extensions: RUNNABLE,
            compiler_flags: "-march=armv9-a",
            model: SOFTWARE_MIDR,
        },
    ],
    models: &[
        ("cortex-a35", "cortex-a53", Set::NONE, 0x411f_d040),
        ("cortex-a57", "cortex-a72", Set::NONE, 0x411f_d070),
        ("cortex-a55", "neoverse-n1", Set::NONE, 0x412f_d050),
        ("cortex-a76", "neoverse-n1", Set::NONE, 0x414f_d0b1),
        ("neoverse-v1", "neoverse-n1", Set::of(&[NEOVERSE_EXTRAS, SVE]), 0x411f_d402),
        ("neoverse-n2", "neoverse-n1", Set::of(&[V9, SHA3, SM4, RNG, MEMTAG]), 0x410f_d493),
        ("cortex-a710", "neoverse-n1", Set::of(&[V9, SHA3, SM4, MEMTAG]), 0x412f_d471),
        ("a64fx", "cortex-a72", Set::of(&[V8_2, FP16, FCMA, SVE]), 0x461f_0010),
        ("any", "max", Set::NONE, SOFTWARE_MIDR),
    ],
    default_profile: "cortex-a72",
    mandatory: Set::NONE,
};
