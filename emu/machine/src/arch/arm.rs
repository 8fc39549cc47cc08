use super::{Convention, FloatPassing, Table, registers};
use crate::{Register, Slot};

pub(super) static TABLE: Table = Table {
    name: "arm",
    other_names: &["armhf", "armv7", "arm32"],
    triple: "arm-linux-gnueabihf",
    debian: "armhf",
    elf_machine: 40,
    word_size: 4,
    registers: registers! {
        ["r0" "r1" "r2" "r3" "r4" "r5" "r6" "r7" "r8" "r9" "r10" "r11" "r12" "sp" "lr"] 32, Some(0), |n| Slot::Gpr(n);
        ["pc"] 32, Some(15), |_| Slot::Pc;
        ["cpsr"] 32, None, |_| Slot::Flags;
        ["tpidruro" "tpidrurw"] 32, None, |n| Slot::ThreadPointer(n);
        ["d0" "d1" "d2" "d3" "d4" "d5" "d6" "d7" "d8" "d9" "d10" "d11" "d12" "d13" "d14" "d15" "d16" "d17" "d18"
         "d19" "d20" "d21" "d22" "d23" "d24" "d25" "d26" "d27" "d28" "d29" "d30" "d31"]
            64, Some(256), |n| Slot::Half(n);
        ["fpscr"] 32, None, |_| Slot::FpControl;
    },
    aliases: registers! {
        ["fp" "ip" "r13" "r14"] 32, Some(11), |n| Slot::Gpr(11 + n);
        ["r15"] 32, Some(15), |_| Slot::Pc;
        ["q0" "q1" "q2" "q3" "q4" "q5" "q6" "q7" "q8" "q9" "q10" "q11" "q12" "q13" "q14" "q15"]
            128, None, |n| Slot::Vector(n);
    },
    convention: Convention {
        sp: 13,
        frame_pointer: 11,
        link: Some(14),
        arguments: &[0, 1, 2, 3],
        results: &[0, 1],
        float_arguments: &[
            Slot::Half(0),
            Slot::Half(1),
            Slot::Half(2),
            Slot::Half(3),
            Slot::Half(4),
            Slot::Half(5),
            Slot::Half(6),
            Slot::Half(7),
        ],
        floats: FloatPassing::Packed,
        callee_saved: &[
            "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15",
        ],
        float_modes: 0x07ff_9f00,
        stack_alignment: 8,
        red_zone: 0,
    },
    start: |registers| registers.flags = 0x10,
    listing_unit: 4,
    has_coherent_caches: false,
};
