//! Encodings that are refused.

use trapbox_isa::{Cpu, Route};
use trapbox_machine::{Arch, Mode};

fn widest(arch: Arch) -> Cpu {
    Cpu::parse(arch, "max").unwrap()
}

#[test]
fn undefined_and_unpredictable_encodings_trap() {
    let thumb = |word: u32| (Arch::Arm, Mode::Thumb, word.rotate_left(16));
    let a32 = |word| (Arch::Arm, Mode::Standard, word);
    for (name, (arch, mode, word)) in [
        ("str relative to pc", thumb(0xf8cf_3a66)),
        ("ldrd to pc", thumb(0xe957_f620)),
        ("an unsigned vqdmull", a32(0xf3e8_6d00)),
        ("vld1 relative to pc", a32(0xf46f_7227)),
        ("vst1 past d31", a32(0xf44d_f2d3)),
    ] {
        assert_eq!(widest(arch).shape(mode, &word.to_le_bytes()).unwrap().route, Route::Traps, "{name}");
    }
}
