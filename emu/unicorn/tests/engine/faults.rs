//! Exact pc, registers and address wherever an instruction doesn't retire.

use trapbox_isa::Cpu;
use trapbox_machine::{Access, Arch, Exception, FaultKind, MemoryFault, Prot, Stop, memory::Options};

use crate::guest::{CODE, DATA, Guest, HOLE, SIZE};

fn fault(address: u64, access: Access, kind: FaultKind) -> Stop {
    Stop::Memory(MemoryFault { address, access, kind })
}

#[test]
fn a_bad_access_names_its_first_bad_byte() {
    for (arch, count, load, store) in [
        (Arch::Riscv64, "addi x3, x3, 1", "lw x3, (x1)", "sw x1, (x1)"),
        (Arch::Aarch64, "add x3, x3, 1", "ldr w3, [x1], 4", "str w1, [x1]"),
        (Arch::Arm, "add r3, 1", "ldr r3, [r1], 4", "str r3, [r1], 4"),
        (Arch::X86_64, "inc ebx", "mov ebx, [rcx]", "mov [rcx], ecx"),
    ] {
        for (instruction, access) in [(load, Access::Read), (store, Access::Write)] {
            let mut guest = Guest::new(arch, &format!("{count}; {count}; {instruction}; {count}"));
            let start = guest.registers.clone();
            for (address, first_bad) in [(HOLE + 0x123, HOLE + 0x123), (HOLE - 2, HOLE)] {
                guest.registers = start.clone();
                guest.registers.gpr[1] = address;
                assert_eq!(guest.run(), (2, fault(first_bad, access, FaultKind::Unmapped)), "{instruction}");
                assert_eq!((guest.registers.gpr[1], guest.registers.gpr[3]), (address, 2), "{instruction}");
                assert_eq!(guest.number(HOLE - 2, 2), 0);
            }
        }
    }
}

#[test]
fn a_store_in_an_it_block_faults_with_its_it_state() {
    let source = ".thumb; cmp r0, 0; ittt eq; addeq r3, 1; streq r3, [r1], 4; addeq r3, 1; svc 0";
    let mut guest = Guest::new(Arch::Arm, source).with(&[(1, CODE)]);
    assert_eq!(guest.run(), (3, fault(CODE, Access::Write, FaultKind::Protection)));
    guest.registers.gpr[1] = DATA;
    assert_eq!(guest.run_to_syscall(), 3);
    assert_eq!((guest.registers.gpr[1], guest.registers.gpr[3], guest.number(DATA, 4)), (DATA + 4, 2, 1));
}

#[test]
fn a_protection_holds_for_a_page_that_was_in_the_tlb() {
    let mut guest = Guest::new(Arch::Aarch64, "1: ldr x0, [x1]; str x0, [x1]; nop; svc 0; b 1b").with(&[(1, DATA)]);
    assert_eq!(guest.run_for(100).1, Stop::Syscall);
    guest.memory.protect(guest.space, DATA..HOLE, Prot::READ);
    assert_eq!(guest.run_for(100), (2, fault(DATA, Access::Write, FaultKind::Protection)));
    guest.registers.pc = CODE;
    guest.memory.protect(guest.space, DATA..HOLE, Prot::empty());
    assert_eq!(guest.run_for(100), (0, fault(DATA, Access::Read, FaultKind::Protection)));
    guest.protect_code(Prot::READ);
    assert_eq!(guest.run_for(100), (0, fault(CODE, Access::Fetch, FaultKind::Protection)));
}

#[test]
fn code_runs_up_to_the_end_of_its_mapping() {
    for (arch, start, last, retired) in [
        (Arch::X86_64, "jmp 1f; .org 0x1ffb", ".byte 0xb8, 0", 4),
        (Arch::Riscv64, "j 1f; .org 0x1ff8", ".half 0x13", 4),
        (Arch::Arm, ".thumb; b 1f; .org 0x1ff8", ".hword 0xf240", 4),
    ] {
        let mut guest = Guest::new(arch, &format!("{start}; 1: nop; nop; nop; {last}"));
        assert_eq!(guest.run(), (retired, fault(CODE + SIZE, Access::Fetch, FaultKind::Unmapped)), "{arch}");
        assert_eq!(guest.registers.pc, CODE + SIZE - 2);
    }
}

