use trapbox_machine::{Registers, Slot};

use crate::tools::gdb::registers::{Description, Feature, Source, flags_type, vector_union};

/// The arithmetic flags, the direction flag and the ID flag.
const WRITABLE_FLAGS: u64 = 0x20_0cd5;
const FLAGS: [(&str, u8); 9] =
    [("CF", 0), ("PF", 2), ("AF", 4), ("ZF", 6), ("SF", 7), ("IF", 9), ("DF", 10), ("OF", 11), ("ID", 21)];
const VECTOR_VIEWS: [(&str, &str, u8); 6] = [
    ("v4_float", "ieee_single", 4),
    ("v2_double", "ieee_double", 2),
    ("v16_int8", "int8", 16),
    ("v8_int16", "int16", 8),
    ("v4_int32", "int32", 4),
    ("v2_int64", "int64", 2),
];

pub(super) fn describe() -> Description {
    let vector =
        vector_union("vec128", &VECTOR_VIEWS).replace("</union>", r#"<field name="uint128" type="uint128"/></union>"#);
    let sse = Feature::new("i386.sse", vector).numbered("xmm", 16, 128, "vec128", Slot::Vector).with(
        "mxcsr",
        32,
        "int",
        Source::Field { slot: Slot::FpControl, shift: 0, width: 16 },
    );
    // No thread is ever shown in a syscall that gdb could restart.
    let linux = Feature::new("i386.linux", "").with("orig_rax", 64, "int", Source::Constant(u64::MAX));
    let segments = Feature::new("i386.segments", "").slot("fs_base", 64, "int", Slot::ThreadPointer(0)).slot(
        "gs_base",
        64,
        "int",
        Slot::ThreadPointer(1),
    );
    Description {
        architecture: "i386:x86-64",
        features: vec![core(), sse, linux, segments],
        writable_flags: WRITABLE_FLAGS,
        steps_over_watchpoints: false,
        thread_vector: (Slot::ThreadPointer(0), 8),
    }
}

fn core() -> Feature {
    let mut core = Feature::new("i386.core", flags_type("flags", &FLAGS));
    for (name, number) in [("rax", 0), ("rbx", 3), ("rcx", 1), ("rdx", 2), ("rsi", 6), ("rdi", 7)] {
        core = core.slot(name, 64, "int64", Slot::Gpr(number));
    }
    core = core.slot("rbp", 64, "data_ptr", Slot::Gpr(5)).slot("rsp", 64, "data_ptr", Slot::Gpr(4));
    core = (8..16).fold(core, |core, number| core.slot(format!("r{number}"), 64, "int64", Slot::Gpr(number)));
    core = core.slot("rip", 64, "code_ptr", Slot::Pc).slot("eflags", 32, "flags", Slot::Flags);
    for (name, selector) in [("cs", 0x33), ("ss", 0x2b), ("ds", 0), ("es", 0), ("fs", 0), ("gs", 0)] {
        core = core.with(name, 32, "int32", Source::Constant(selector));
    }
    core = core
        .numbered("st", 8, 80, "i387_ext", Slot::X87)
        .slot("fctrl", 32, "int", Slot::X87Control)
        .slot("fstat", 32, "int", Slot::X87Status)
        .with("ftag", 32, "int", Source::Computed { read: tag_word, write: set_tag_word });
    // The place of the last x87 instruction and of its operand are not emulated.
    let places = ["fiseg", "fioff", "foseg", "fooff", "fop"];
    places.into_iter().fold(core, |core, name| core.with(name, 32, "int", Source::Constant(0)))
}

const TAG_VALID: u128 = 0;
const TAG_ZERO: u128 = 1;
const TAG_SPECIAL: u128 = 2;
const TAG_EMPTY: u128 = 3;

/// Two bits for each physical register.
fn tag_word(registers: &Registers) -> u128 {
    let top = usize::from(registers.x87.status >> 11 & 7);
    let tag = |physical: usize| {
        let value = registers.x87.stack[(physical + 8 - top) % 8];
        match (value >> 64 & 0x7fff, value as u64) {
            _ if registers.x87.in_use >> physical & 1 == 0 => TAG_EMPTY,
            (0, 0) => TAG_ZERO,
            (1..0x7fff, significand) if significand >> 63 == 1 => TAG_VALID,
            _ => TAG_SPECIAL,
        }
    };
    (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
}

fn set_tag_word(registers: &mut Registers, tags: u128) {
    registers.x87.in_use = (0..8).map(|physical| u8::from(tags >> (2 * physical) & 3 != TAG_EMPTY) << physical).sum();
}
