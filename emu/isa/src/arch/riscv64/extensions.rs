//! The extensions of RV64 that a program can use, in the order of ISA strings, and the RVA profiles.

use crate::extension::{Catalog, Profile, Set, extensions};

extensions! {
    M "m" Runs [ZMMUL];
    A "a" Runs [ZAAMO, ZALRSC];
    F "f" Runs;
    D "d" Runs [F];
    Q "q" Absent [D];
    C "c" Runs;
    V "v" Absent [D];
    ZICBOM "zicbom" Runs;
    ZICBOP "zicbop" Runs;
    ZICBOZ "zicboz" Runs;
    ZICOND "zicond" Runs;
    ZICSR "zicsr" Runs;
    ZIFENCEI "zifencei" Runs;
    ZIHINTNTL "zihintntl" Runs;
    ZIHINTPAUSE "zihintpause" Runs;
    ZIMOP "zimop" Runs;
    ZMMUL "zmmul" Runs;
    ZAAMO "zaamo" Runs;
    ZABHA "zabha" Runs [ZAAMO];
    ZACAS "zacas" Runs [ZAAMO];
    ZALRSC "zalrsc" Runs;
    ZAWRS "zawrs" Runs;
    ZFA "zfa" Runs [F];
    ZFBFMIN "zfbfmin" Absent [F];
    ZFH "zfh" Absent [ZFHMIN];
    ZFHMIN "zfhmin" Runs [F];
    ZCB "zcb" Runs [C];
    ZCMOP "zcmop" Runs [C];
    ZBA "zba" Runs;
    ZBB "zbb" Runs;
    ZBC "zbc" Runs;
    ZBKB "zbkb" Runs;
    ZBKC "zbkc" Runs;
    ZBKX "zbkx" Runs;
    ZBS "zbs" Runs;
    ZKND "zknd" Absent;
    ZKNE "zkne" Absent;
    ZKNH "zknh" Runs;
    ZKSED "zksed" Absent;
    ZKSH "zksh" Runs;
    ZKT "zkt" Runs;
    ZTSO "ztso" Runs;
    ZVBB "zvbb" Absent [ZVKB];
    ZVBC "zvbc" Absent [V];
    ZVFBFMIN "zvfbfmin" Absent [V];
    ZVFBFWMA "zvfbfwma" Absent [ZVFBFMIN, ZFBFMIN];
    ZVFH "zvfh" Absent [ZVFHMIN, ZFHMIN];
    ZVFHMIN "zvfhmin" Absent [V];
    ZVKB "zvkb" Absent [V];
    ZVKG "zvkg" Absent [V];
    ZVKNED "zvkned" Absent [V];
    ZVKNHA "zvknha" Absent [V];
    ZVKNHB "zvknhb" Absent [ZVKNHA];
    ZVKSED "zvksed" Absent [V];
    ZVKSH "zvksh" Absent [V];
    ZVKT "zvkt" Absent [V];
    SUPM "supm" Absent;
}

pub const G: Set = Set::of(&[M, A, F, D]);
const B: Set = Set::of(&[ZBA, ZBB, ZBS]);
const RVA20: Set = Set::of(&[G, C]);
const RVA22: Set = Set::of(&[RVA20, B, ZICBOM, ZICBOP, ZICBOZ, ZIHINTPAUSE, ZFHMIN, ZKT]);
const RVA23: Set = Set::of(&[RVA22, V, ZVFHMIN, ZVBB, ZVKT, ZIHINTNTL, ZICOND, ZIMOP, ZCMOP, ZCB, ZFA, ZAWRS, SUPM]);
const ZBK: Set = Set::of(&[ZBKB, ZBKC, ZBKX]);
const ZKN: Set = Set::of(&[ZBK, ZKND, ZKNE, ZKNH]);
const ZVKN: Set = Set::of(&[ZVKNED, ZVKNHB, ZVKB, ZVKT]);
const ZVKS: Set = Set::of(&[ZVKSED, ZVKSH, ZVKB, ZVKT]);

pub static CATALOG: Catalog = Catalog {
    extensions: TABLE,
    aliases: &[
        ("g", G),
        ("b", B),
        ("zca", C),
        ("zcd", Set::of(&[C, D])),
        ("zk", Set::of(&[ZKN, ZKT])),
        ("zkn", ZKN),
        ("zks", Set::of(&[ZBK, ZKSED, ZKSH])),
        ("zvkn", ZVKN),
        ("zvknc", Set::of(&[ZVKN, ZVBC])),
        ("zvkng", Set::of(&[ZVKN, ZVKG])),
        ("zvks", ZVKS),
        ("zvksc", Set::of(&[ZVKS, ZVBC])),
        ("zvksg", Set::of(&[ZVKS, ZVKG])),
    ],
    profiles: &[
        Profile {
            name: "rv64gc",
            description: "the baseline of Debian and Fedora, as in the SiFive U54",
            extensions: RVA20,
            compiler_flags: "-march=rv64gc",
            model: 0,
        },
        Profile {
            name: "rva22",
            description: "RVA22U64: bit manipulation, cache blocks and half-precision conversions",
            extensions: RVA22,
            compiler_flags: "-march=rv64gc_zba_zbb_zbs",
            model: 0,
        },
        Profile {
            name: "rva23",
            description: "RVA23U64: vectors, Zcb, Zfa and Zicond",
            extensions: RVA23,
            compiler_flags: "-march=rva23u64",
            model: 0,
        },
    ],
    models: &[
        ("rva20", "rv64gc", Set::NONE, 0),
        ("rva20u64", "rv64gc", Set::NONE, 0),
        ("sifive-u54", "rv64gc", Set::NONE, 0),
        ("rva22u64", "rva22", Set::NONE, 0),
        ("rva23u64", "rva23", Set::NONE, 0),
        ("rv64", "rv64gc", Set::of(&[B, ZBC, ZICBOM, ZICBOP, ZICBOZ, ZIHINTNTL, ZIHINTPAUSE, ZAWRS, ZFA]), 0),
        ("max", "rv64gc", RUNNABLE, 0),
        ("any", "rv64gc", RUNNABLE, 0),
    ],
    default_profile: "rv64gc",
    mandatory: Set::of(&[ZICSR, ZIFENCEI]),
};