#[test]
fn a_call_to_null_faults() {
    let mut guest = Guest::new(Arch::Aarch64, "nop; nop; blr x0");
    assert_eq!(guest.run(), (3, fault(0, Access::Fetch, FaultKind::Unmapped)));
}

#[test]
fn an_instruction_is_declined_exactly_where_it_stands() {
    for (arch, declined) in [
        (Arch::Riscv64, ".half 0"),
        (Arch::Riscv64, ".half 0x9c61"),
        (Arch::Riscv64, "rdcycle a0"),
        (Arch::Aarch64, "ldadd x0, x0, [x0]"),
        (Arch::Arm, "udf 0"),
        (Arch::X86_64, "vpaddd xmm0, xmm1, xmm2"),
        // A far call to a register, on which Unicorn's translator aborts.
        (Arch::X86_64, ".byte 0xff, 0xd8"),
    ] {
        let mut guest = Guest::new(arch, &format!("nop; nop; nop; {declined}; nop"));
        assert_eq!(guest.run(), (3, Stop::Declined), "{declined}");
        let (pc, bytes) = (guest.registers.pc, guest.number(guest.registers.pc, 8));
        assert_eq!(guest.run(), (0, Stop::Declined), "{declined}");
        assert_eq!((guest.registers.pc, guest.number(pc, 8)), (pc, bytes));
    }
}

#[test]
fn every_divide_error_is_one() {
    let mut guest = Guest::new(Arch::X86_64, "nop; nop; div ebx; nop").with(&[(0, 5)]);
    assert_eq!(guest.run(), (2, Stop::Exception(Exception::Divide)));
    for _ in 0..3 {
        assert_eq!(guest.run(), (0, Stop::Exception(Exception::Divide)));
    }
    assert_eq!((guest.registers.pc, guest.registers.gpr[0]), (CODE + 2, 5));
}

#[test]
fn x86_flags_survive_a_fault_in_an_instruction_that_reads_them() {
    for instruction in ["seto [rcx]", "setp [rcx]", "setle [rcx]", "rcl dword ptr [rcx], 3", "adc [rcx], eax"] {
        for between in ["", "jmp 1f; 1:"] {
            let source = format!("mov eax, 0x7fffffff; add eax, 1; {between} {instruction}; nop");
            let mut guest = Guest::new(Arch::X86_64, &source).with(&[(1, CODE)]);
            assert_eq!(guest.run().1, fault(CODE, Access::Write, FaultKind::Protection));
            assert_eq!(guest.registers.flags, 0xa96, "{source}");
        }
    }
}

#[test]
fn a_misaligned_atomic_names_its_address() {
    for (arch, atomic) in [
        (Arch::Riscv64, "amoadd.w x3, x3, (x1)"),
        (Arch::Riscv64, "lr.d x3, (x1)"),
        (Arch::Aarch64, "ldxr w3, [x1]"),
        (Arch::Arm, "ldrex r3, [r1]"),
        (Arch::X86_64, "lock cmpxchg16b [rcx]"),
    ] {
        let mut guest = Guest::new(arch, &format!("nop; nop; {atomic}; nop")).with(&[(1, DATA + 2)]);
        assert_eq!(guest.run(), (2, Stop::Exception(Exception::Misaligned { address: DATA + 2 })), "{atomic}");
    }
}

#[test]
fn a_misaligned_pc_faults() {
    let mut guest = Guest::new(Arch::Aarch64, "nop; nop; br x1").with(&[(1, CODE + 2)]);
    assert_eq!(guest.run(), (3, Stop::Exception(Exception::Misaligned { address: CODE + 2 })));
}

#[test]
fn aarch64_ignores_the_top_byte_of_data_addresses() {
    let source = "ldr x3, [x2]; str x1, [x1]; ldr x3, [x2]; ldr x4, [x2, 0x2000]";
    let (first, second) = (DATA | 0x12 << 56, DATA | 0xf4 << 56);
    let mut guest = Guest::new(Arch::Aarch64, source).with(&[(1, first), (2, second)]);
    assert_eq!(guest.run(), (3, fault(HOLE, Access::Read, FaultKind::Unmapped)));
    assert_eq!(guest.registers.gpr[3], first);
}

