use super::{Convention, FloatPassing, Table, registers};
use crate::{Register, Slot};

pub(super) static TABLE: Table = Table {
    name: "riscv64",
    other_names: &["rv64", "riscv"],
    triple: "riscv64-linux-gnu",
    debian: "riscv64",
    elf_machine: 243,
    word_size: 8,
    registers: registers! {
        ["zero" "ra" "sp" "gp" "tp" "t0" "t1" "t2" "s0" "s1" "a0" "a1" "a2" "a3" "a4" "a5" "a6" "a7" "s2" "s3" "s4"
         "s5" "s6" "s7" "s8" "s9" "s10" "s11" "t3" "t4" "t5" "t6"]
            64, Some(0), |n| Slot::Gpr(n);
        ["pc"] 64, None, |_| Slot::Pc;
        ["ft0" "ft1" "ft2" "ft3" "ft4" "ft5" "ft6" "ft7" "fs0" "fs1" "fa0" "fa1" "fa2" "fa3" "fa4" "fa5" "fa6" "fa7"
         "fs2" "fs3" "fs4" "fs5" "fs6" "fs7" "fs8" "fs9" "fs10" "fs11" "ft8" "ft9" "ft10" "ft11"]
            64, Some(32), |n| Slot::Half(2 * n);
        ["fcsr"] 32, None, |_| Slot::FpControl;
    },
    aliases: registers! {
        ["x0" "x1" "x2" "x3" "x4" "x5" "x6" "x7" "x8" "x9" "x10" "x11" "x12" "x13" "x14" "x15" "x16" "x17" "x18"
         "x19" "x20" "x21" "x22" "x23" "x24" "x25" "x26" "x27" "x28" "x29" "x30" "x31"]
            64, Some(0), |n| Slot::Gpr(n);
        ["fp"] 64, Some(8), |_| Slot::Gpr(8);
        ["f0" "f1" "f2" "f3" "f4" "f5" "f6" "f7" "f8" "f9" "f10" "f11" "f12" "f13" "f14" "f15" "f16" "f17" "f18"
         "f19" "f20" "f21" "f22" "f23" "f24" "f25" "f26" "f27" "f28" "f29" "f30" "f31"]
            64, Some(32), |n| Slot::Half(2 * n);
    },
    convention: Convention {
        sp: 2,
        frame_pointer: 8,
        link: Some(1),
        arguments: &[10, 11, 12, 13, 14, 15, 16, 17],
        results: &[10, 11],
        float_arguments: &[
            Slot::Half(20),
            Slot::Half(22),
            Slot::Half(24),
            Slot::Half(26),
            Slot::Half(28),
            Slot::Half(30),
            Slot::Half(32),
            Slot::Half(34),
        ],
        floats: FloatPassing::Boxed,
        callee_saved: &[
            "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "fs0", "fs1", "fs2", "fs3",
            "fs4", "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11", "gp", "tp",
        ],
        float_modes: 0xe0,
        stack_alignment: 16,
        red_zone: 0,
    },
    start: |_| {},
    listing_unit: 4,
    has_coherent_caches: false,
};
