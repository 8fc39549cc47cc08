//! Exact counts, and state that survives any cut of the budget.

use trapbox_machine::{Arch, Reservation, Stop};

use crate::guest::{CODE, DATA, Guest};

#[test]
fn a_loop_retires_its_exact_count() {
    for (arch, source, sum) in [
        (Arch::Riscv64, "li a1, 10; 1: add a0, a0, a1; sd a0, -8(sp); addi a1, a1, -1; bnez a1, 1b; ecall", 10),
        (Arch::Aarch64, "mov x1, 10; 1: add x0, x0, x1; str x0, [sp, -8]; subs x1, x1, 1; b.ne 1b; svc 0", 0),
        (Arch::Arm, "mov r1, 10; 1: add r0, r1; str r0, [sp, -8]; subs r1, 1; bne 1b; svc 0", 0),
        (Arch::Arm, ".thumb; movs r1, 10; 1: add r0, r1; str r0, [sp, -8]; subs r1, 1; bne 1b; svc 0", 0),
        (Arch::X86_64, "mov ebx, 10; 1: add eax, ebx; mov [rsp-8], rax; dec ebx; jnz 1b; syscall", 0),
    ] {
        let mut guest = Guest::new(arch, source);
        assert_eq!(guest.run_to_syscall(), 42, "{arch}");
        assert_eq!((guest.registers.gpr[sum], guest.number(guest.registers.sp(arch) - 8, 4)), (55, 55), "{arch}");
    }
}

#[test]
fn a_miss_of_the_tlb_in_an_it_block_leaves_the_next_block_unconditional() {
    let source = ".thumb; cmp r0, 0; itete eq; ldreq r2, [r1]; movne r3, 1; streq r1, [r1]; movne r3, 2; b 1f
        1: adds r4, 1; adds r4, 1; adds r4, 1; adds r4, 1; svc 0";
    let mut guest = Guest::new(Arch::Arm, source).with(&[(1, DATA)]);
    assert_eq!(guest.run_to_syscall(), 12);
    assert_eq!((&guest.registers.gpr[3..5], guest.number(DATA, 4)), (&[0, 4][..], DATA));
}

#[test]
fn a_syscall_whose_condition_fails_is_skipped() {
    for source in ["cmp r0, 0; svcne 0; svceq 0", ".thumb; cmp r0, 0; ite ne; svcne 0; svceq 0"] {
        let mut guest = Guest::new(Arch::Arm, source);
        assert_eq!(guest.run_to_syscall(), source.matches(';').count() as u64 + u64::from(source.starts_with('c')));
        assert_eq!(guest.registers.flags & 0x0600_fc00, 0);
    }
}

#[test]
fn each_turn_of_rep_counts_once() {
    for (count, retired) in [(0, 1), (1, 1), (9, 9)] {
        let mut guest = Guest::new(Arch::X86_64, "nop; rep stosb; nop; syscall").with(&[(0, 7), (1, count), (7, DATA)]);
        assert_eq!(guest.run_to_syscall(), retired + 3);
        assert_eq!(guest.registers.gpr[7], DATA + count);
    }
}

#[test]
fn syscall_sets_rcx_and_r11() {
    let mut guest = Guest::new(Arch::X86_64, "stc; syscall");
    guest.run_to_syscall();
    assert_eq!((guest.registers.gpr[1], guest.registers.gpr[11]), (CODE + 3, 0x203));
}

#[test]
fn a_reservation_lives_in_the_registers() {
    for (arch, source, size) in [
        (Arch::Arm, "nop; ldrexh r3, [r1]; svc 0; nop; nop; strexh r5, r4, [r1]; svc 0", 2),
        (Arch::Arm, ".thumb; nop; ldrexd r3, r6, [r1]; svc 0; nop; nop; strexd r5, r4, r6, [r1]; svc 0", 8),
    ] {
        let mut guest = Guest::new(arch, source).with(&[(1, DATA), (4, 9)]);
        guest.memory.write(guest.space, DATA, &[5]).unwrap();
        guest.run_to_syscall();
        assert_eq!(guest.registers.reservation, Reservation { address: DATA, size, value: [5, 0] }, "{source}");

        let reserved = guest.registers.clone();
        guest.registers.reservation = Reservation::default();
        guest.run_to_syscall();
        assert_eq!((guest.registers.gpr[5], guest.number(DATA, 1)), (1, 5), "{source}");

        guest.registers = reserved;
        guest.run_to_syscall();
        assert_eq!((guest.registers.gpr[5], guest.number(DATA, 1)), (0, 9), "{source}");
        assert_eq!(guest.registers.reservation, Reservation::default());
    }
}

#[test]
fn thread_pointers_pass_both_ways() {
    for (arch, source) in [
        (Arch::Aarch64, "mrs x0, tpidr_el0; msr tpidr_el0, x1; nop; svc 0"),
        (Arch::Arm, "mrc p15, 0, r0, c13, c0, 3; mcr p15, 0, r1, c13, c0, 2; nop; svc 0"),
    ] {
        let mut guest = Guest::new(arch, source).with(&[(1, 77)]);
        guest.registers.thread_pointer[0] = 66;
        guest.run_to_syscall();
        let written = guest.registers.thread_pointer[usize::from(arch == Arch::Arm)];
        assert_eq!((guest.registers.gpr[0], written), (66, 77));
    }
}

#[test]
fn a_block_longer_than_unicorn_allows_is_counted() {
    for (arch, source) in [
        (Arch::Riscv64, "nop; .rept 1500; lui a0, 0x12345; .endr; ecall"),
        (Arch::Arm, ".thumb; nop; .rept 1500; movw r0, 0x1234; .endr; svc 0"),
        // So much host code that Unicorn starts over with fewer instructions.
        (Arch::Aarch64, "sub x1, sp, 64; .rept 1500; ld4 {v0.16b-v3.16b}, [x1]; .endr; svc 0"),
        (Arch::Arm, "nop; .rept 1500; ldmdb sp, {r0-r7}; .endr; svc 0"),
        (Arch::X86_64, "nop; .rept 1500; mov eax, 1; .endr; syscall"),
    ] {
        assert_eq!(Guest::new(arch, source).run(), (1502, Stop::Syscall), "{arch}");
    }
}

#[test]
fn loope_keeps_the_flags_of_its_block() {
    let mut guest = Guest::new(Arch::X86_64, "xor eax, eax; jmp 1f; 1: sub eax, 1; loope 1b; syscall").with(&[(1, 1)]);
    guest.run_to_syscall();
    assert_eq!(guest.registers.flags, 0x297);
}

#[test]
fn a_bit_test_changes_only_the_carry() {
    let mut guest = Guest::new(Arch::X86_64, "mov al, 0x7f; add al, 1; bt eax, 7; syscall");
    guest.run_to_syscall();
    assert_eq!(guest.registers.flags, 0xa93);
}
