//! The extensions of 32-bit Arm over ARMv6KZ, as `-march` and `-mfpu` spell them.

use super::SOFTWARE_MIDR;
use crate::extension::{Catalog, Profile, Set, extensions};

extensions! {
    THUMB2 "thumb2" Runs;
    V7 "v7" Runs [THUMB2];
    MP "mp" Runs [V7];
    IDIV "idiv" Runs [V7];
    TIMER "timer" Runs [V7];
    V8 "v8" Runs [MP, IDIV, TIMER];
    CRC "crc" Runs [V8];
    SB "sb" Runs [V8];
    VFP "vfp" Runs;
    D32 "d32" Runs [VFPV3];
    VFPV3 "vfpv3" Runs [VFP];
    FP16 "fp16" Runs [VFPV3];
    VFPV4 "vfpv4" Runs [FP16];
    NEON "neon" Runs [D32];
    FP_ARMV8 "fp-armv8" Runs [VFPV4, V8];
    AES "aes" Runs [NEON, FP_ARMV8];
    SHA2 "sha2" Runs [NEON, FP_ARMV8];
    RDMA "rdma" Runs [NEON, FP_ARMV8];
    DOTPROD "dotprod" Runs [NEON, FP_ARMV8];
    FCMA "fcma" Runs [NEON, FP_ARMV8];
    JSCVT "jscvt" Runs [FP_ARMV8];
    FULLFP16 "fullfp16" Absent [FP_ARMV8];
    FP16FML "fp16fml" Absent [FULLFP16, NEON];
    BF16 "bf16" Absent [NEON, FP_ARMV8];
    I8MM "i8mm" Absent [NEON, FP_ARMV8];
}

const CRYPTO: Set = Set::of(&[AES, SHA2]);
const ARMV8: Set = Set::of(&[CRC, CRYPTO]);

pub static CATALOG: Catalog = Catalog {
    extensions: TABLE,
    aliases: &[
        ("crypto", CRYPTO),
        ("simd", NEON),
        ("fp", VFP),
        ("vfpv2", VFP),
        ("vfp-d32", D32),
        ("vfpd32", D32),
        ("idiva", IDIV),
        ("idivt", IDIV),
        ("crc32", CRC),
    ],
    profiles: &[
        Profile {
            name: "arm1176",
            description: "ARMv6KZ with VFPv2 and no Thumb-2, as in a Raspberry Pi 1 or Zero",
            extensions: VFP,
            compiler_flags: "-march=armv6kz -mfpu=vfp -marm",
            model: 0x410f_b767,
        },
        Profile {
            name: "armv7-a",
            description: "the baseline of Debian's armhf: Thumb-2 and VFPv3-D16, no NEON",
            extensions: Set::of(&[V7, VFPV3]),
            compiler_flags: "-march=armv7-a -mfpu=vfpv3-d16",
            // The Cortex-A9 of a Tegra 2, which has no NEON.
            model: 0x411f_c090,
        },
        Profile {
            name: "cortex-a9",
            description: "ARMv7-A with NEON, and no divide instruction",
            extensions: Set::of(&[MP, NEON, FP16]),
            compiler_flags: "-mcpu=cortex-a9 -mfpu=neon-fp16",
            model: 0x413f_c090,
        },
        Profile {
            name: "cortex-a15",
            description: "ARMv7VE with NEON, VFPv4 and divide",
            extensions: Set::of(&[MP, IDIV, TIMER, NEON, VFPV4]),
            compiler_flags: "-mcpu=cortex-a15 -mfpu=neon-vfpv4",
            model: 0x412f_c0f1,
        },
    ],
    models: &[
        ("arm1176jzf-s", "arm1176", Set::NONE, 0x410f_b767),
        ("arm11mpcore", "arm1176", Set::NONE, 0x410f_b022),
        ("cortex-a8", "armv7-a", NEON, 0x410f_c080),
        ("cortex-a7", "cortex-a15", Set::NONE, 0x410f_c075),
        ("armv8-a", "cortex-a15", Set::of(&[NEON, FP_ARMV8]), SOFTWARE_MIDR),
        ("cortex-a53", "cortex-a15", ARMV8, 0x410f_d034),
        ("cortex-a72", "cortex-a15", ARMV8, 0x410f_d083),
        ("max", "cortex-a15", RUNNABLE, SOFTWARE_MIDR),
        ("any", "cortex-a15", RUNNABLE, SOFTWARE_MIDR),
    ],
    default_profile: "cortex-a15",
    mandatory: Set::NONE,
};
