use super::{Convention, FloatPassing, Table, registers};
use crate::{Register, Slot};

pub(super) static TABLE: Table = Table {
    name: "x86_64",
    other_names: &["x86-64", "amd64", "x64"],
    triple: "x86_64-linux-gnu",
    debian: "amd64",
    elf_machine: 62,
    word_size: 8,
    registers: registers! {
        ["rax" "rdx" "rcx" "rbx" "rsi" "rdi" "rbp" "rsp"]
            64, Some(0), |n| Slot::Gpr([0, 2, 1, 3, 6, 7, 5, 4][n as usize]);
        ["r8" "r9" "r10" "r11" "r12" "r13" "r14" "r15"] 64, Some(8), |n| Slot::Gpr(8 + n);
        ["rip"] 64, Some(16), |_| Slot::Pc;
        ["rflags"] 64, Some(49), |_| Slot::Flags;
        ["fs_base" "gs_base"] 64, Some(58), |n| Slot::ThreadPointer(n);
        ["xmm0" "xmm1" "xmm2" "xmm3" "xmm4" "xmm5" "xmm6" "xmm7" "xmm8" "xmm9" "xmm10" "xmm11" "xmm12" "xmm13"
         "xmm14" "xmm15"]
            128, Some(17), |n| Slot::Vector(n);
        ["mxcsr"] 32, Some(64), |_| Slot::FpControl;
        ["st0" "st1" "st2" "st3" "st4" "st5" "st6" "st7"] 80, Some(33), |n| Slot::X87(n);
        ["fcw"] 16, Some(65), |_| Slot::X87Control;
        ["fsw"] 16, Some(66), |_| Slot::X87Status;
    },
    aliases: registers! {
        ["pc"] 64, Some(16), |_| Slot::Pc;
        ["sp"] 64, Some(7), |_| Slot::Gpr(4);
        ["eflags"] 32, Some(49), |_| Slot::Flags;
    },
    convention: Convention {
        sp: 4,
        frame_pointer: 5,
        link: None,
        arguments: &[7, 6, 2, 1, 8, 9],
        results: &[0, 2],
        float_arguments: &[
            Slot::Half(0),
            Slot::Half(2),
            Slot::Half(4),
            Slot::Half(6),
            Slot::Half(8),
            Slot::Half(10),
            Slot::Half(12),
            Slot::Half(14),
        ],
        floats: FloatPassing::Counted(0),
        callee_saved: &["rbx", "rbp", "r12", "r13", "r14", "r15"],
        float_modes: 0xffc0,
        stack_alignment: 16,
        red_zone: 128,
    },
    start: |registers| (registers.flags, registers.fp_control, registers.x87.control) = (0x202, 0x1f80, 0x37f),
    listing_unit: 1,
    has_coherent_caches: true,
};
