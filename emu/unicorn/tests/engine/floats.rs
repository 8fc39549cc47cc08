//! Floating point: boxing, rounding and sticky flags.

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Exception, Stop, memory::Options};

use crate::guest::{DATA, Guest};

const BOX: u128 = 0xffff_ffff << 32;

fn single(value: f32) -> u128 {
    value.to_bits().into()
}

fn double(value: f64) -> u128 {
    value.to_bits().into()
}

fn with_vectors(mut guest: Guest, values: &[u128]) -> Guest {
    guest.registers.vector[..values.len()].copy_from_slice(values);
    guest
}

#[test]
fn riscv_singles_are_boxed_and_unboxed_ones_read_as_nan() {
    let source =
        "fadd.s f2, f0, f0; fmv.x.d x3, f2; fadd.s f3, f0, f1; fclass.s x4, f1; fcvt.d.s f4, f1; fmv.w.x f5, x3; ecall";
    let mut guest = with_vectors(Guest::new(Arch::Riscv64, source), &[BOX | single(1.0), single(1.0)]);
    guest.run_to_syscall();
    assert_eq!(guest.registers.gpr[3..5], [(BOX | single(2.0)) as u64, 1 << 9]);
    let expected = [single(1.0), BOX | single(2.0), BOX | 0x7fc0_0000, 0x7ff8 << 48, BOX | single(2.0)];
    assert_eq!(guest.registers.vector[1..6], expected);
}

#[test]
fn a_third_rounds_up_when_asked_and_is_inexact() {
    for (arch, source, upward, control, status) in [
        (Arch::Riscv64, "nop; fdiv.d f0, f0, f1; nop; ecall", 3 << 5, 1, 0),
        (Arch::Aarch64, "nop; fdiv d0, d0, d1; nop; svc 0", 1 << 22, 0, 0x10),
        (Arch::Arm, "nop; vdiv.f64 d0, d0, d2; nop; svc 0", 1 << 22, 0x10, 0),
        (Arch::X86_64, "nop; divsd xmm0, xmm1; nop; syscall", 0x5f80, 0x20, 0),
    ] {
        let mut guest = with_vectors(Guest::new(arch, source), &[double(1.0), double(3.0)]);
        guest.registers.fp_control = upward;
        guest.run_to_syscall();
        let registers = guest.registers;
        assert_eq!(registers.vector[0], double(1.0 / 3.0) + 1, "{arch}");
        assert_eq!((registers.fp_control, registers.fp_status), (upward | control, status), "{arch}");
    }
}

#[test]
fn mxcsr_collects_flags_until_it_is_loaded() {
    let source =
        "stmxcsr [rcx]; divsd xmm0, xmm1; stmxcsr [rcx+4]; sqrtsd xmm2, xmm2; ldmxcsr [rcx]; stmxcsr [rcx+8]; syscall";
    let guest = Guest::new(Arch::X86_64, source).with(&[(1, DATA)]);
    let mut guest = with_vectors(guest, &[double(1.0), 0, double(-1.0)]);
    guest.run_to_syscall();
    assert_eq!([4, 8].map(|offset| guest.number(DATA + offset, 4)), [0x1f84, 0x1f80]);
}

#[test]
fn flush_to_zero_is_for_sse_alone() {
    let source = "mov dword ptr [rcx], 0x9f80; ldmxcsr [rcx]; movss [rcx], xmm0; mulss xmm0, xmm1
        fld dword ptr [rcx]; fld1; fadd st, st; fdivp; fstp dword ptr [rcx]; syscall";
    let guest = Guest::new(Arch::X86_64, source).with(&[(1, DATA)]);
    let mut guest = with_vectors(guest, &[single(f32::MIN_POSITIVE), single(0.5)]);
    guest.run_to_syscall();
    assert_eq!((guest.registers.vector[0], guest.registers.fp_control), (0, 0x9fb0));
    assert_eq!(guest.number(DATA, 4), 0x40_0000);
}

#[test]
fn the_x87_has_extended_precision_and_sticky_flags() {
    let source = "mov dword ptr [rcx], 3; fld1; fidiv dword ptr [rcx]; fnstsw ax; fnclex; syscall";
    let mut guest = Guest::new(Arch::X86_64, source).with(&[(1, DATA)]);
    guest.run_to_syscall();
    let x87 = &guest.registers.x87;
    assert_eq!((x87.stack[0], x87.in_use), (0x3ffd_aaaa_aaaa_aaaa_aaab, 0x80));
    assert_eq!((guest.registers.gpr[0] & 0x3f, x87.status & 0x3f), (0x20, 0));
}

#[test]
fn an_unmasked_exception_traps() {
    let trapped = Stop::Exception(Exception::FloatingPoint);
    let source = "mov dword ptr [rcx], 0x1d80; ldmxcsr [rcx]; addsd xmm0, xmm0; divsd xmm0, xmm1; syscall";
    let mut guest = with_vectors(Guest::new(Arch::X86_64, source).with(&[(1, DATA)]), &[double(1.0)]);
    assert_eq!(guest.run(), (3, trapped.clone()));
    assert_eq!((guest.registers.vector[0], guest.registers.fp_control), (double(2.0), 0x1d84));

    let source = "mov word ptr [rcx], 0x37b; fldcw [rcx]; fld1; fldz; fdivp; nop; fwait; syscall";
    assert_eq!(Guest::new(Arch::X86_64, source).with(&[(1, DATA)]).run(), (6, trapped));
}

