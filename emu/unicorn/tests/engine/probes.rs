//! Breakpoints, watches, the branch observer and strict alignment.

use trapbox_machine::{Access, Arch, BranchKind, DataAccess, Exception, Stop, Watch};

use crate::guest::{Branches, CODE, DATA, Guest, HOLE};

#[test]
fn a_breakpoint_stops_inside_a_block_that_ran_before() {
    let mut guest = Guest::new(Arch::Aarch64, "1: nop; nop; add x3, x3, 1; nop; b 1b");
    assert_eq!(guest.run_for(10), (10, Stop::Budget));
    guest.breakpoints.insert(CODE + 8);
    assert_eq!(guest.run(), (2, Stop::Breakpoint));
    assert_eq!(guest.run(), (0, Stop::Breakpoint));
    guest.step_over_breakpoint = true;
    assert_eq!(guest.run(), (5, Stop::Breakpoint));
    assert_eq!((guest.registers.pc, guest.registers.gpr[3]), (CODE + 8, 3));
}

#[test]
fn a_breakpoint_wins_over_a_bad_fetch() {
    let mut guest = Guest::new(Arch::X86_64, "nop; nop; jmp rcx").with(&[(1, HOLE)]);
    guest.breakpoints.insert(HOLE);
    assert_eq!(guest.run(), (3, Stop::Breakpoint));
}

#[test]
fn a_watch_sees_the_whole_access_of_one_instruction() {
    // Each access starts on the page before the watched byte, after a store that misses it.
    let watched = DATA + 0x1000;
    for (arch, source, access, size) in [
        (Arch::Riscv64, "sb x1, 9(x1); ld x3, (x1); nop", Access::Read, 8),
        (Arch::Aarch64, "strb w1, [x1, 40]; stp q0, q1, [x1]; nop", Access::Write, 32),
        (Arch::Arm, "strb r1, [r1, 40]; ldm r1, {r2-r6}; nop", Access::Read, 20),
        (Arch::X86_64, "mov [rcx+40], cl; nop; movups [rcx], xmm0; nop", Access::Write, 16),
    ] {
        let mut guest = Guest::new(arch, source).with(&[(1, watched - 4)]);
        guest.watches.push(Watch { addresses: watched..watched + 1, reads: true, writes: true });
        let accesses = vec![DataAccess { access, address: watched - 4, size }];
        assert_eq!(guest.run().1, Stop::Watched { pc: CODE + 4, accesses }, "{arch}");
    }
}

#[test]
fn a_watch_for_writes_lets_loads_pass() {
    let mut guest = Guest::new(Arch::X86_64, "mov eax, [rcx]; nop; add [rcx], ecx; nop").with(&[(1, DATA)]);
    guest.watches.push(Watch { addresses: DATA..DATA + 4, reads: false, writes: true });
    let accesses = vec![DataAccess { access: Access::Write, address: DATA, size: 4 }];
    assert_eq!(guest.run(), (3, Stop::Watched { pc: CODE + 3, accesses }));
    assert_eq!(guest.number(DATA, 4), DATA);
}

#[test]
fn the_observer_hears_of_branches_that_are_taken() {
    use BranchKind::{Call, Jump, Return};
    let source =
        "cmp r0, 0; blne 1f; bleq 1f; 1: b 2f; 2: bl 3f; svc 0; 3: push {lr}; popne {pc}; b 4f; nop; 4: pop {pc}";
    let mut guest = Guest::new(Arch::Arm, source);
    guest.branches = Some(Branches::default());
    guest.run_to_syscall();
    let seen = guest.branches.unwrap().seen;
    let seen: Vec<_> = seen.iter().map(|seen| (seen.kind, seen.from - CODE, seen.to - CODE, HOLE - seen.sp)).collect();
    assert_eq!(seen, [(Call, 8, 12, 0), (Call, 16, 24, 0), (Jump, 32, 40, 4), (Return, 40, 20, 0)]);
}

#[test]
fn the_observer_stops_at_the_target_even_if_nothing_is_there() {
    let mut guest = Guest::new(Arch::X86_64, "nop; nop; call 1f; nop; 1: nop; nop; jmp rcx").with(&[(1, HOLE)]);
    guest.branches = Some(Branches { stops: true, ..Branches::default() });
    assert_eq!((guest.run(), guest.registers.pc), ((3, Stop::Observer), CODE + 8));
    assert_eq!((guest.run(), guest.registers.pc), ((3, Stop::Observer), HOLE));
}

#[test]
fn strict_alignment_faults_only_when_asked() {
    for (arch, source, retired) in [
        (Arch::Aarch64, "ldr x0, [sp, -16]; mov sp, x1; ldr x0, [sp]; svc 0", 2),
        (Arch::Arm, "push {r0, r1}; nop; ldrd r2, r3, [r1]; svc 0", 2),
        (Arch::Arm, ".thumb; cmp r0, 0; ite ne; ldmne r1, {r2, r3}; vldreq d0, [r1]; svc 0", 3),
        (Arch::X86_64, "movaps xmm0, [rsp-16]; nop; movaps xmm0, [rcx]; syscall", 2),
    ] {
        let mut guest = Guest::new(arch, source).with(&[(1, DATA + 2)]);
        let start = guest.registers.clone();
        guest.run_to_syscall();
        (guest.registers, guest.strict_alignment) = (start, true);
        assert_eq!(guest.run(), (retired, Stop::Exception(Exception::Misaligned { address: DATA + 2 })), "{source}");
    }
}