#[test]
fn a_guarded_page_wants_landing_pads() {
    let missed = Stop::Exception(Exception::BranchTarget);
    for (branch, pad, guarded, stop) in [
        ("blr x1", "bti c", true, Stop::Syscall),
        ("br x1", "bti j", true, Stop::Syscall),
        ("br x16", "bti c", true, Stop::Syscall),
        ("ret x1", "nop", true, Stop::Syscall),
        ("br x1", "nop", false, Stop::Syscall),
        ("br x1", "bti c", true, missed.clone()),
        ("blr x1", "nop", true, missed.clone()),
    ] {
        let (cpu, source) =
            (Cpu::parse(Arch::Aarch64, "max").unwrap(), format!("nop; nop; {branch}; {pad}; nop; svc 0"));
        let mut guest = Guest::on(cpu, Options::default(), &source).with(&[(1, CODE + 12), (16, CODE + 12)]);
        guest.protect_code(if guarded { Prot::RX | Prot::BTI } else { Prot::RX });
        assert_eq!(guest.run().1, stop, "{source}");
        assert_eq!(guest.registers.flags != 0, stop == missed);
    }
}

#[test]
fn a_string_length_that_would_crash_unicorn_is_kept_from_it() {
    let mut guest =
        Guest::new(Arch::X86_64, "pcmpestri xmm0, xmm1, 0; mov edx, 1 << 31; pcmpestrm xmm0, xmm1, 0x56; syscall");
    assert_eq!(guest.run(), (4, Stop::Syscall));
}

#[test]
fn divisions_by_unmapped_memory_leave_no_exception_behind() {
    let mut guest = Guest::new(Arch::X86_64, "div dword ptr [rcx]; div ebx").with(&[(1, HOLE)]);
    assert!(matches!(guest.run(), (0, Stop::Memory(_))));
    guest.registers.pc += 2;
    assert_eq!(guest.run(), (0, Stop::Exception(Exception::Divide)));
}

#[test]
fn cmpxchg8b_changes_no_flag_but_zero() {
    for address in [DATA, HOLE] {
        let mut guest = Guest::new(Arch::X86_64, "cmp eax, 1; cmpxchg8b [rcx]; syscall").with(&[(1, address)]);
        guest.run();
        assert_eq!(guest.registers.flags, if address == DATA { 0x2d7 } else { 0x297 });
    }
}

#[test]
fn a_fault_after_fcomi_has_its_flags() {
    let source = "fldz; cmp eax, 1; fcomi st, st; sete [rcx]";
    let mut guest = Guest::new(Arch::X86_64, source).with(&[(1, HOLE)]);
    assert!(matches!(guest.run(), (3, Stop::Memory(_))));
    assert_eq!(guest.registers.flags, 0x242);
}

#[test]
fn alignment_is_checked_in_arm_code_after_an_it_block() {
    let source = ".thumb; adr r1, 1f; it ne; bxne r1; .arm; .align 2; 1: nop; stm r0, {r1, r2}; nop; svc 0";
    let mut guest = Guest::new(Arch::Arm, source).with(&[(0, DATA + 1)]);
    guest.strict_alignment = true;
    assert_eq!(guest.run(), (4, Stop::Exception(Exception::Misaligned { address: DATA + 1 })));
}

#[test]
fn a_block_that_zeroes_itself_after_a_checkpoint_ends_there() {
    let mut guest = Guest::new(Arch::Aarch64, "nop; dc zva, x0; nop; nop; svc 0").with(&[(0, CODE)]);
    guest.protect_code(Prot::RWX);
    assert_eq!(guest.run(), (2, Stop::Declined));
}

#[test]
fn an_acquiring_exclusive_load_in_thumb_leaves_a_reservation() {
    let cpu = Cpu::parse(Arch::Arm, "max").unwrap();
    // ldaex r1, [r0]
    let mut guest = Guest::on(cpu, Options::default(), ".thumb; nop; .inst.w 0xe8d01fef; svc 0").with(&[(0, DATA)]);
    guest.run_to_syscall();
    assert_eq!((guest.registers.reservation.address, guest.registers.reservation.size), (DATA, 4));
}