#[test]
fn x86_instructions_raise_only_their_own_flags() {
    // Each leaves its flags in eax.
    for (source, expected) in [
        ("roundsd xmm0, xmm0, 9; stmxcsr [rcx]; mov eax, [rcx]", 0x1f80),
        ("roundsd xmm0, xmm0, 1; stmxcsr [rcx]; mov eax, [rcx]", 0x1fa0),
        ("fldz; fdiv st, st; fnstsw ax", 0x3801),
        ("fldz; fld1; fdiv st, st(1); fnstsw ax", 0x3004),
        ("mov al, 0x7f; inc al; fldz; fcomi st, st; pushf; pop rax", 0x242),
        ("fldcw [rcx]; fnstenv [rcx]; fnstcw [rcx]; mov ax, [rcx]", 0x7f),
    ] {
        let guest = Guest::new(Arch::X86_64, &format!("{source}; syscall")).with(&[(1, DATA)]);
        let mut guest = with_vectors(guest, &[double(1.5)]);
        guest.run_to_syscall();
        assert_eq!(guest.registers.gpr[0], expected, "{source}");
    }
}

#[test]
fn a_reserved_bit_of_mxcsr_faults() {
    let mut guest = Guest::new(Arch::X86_64, "mov dword ptr [rcx], 1 << 20; ldmxcsr [rcx]; nop").with(&[(1, DATA)]);
    assert_eq!(guest.run(), (1, Stop::Exception(Exception::GeneralProtection)));
    assert_eq!(guest.registers.fp_control, 0x1f80);
}

#[test]
fn riscv_minimum_prefers_a_number_to_a_signalling_nan() {
    let guest = Guest::new(Arch::Riscv64, "nop; fmin.d f0, f0, f1; fmax.s f2, f3, f2; ecall");
    let mut guest = with_vectors(guest, &[0x7ff0 << 48 | 1, double(2.0), BOX | 0x7f80_0001, BOX | single(3.0)]);
    guest.run_to_syscall();
    let registers = guest.registers;
    assert_eq!(
        (registers.vector[0], registers.vector[2], registers.fp_control),
        (double(2.0), BOX | single(3.0), 0x10)
    );
}

#[test]
fn riscv_zero_times_infinity_is_invalid_whatever_is_added() {
    let guest = Guest::new(Arch::Riscv64, "nop; fmadd.d f0, f0, f1, f2; nop; ecall");
    let mut guest = with_vectors(guest, &[0, double(f64::NEG_INFINITY), double(f64::NAN)]);
    guest.run_to_syscall();
    assert_eq!(guest.registers.fp_control, 0x10);
}

#[test]
fn arm_rounds_fixed_point_to_nearest_in_any_mode() {
    const UPWARD: u32 = 1 << 22;
    let mut guest = with_vectors(Guest::new(Arch::Arm, "nop; vcvt.f32.s32 s0, s0, #1; nop; svc 0"), &[1 << 25 | 1]);
    guest.registers.fp_control = UPWARD;
    guest.run_to_syscall();
    assert_eq!((guest.registers.vector[0], guest.registers.fp_control), (single(16_777_216.0), UPWARD | 0x10));
}

#[test]
fn a_maximum_returns_zero_for_a_denormal_once_those_count_as_zero() {
    let source = "1: movaps xmm2, xmm0; maxss xmm2, xmm1; movd eax, xmm2; test eax, eax; jz 2f
        mov dword ptr [rcx], 0x1fc0; ldmxcsr [rcx]; jmp 1b; 2: syscall";
    let mut guest = with_vectors(Guest::new(Arch::X86_64, source).with(&[(1, DATA)]), &[5 << 32 | 7, single(-1.0)]);
    assert_eq!(guest.run_to_syscall(), 14);
    assert_eq!(guest.registers.vector[2], 5 << 32);
}

#[test]
fn an_x87_stack_fault_gives_the_indefinite_nan() {
    const INVALID_AND_STACK_FAULT: u16 = 0x41;
    for source in [".rept 9; fld1; .endr", "fld1; faddp", "movd mm0, eax; fldz", "pabsb mm0, mm1; fldz"] {
        let mut guest = Guest::new(Arch::X86_64, &format!("{source}; syscall"));
        guest.run_to_syscall();
        let x87 = &guest.registers.x87;
        assert_eq!((x87.stack[0], x87.status & 0xff), (0xffff_c000 << 48, INVALID_AND_STACK_FAULT), "{source}");
    }
}

#[test]
fn a_flushed_denormal_is_no_exact_javascript_integer() {
    const FLUSH: u32 = 1 << 24;
    for (arch, source) in [(Arch::Aarch64, "nop; fjcvtzs w0, d0; svc 0"), (Arch::Arm, "nop; .inst 0xeeb90bc0; svc 0")] {
        let mut guest = with_vectors(Guest::on(Cpu::parse(arch, "max").unwrap(), Options::default(), source), &[1]);
        guest.registers.fp_control = FLUSH;
        guest.run_to_syscall();
        assert_eq!((guest.registers.flags | u64::from(guest.registers.fp_control)) >> 28, 0, "{arch}");
    }
}
