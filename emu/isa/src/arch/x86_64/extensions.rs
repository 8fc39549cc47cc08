//! The extensions of x86-64, as gcc's `-m` options spell them, and the levels of the psABI.

use crate::extension::{Catalog, Profile, Set, extensions};

extensions! {
    SSE2 "sse2" Runs;
    SSE3 "sse3" Runs;
    SSSE3 "ssse3" Runs [SSE3];
    SSE4_1 "sse4.1" Runs [SSSE3];
    SSE4_2 "sse4.2" Runs [SSE4_1];
    POPCNT "popcnt" Runs;
    CX16 "cx16" Runs;
    SAHF "sahf" Runs;
    RDTSCP "rdtscp" Runs;
    AES "aes" Runs;
    PCLMUL "pclmul" Runs;
    MOVBE "movbe" Runs;
    LZCNT "lzcnt" Runs;
    BMI "bmi" Runs;
    BMI2 "bmi2" Runs;
    ADX "adx" Runs;
    XSAVE "xsave" Runs;
    XSAVEOPT "xsaveopt" Runs [XSAVE];
    XSAVEC "xsavec" Runs [XSAVE];
    FSGSBASE "fsgsbase" Runs;
    RDRND "rdrnd" Runs;
    RDSEED "rdseed" Runs;
    RDPID "rdpid" Runs;
    CLFLUSHOPT "clflushopt" Runs;
    CLWB "clwb" Runs;
    SERIALIZE "serialize" Runs;
    SHA "sha" Absent;
    AVX "avx" Absent [SSE4_2, XSAVE];
    F16C "f16c" Absent [AVX];
    FMA "fma" Absent [AVX];
    AVX2 "avx2" Absent [AVX];
    AVX512VL "avx512vl" Absent [AVX512F];
    AVX512F "avx512f" Absent [AVX2];
    AVX512CD "avx512cd" Absent [AVX512F];
    AVX512DQ "avx512dq" Absent [AVX512F];
    AVX512BW "avx512bw" Absent [AVX512F];
    AVX512IFMA "avx512ifma" Absent [AVX512F];
    AVX512VBMI "avx512vbmi" Absent [AVX512BW];
    AVX512VBMI2 "avx512vbmi2" Absent [AVX512BW];
    AVX512VNNI "avx512vnni" Absent [AVX512F];
    AVX512BITALG "avx512bitalg" Absent [AVX512BW];
    AVX512VPOPCNTDQ "avx512vpopcntdq" Absent [AVX512F];
    AVX512VP2INTERSECT "avx512vp2intersect" Absent [AVX512F];
    AVX512BF16 "avx512bf16" Absent [AVX512BW];
    AVX512FP16 "avx512fp16" Absent [AVX512BW];
    AVX512ER "avx512er" Absent [AVX512F];
    AVX512PF "avx512pf" Absent [AVX512F];
    AVX5124FMAPS "avx5124fmaps" Absent [AVX512F];
    AVX5124VNNIW "avx5124vnniw" Absent [AVX512F];
    AVXVNNI "avxvnni" Absent [AVX2];
    AVXVNNIINT8 "avxvnniint8" Absent [AVX2];
    AVXVNNIINT16 "avxvnniint16" Absent [AVX2];
    AVXIFMA "avxifma" Absent [AVX2];
    AVXNECONVERT "avxneconvert" Absent [AVX2];
    GFNI "gfni" Absent;
    VAES "vaes" Absent [AVX2, AES];
    VPCLMULQDQ "vpclmulqdq" Absent [AVX, PCLMUL];
    SHA512 "sha512" Absent [AVX2];
    SM3 "sm3" Absent [AVX];
    SM4 "sm4" Absent [AVX2];
    AMX_TILE "amx-tile" Absent [XSAVE];
    AMX_INT8 "amx-int8" Absent [AMX_TILE];
    AMX_BF16 "amx-bf16" Absent [AMX_TILE];
    AMX_FP16 "amx-fp16" Absent [AMX_TILE];
    AMX_COMPLEX "amx-complex" Absent [AMX_TILE];
    RTM "rtm" Absent;
    TSXLDTRK "tsxldtrk" Absent;
    SHSTK "shstk" Absent;
    PKU "pku" Absent;
    MOVDIRI "movdiri" Absent;
    MOVDIR64B "movdir64b" Absent;
    ENQCMD "enqcmd" Absent;
    WAITPKG "waitpkg" Absent;
    PTWRITE "ptwrite" Absent;
    UINTR "uintr" Absent;
    KL "kl" Absent;
    WIDEKL "widekl" Absent [KL];
    CMPCCXADD "cmpccxadd" Absent;
    RAOINT "raoint" Absent;
    SGX "sgx" Absent;
    D3NOW "3dnow" Absent;
    SSE4A "sse4a" Absent [SSE3];
    FMA4 "fma4" Absent [AVX, SSE4A];
    XOP "xop" Absent [FMA4];
    TBM "tbm" Absent;
    LWP "lwp" Absent;
    MWAITX "mwaitx" Absent;
    CLZERO "clzero" Absent;
    RDPRU "rdpru" Absent;
    PADLOCK "padlock" Absent;
}

