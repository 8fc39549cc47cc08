//! Emulated instructions and refused encodings. The expected values are those of a real x86-64 CPU and of qemu-user.

use trapbox_isa::{Cpu, Platform, Route, execute};
use trapbox_machine::{Arch, MemoryFault, Mode, Registers};

const INDEFINITE: u128 = 0xffff_c000_0000_0000_0000;
const ONE: u128 = 0x3fff_8000_0000_0000_0000;

/// Sixteen bytes, at every address.
struct Cell(u128);

impl Platform for Cell {
    fn read(&mut self, _: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        buffer.copy_from_slice(&self.0.to_le_bytes()[..buffer.len()]);
        Ok(())
    }
    fn write(&mut self, _: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.0 = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        Ok(())
    }
    fn nanoseconds(&self) -> u64 {
        0
    }
    fn random(&mut self) -> u64 {
        0
    }
}

fn widest(arch: Arch) -> Cpu {
    Cpu::parse(arch, "max").unwrap()
}

/// Returns the registers and the memory afterwards.
fn x86(bytes: &[u8], memory: u128, prepare: impl FnOnce(&mut Registers)) -> (Registers, u128) {
    let (mut registers, mut cell) = (Registers::new(Arch::X86_64), Cell(memory));
    prepare(&mut registers);
    execute(&widest(Arch::X86_64), &mut registers, bytes, &mut cell).unwrap();
    (registers, cell.0)
}

#[test]
fn an_x87_stack_fault_gives_the_indefinite_nan() {
    let (fld1, faddp) = ([0xd9, 0xe8], [0xde, 0xc1]);
    let x87 = x86(&fld1, 0, |registers| registers.x87.in_use = 0xff).0.x87;
    assert_eq!((x87.stack[0], x87.status), (INDEFINITE, 0x3a41));
    let x87 = x86(&faddp, 0, |registers| (registers.x87.in_use, registers.x87.stack[0]) = (1, ONE)).0.x87;
    assert_eq!((x87.stack[0], x87.status, x87.in_use), (INDEFINITE, 0x841, 2));
}

#[test]
fn an_x87_store_makes_a_nan_quiet() {
    let signalling = 0x7fff_a000_0000_0000_0000;
    // fst dword ptr [rax]
    let (after, stored) =
        x86(&[0xd9, 0x10], 0, |registers| (registers.x87.in_use, registers.x87.stack[0]) = (1, signalling));
    assert_eq!((stored, after.x87.status), (0x7fe0_0000, 1));
}

#[test]
fn a_locked_negation_has_the_flags_of_its_result() {
    // lock neg byte ptr [rax]
    let (after, stored) = x86(&[0xf0, 0xf6, 0x18], 1, |_| {});
    assert_eq!((stored, after.flags), (0xff, 0x297));
}

#[test]
fn an_approximate_reciprocal_takes_a_denormal_for_zero() {
    // rcpss xmm0, [rax]
    assert_eq!(x86(&[0xf3, 0x0f, 0x53, 0x00], 0x807f_ffff, |_| {}).0.vector[0], 0xff80_0000);
}

#[test]
fn a_substring_is_found_wherever_it_fits() {
    let vector = |text: &[u8]| text.iter().rev().fold(0, |vector, &byte| vector << 8 | u128::from(byte));
    // pcmpistri xmm0, [rax], 0xc
    let search = |pattern: &[u8], text: &[u8]| {
        x86(&[0x66, 0x0f, 0x3a, 0x63, 0x00, 0x0c], vector(text), |registers| registers.vector[0] = vector(pattern))
            .0
            .gpr[1]
    };
    assert_eq!(
        [search(b"cd", b"abcde"), search(b"", b""), search(b"ef", b"abcde"), search(b"pq", b"abcdefghijklmnop")],
        [2, 0, 16, 15]
    );
}

#[test]
fn engines_never_get_what_unicorn_runs_wrongly() {
    let thumb = |word: u32| (Arch::Arm, Mode::Thumb, word.rotate_left(16));
    let a32 = |word| (Arch::Arm, Mode::Standard, word);
    for (name, (arch, mode, word)) in [
        ("str relative to pc", thumb(0xf8cf_3a66)),
        ("ldrd to pc", thumb(0xe957_f620)),
        ("an unsigned vqdmull", a32(0xf3e8_6d00)),
        ("vld1 relative to pc", a32(0xf46f_7227)),
        ("vst1 past d31", a32(0xf44d_f2d3)),
        ("movbe to memory", (Arch::X86_64, Mode::Standard, 0x00f1_380f)),
    ] {
        assert_eq!(widest(arch).shape(mode, &word.to_le_bytes()).unwrap().route, Route::Declined, "{name}");
    }
}
