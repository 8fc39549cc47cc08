//! Code that changes.

use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, Prot, Stop,
    memory::{Backing, Mapping, MappingFlags, Options},
};

use crate::guest::{CODE, DATA, Guest, SIZE, assemble};

/// Each sets register 3 to the number in place of `N`.
const SETTERS: [(Arch, &str); 4] = [
    (Arch::Riscv64, "nop; nop; li x3, N; ecall"),
    (Arch::Aarch64, "nop; nop; mov x3, N; svc 0"),
    (Arch::Arm, "nop; nop; mov r3, N; svc 0"),
    (Arch::X86_64, "nop; nop; mov ebx, N; syscall"),
];

fn result(guest: &mut Guest) -> u64 {
    let results = [100, 1].map(|budget| {
        (guest.registers.pc, guest.registers.gpr[3]) = (CODE, 0);
        while guest.run_for(budget).1 == Stop::Budget {}
        guest.registers.gpr[3]
    });
    assert_eq!(results[0], results[1]);
    results[0]
}

#[test]
fn rewritten_and_remapped_code_takes_effect() {
    for (arch, source) in SETTERS {
        let mut guest = Guest::new(arch, &source.replace('N', "1"));
        assert_eq!(result(&mut guest), 1);
        let checkpoint = guest.memory.clone();

        guest.protect_code(Prot::RW);
        guest.memory.write(guest.space, CODE, &assemble(arch, &source.replace('N', "2"))).unwrap();
        guest.protect_code(Prot::RX);
        assert_eq!(result(&mut guest), 2);

        // The new page gets the frame that the old one has freed.
        guest.memory.map(guest.space, Mapping::zeros(CODE..CODE + SIZE, Prot::RX));
        guest.memory.poke(guest.space, CODE, &assemble(arch, &source.replace('N', "3"))).unwrap();
        assert_eq!(result(&mut guest), 3);

        guest.memory = checkpoint;
        assert_eq!(result(&mut guest), 1);
    }
}

#[test]
fn each_process_runs_its_own_code() {
    let (arch, source) = SETTERS[1];
    let mut guest = Guest::new(arch, &source.replace('N', "1"));
    let (parent, child) = (guest.space, guest.memory.fork_space(guest.space));
    guest.memory.poke(child, CODE, &assemble(arch, &source.replace('N', "2"))).unwrap();
    for (space, expected) in [(parent, 1), (child, 2), (parent, 1)] {
        guest.space = space;
        assert_eq!(result(&mut guest), expected);
    }
}

/// Each stores register 6 over the instruction at offset 12, through register 1, on both turns of a loop.
const PATCHERS: [(Arch, &str, &str); 4] = [
    (
        Arch::Riscv64,
        ".option norvc; 1: nop; sw x6, 12(x1); nop; nop; mv x6, x7; beqz x3, 1b; ecall",
        ".option norvc; li x3, 9",
    ),
    (Arch::Aarch64, "1: nop; str w6, [x1, 12]; nop; nop; mov x6, x7; cbz x3, 1b; svc 0", "mov x3, 9"),
    (Arch::Arm, "1: nop; str r6, [r1, 12]; cmp r3, 9; nop; mov r6, r7; bne 1b; svc 0", "mov r3, 9"),
    (
        Arch::X86_64,
        "1: mov [rcx+12], esi; .org 12, 0x90; .nops 4; mov esi, edi; test ebx, ebx; jz 1b; syscall",
        "add rbx, 9",
    ),
];

fn patcher(arch: Arch, source: &str, patch: &str, target: u64) -> Guest {
    let guest = Guest::new(arch, source);
    let (old, new) = (guest.number(CODE + 12, 4), u32::from_le_bytes(assemble(arch, patch)[..4].try_into().unwrap()));
    guest.with(&[(1, target), (6, old), (7, new.into())])
}

#[test]
fn a_store_to_the_running_block_takes_effect() {
    for (arch, source, patch) in PATCHERS {
        let mut guest = patcher(arch, source, patch, CODE);
        guest.protect_code(Prot::RWX);
        guest.run_to_syscall();
        assert_eq!(guest.registers.gpr[3], 9, "{arch}");
    }
}

#[test]
fn a_store_through_a_second_mapping_takes_effect() {
    for (arch, source, patch) in PATCHERS {
        let mut guest = patcher(arch, source, patch, DATA);
        let id = guest.memory.create_object(SIZE, None);
        guest.memory.write_object(id, 0, &assemble(arch, source)).unwrap();
        for (start, prot) in [(CODE, Prot::RX), (DATA, Prot::RW)] {
            let (backing, flags) = (Backing::Object { id, offset: 0 }, MappingFlags::SHARED);
            guest.memory.map(guest.space, Mapping { backing, flags, ..Mapping::zeros(start..start + SIZE, prot) });
        }
        guest.run_to_syscall();
        assert_eq!(guest.registers.gpr[3], 9, "{arch}");
    }
}

#[test]
fn a_counter_beside_code_counts() {
    let mut guest = Guest::new(Arch::X86_64, "1: inc dword ptr [rcx]; dec ebx; jnz 1b; syscall");
    guest.protect_code(Prot::RWX);
    let mut guest = guest.with(&[(1, CODE + 64), (3, 5000)]);
    assert_eq!(guest.run_for(20_000), (15_001, Stop::Syscall));
    assert_eq!(guest.number(CODE + 64, 4), 5000);
}

#[test]
fn stale_bytes_are_declined_until_they_are_flushed() {
    let (arch, source) = SETTERS[1];
    let options = Options { track_icache: true, ..Options::default() };
    let mut guest = Guest::on(Cpu::default_for(arch), options, &source.replace('N', "1"));
    guest.protect_code(Prot::RWX);
    assert_eq!(result(&mut guest), 1);
    guest.memory.write(guest.space, CODE, &assemble(arch, &source.replace('N', "2"))).unwrap();
    guest.registers.pc = CODE;
    assert_eq!(guest.run(), (2, Stop::Declined));
    assert_eq!(guest.run(), (0, Stop::Declined));
    guest.memory.flush_range(guest.space, CODE..CODE + 64);
    assert_eq!(guest.run(), (2, Stop::Syscall));
    assert_eq!(result(&mut guest), 2);
}