const V2: Set = Set::of(&[SSE4_2, POPCNT, CX16, SAHF, RDTSCP]);
const V3: Set = Set::of(&[V2, AVX2, BMI, BMI2, F16C, FMA, LZCNT, MOVBE]);
const V4: Set = Set::of(&[V3, AVX512BW, AVX512CD, AVX512DQ, AVX512VL]);

// Some libraries choose code by model alone, so each signature is of a real CPU with little more than its level.
const NOCONA: u32 = 0xf41;
const NEHALEM: u32 = 0x106a5;
const HASWELL: u32 = 0x306c3;

const WESTMERE_ADDS: Set = Set::of(&[AES, PCLMUL]);
const HASWELL_ADDS: Set = Set::of(&[WESTMERE_ADDS, XSAVEOPT, FSGSBASE, RDRND]);
const BROADWELL_ADDS: Set = Set::of(&[HASWELL_ADDS, ADX, RDSEED]);
const SKYLAKE_ADDS: Set = Set::of(&[BROADWELL_ADDS, XSAVEC, CLFLUSHOPT]);

pub static CATALOG: Catalog = Catalog {
    extensions: TABLE,
    aliases: &[
        ("sse", SSE2),
        ("pni", SSE3),
        ("sse4_1", SSE4_1),
        ("sse4_2", SSE4_2),
        ("sse4-1", SSE4_1),
        ("sse4-2", SSE4_2),
        ("lahf-lm", SAHF),
        ("sha-ni", SHA),
        ("lahf_lm", SAHF),
        ("pclmulqdq", PCLMUL),
        ("abm", LZCNT),
        ("bmi1", BMI),
        ("rdrand", RDRND),
        ("sha_ni", SHA),
        ("avx512", AVX512F),
    ],
    profiles: &[
        Profile {
            name: "x86-64-v1",
            description: "the first x86-64 CPUs: SSE2",
            extensions: Set::NONE,
            compiler_flags: "-march=x86-64",
            model: NOCONA,
        },
        Profile {
            name: "x86-64-v2",
            description: "Nehalem, Jaguar and later: SSE4.2 and POPCNT",
            extensions: V2,
            compiler_flags: "-march=x86-64-v2",
            model: NEHALEM,
        },
        Profile {
            name: "x86-64-v3",
            description: "Haswell, Zen and later: AVX2, BMI and FMA",
            extensions: V3,
            compiler_flags: "-march=x86-64-v3",
            model: HASWELL,
        },
        Profile {
            name: "x86-64-v4",
            description: "Skylake-SP, Zen 4 and later: AVX-512",
            extensions: V4,
            compiler_flags: "-march=x86-64-v4",
            model: HASWELL,
        },
    ],
    models: &[
        ("x86-64", "x86-64-v1", Set::NONE, NOCONA),
        ("qemu64", "x86-64-v1", Set::of(&[SSE3, CX16, SAHF]), NOCONA),
        ("core2duo", "x86-64-v1", Set::of(&[SSSE3, CX16, SAHF]), 0x6fb),
        ("penryn", "x86-64-v1", Set::of(&[SSE4_1, CX16, SAHF]), 0x10673),
        ("nehalem", "x86-64-v2", Set::NONE, NEHALEM),
        ("westmere", "x86-64-v2", WESTMERE_ADDS, 0x206c1),
        ("sandybridge", "x86-64-v2", Set::of(&[WESTMERE_ADDS, AVX, XSAVEOPT]), 0x206a1),
        ("ivybridge", "x86-64-v2", Set::of(&[HASWELL_ADDS, F16C]), 0x306a9),
        ("haswell", "x86-64-v3", HASWELL_ADDS, HASWELL),
        ("broadwell", "x86-64-v3", BROADWELL_ADDS, 0x306d2),
        ("skylake-client", "x86-64-v3", SKYLAKE_ADDS, 0x506e3),
        ("skylake-server", "x86-64-v4", Set::of(&[SKYLAKE_ADDS, CLWB]), 0x50654),
        ("max", "x86-64-v2", RUNNABLE, HASWELL),
    ],
    default_profile: "x86-64-v2",
    mandatory: SSE2,
};
