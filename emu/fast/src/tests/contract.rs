//! Code that changes, and whatever else a cache could make visible. Lockstep compares each run with Unicorn's.

use std::{collections::BTreeSet, hint::black_box};

use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, Branch, BranchObserver, Engine, EngineError, Exception, Flow, Job, Memory, Probes, Progress, Prot, Registers,
    SpaceId, Stop,
    memory::{Mapping, Options, PAGE_SIZE},
};
use trapbox_unicorn::UnicornEngine;

use super::{CODE, CODE_SIZE, DATA, Machine};
use crate::{Lockstep, host::Features};

const A0: usize = 10;
const A1: usize = 11;
const A2: usize = 12;
const ECALL: u32 = 0x73;
/// `sw a2, 0(a1)`
const STORE: u32 = 0x00c5_a023;
const RETURN: u32 = 0x8067;
const SECOND_PAGE: u64 = CODE + PAGE_SIZE;

/// `addi a0, a0, amount`
fn add(amount: u32) -> u32 {
    amount << 20 | 0x5_0513
}

/// `jal ra, offset`, or with `link` false `j offset`.
fn jump(offset: i32, link: bool) -> u32 {
    let offset = offset as u32;
    offset & 0x800f_f000 | (offset & 0x7fe) << 20 | (offset & 0x800) << 9 | u32::from(link) << 7 | 0x6f
}

fn riscv64(options: Options) -> Machine {
    Machine::new(Arch::Riscv64, "rv64gc", Features::detect().unwrap(), options)
}

impl Machine {
    /// From `pc` to a syscall. Returns a0.
    fn result_from(&mut self, pc: u64) -> u64 {
        (self.registers.pc, self.registers.gpr[A0]) = (pc, 0);
        assert_eq!(self.run(1 << 20, Probes::default()).unwrap().stop, Stop::Syscall);
        self.registers.gpr[A0]
    }

    fn make_code_writable(&mut self) {
        self.memory.protect(self.space, CODE..CODE + CODE_SIZE, Prot::RWX);
    }

    /// A call to the second page, which adds `amount`.
    fn place_far_call(&mut self, amount: u32) {
        self.place(CODE, &[jump(PAGE_SIZE as i32, true), ECALL]);
        self.place(SECOND_PAGE, &[add(amount), RETURN]);
    }
}

#[test]
fn a_store_to_a_later_instruction_of_the_block_takes_effect() {
    let mut machine = riscv64(Options::default());
    machine.make_code_writable();
    machine.place(CODE, &[STORE, add(1), add(2), ECALL]);
    for amount in [30, 40] {
        (machine.registers.gpr[A1], machine.registers.gpr[A2]) = (CODE + 8, add(amount).into());
        assert_eq!(machine.result_from(CODE), u64::from(1 + amount));
    }
    assert!(machine.census.summary(8).starts_with("2 of 8 instructions"), "only the stores are interpreted");
}

#[test]
fn stale_code_is_declined_until_it_is_flushed() {
    let mut machine = riscv64(Options { track_icache: true, ..Options::default() });
    machine.make_code_writable();
    machine.place(CODE, &[add(1), add(2), ECALL]);
    assert_eq!(machine.result_from(CODE), 3);
    machine.memory.write(machine.space, CODE + 4, &add(5).to_le_bytes()).unwrap();
    machine.registers.pc = CODE;
    assert_eq!(machine.run(10, Probes::default()).unwrap(), Progress { retired: 1, stop: Stop::Declined });
    machine.memory.flush_range(machine.space, CODE..CODE + 8);
    assert_eq!(machine.result_from(CODE), 6);
}

#[test]
fn a_linked_call_follows_its_page_through_forks_and_new_mappings() {
    let mut machine = riscv64(Options::default());
    machine.place_far_call(1);
    let (parent, child) = (machine.space, machine.memory.fork_space(machine.space));
    machine.memory.poke(child, SECOND_PAGE, &add(2).to_le_bytes()).unwrap();
    for (space, expected) in [(parent, 1), (parent, 1), (child, 2), (parent, 1), (child, 2)] {
        machine.space = space;
        assert_eq!(machine.result_from(CODE), expected);
    }
    machine.memory.map(child, Mapping::zeros(SECOND_PAGE..SECOND_PAGE + PAGE_SIZE, Prot::RW));
    machine.registers.pc = CODE;
    let stop = machine.run(10, Probes::default()).unwrap().stop;
    assert!(matches!(stop, Stop::Memory(fault) if fault.address == SECOND_PAGE), "{stop:?}");
}

#[test]
fn an_instruction_in_two_pages_follows_both() {
    let mut machine = riscv64(Options::default());
    machine.place(SECOND_PAGE - 6, &[add(1), add(2), ECALL]);
    for amount in [2, 20, 200] {
        machine.memory.poke(machine.space, SECOND_PAGE, &add(amount).to_le_bytes()[2..]).unwrap();
        assert_eq!([(); 2].map(|()| machine.result_from(SECOND_PAGE - 6)), [u64::from(1 + amount); 2]);
    }
}

#[test]
fn a_new_breakpoint_stops_code_that_is_already_linked() {
    let mut machine = riscv64(Options::default());
    machine.place_far_call(1);
    machine.result_from(CODE);
    for (address, retired) in [(SECOND_PAGE, 1), (SECOND_PAGE + 4, 2), (CODE + 4, 3)] {
        machine.registers.pc = CODE;
        let breakpoints = BTreeSet::from([address]);
        let progress = machine.run(10, Probes { breakpoints: Some(&breakpoints), ..Probes::default() }).unwrap();
        assert_eq!(progress, Progress { retired, stop: Stop::Breakpoint });
    }
}

#[test]
fn a_load_sees_a_store_that_gave_its_page_a_new_frame() {
    let mut machine = riscv64(Options::default());
    // lw a0, 0(a3); the store, through another register; lw a0, 4(a3)
    machine.place(CODE, &[0x0006_a503, STORE, 0x0046_a503, ECALL]);
    machine.registers.gpr[A1..A1 + 3].copy_from_slice(&[DATA + 4, 77, DATA]);
    assert_eq!(machine.result_from(CODE), 77);
}

#[test]
fn every_budget_is_spent_exactly() {
    let mut machine = riscv64(Options::default());
    machine.place(CODE, &[add(1), add(1), add(1), add(1), jump(-16, false)]);
    machine.registers.pc = CODE;
    for budget in (1..20).chain([1_000_003]) {
        assert_eq!(machine.run(budget, Probes::default()).unwrap(), Progress { retired: budget, stop: Stop::Budget });
    }
}

#[test]
fn more_code_than_the_cache_holds_still_runs() {
    const COUNT: u64 = 30_000;
    let (mut machine, start) = (riscv64(Options::default()), 0x100_0000);
    machine.memory.map(machine.space, Mapping::zeros(start..start + 64 * PAGE_SIZE, Prot::RX));
    // amoadd.w a0, a2, (a1), for which the host code is long.
    machine.place(start, &[vec![0x00c5_a52f; COUNT as usize], vec![ECALL]].concat());
    machine.registers.gpr[A1..=A2].copy_from_slice(&[DATA, 1]);
    assert_eq!([(); 2].map(|()| machine.result_from(start)), [COUNT - 1, 2 * COUNT - 1]);
}

#[test]
fn no_host_memory_is_writable_and_executable() {
    let mut machine = riscv64(Options::default());
    machine.place_far_call(1);
    machine.result_from(CODE);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    // Unicorn's own buffers are private mappings.
    assert!(maps.contains(" r-xs ") && !maps.contains(" rwxs "), "{maps}");
}

type Fault = fn(&mut Registers, &mut Memory, SpaceId);

/// Goes wrong from the instruction at `CODE + 8` on.
struct Faulty(UnicornEngine, Fault);

impl Engine for Faulty {
    fn run(&mut self, Job { registers, memory, space, budget, mut probes }: Job<'_>) -> Result<Progress, EngineError> {
        let progress = self.0.run(Job { registers, memory, space, budget, probes: probes.reborrow() })?;
        if registers.pc > CODE + 8 {
            self.1(registers, memory, space);
        }
        Ok(progress)
    }
}

#[test]
fn lockstep_names_the_place_and_the_state() {
    let faults: [(Fault, &str); 8] = [
        (|registers, _, _| registers.gpr[A1] += 1, "a1: 0x1, but the reference has 0x0"),
        (|registers, _, _| registers.reservation.size = 8, "the reservation: "),
        // riscv64 has no register for any of these.
        (|registers, _, _| registers.vector[3] |= 1 << 64, "vector[3]: 10000000000000000, but the reference has 0"),
        (|registers, _, _| registers.flags = 1, "flags: 1, but"),
        (|registers, _, _| registers.fp_status = 1, "fp_status: 1, but"),
        (|registers, _, _| registers.thread_pointer[1] = 1, "thread_pointer: [0, 1], but"),
        (|registers, _, _| registers.x87.in_use = 1, "x87.in_use: 1, but"),
        (|_, memory, space| memory.poke(space, DATA, &[1]).unwrap(), "the byte at 0x200000: "),
    ];
    for (fault, difference) in faults {
        let (mut machine, cpu) = (riscv64(Options::default()), Cpu::default_for(Arch::Riscv64));
        let unicorn = || UnicornEngine::new(cpu.clone());
        machine.engines = Lockstep::new(cpu.clone(), Box::new(Faulty(unicorn(), fault)), Box::new(unicorn()));
        machine.place(CODE, &[add(1), add(1), add(1), add(1), ECALL]);
        machine.registers.pc = CODE;
        let message = machine.run(100, Probes::default()).unwrap_err().to_string();
        let expected = format!("the engines diverge in the block that holds 0x100008:\n  {difference}");
        assert!(message.starts_with(&expected), "{message}");
    }
}

/// Divides by zero at every branch.
struct Calculating;

impl BranchObserver for Calculating {
    fn branch(&mut self, _: Branch) -> Flow {
        black_box(1.0 / black_box(0.0_f64));
        Flow::Continue
    }
}

#[test]
fn the_guest_sees_its_own_float_exceptions_and_not_the_observers() {
    const INEXACT: u32 = 1;
    let mut machine = riscv64(Options::default());
    // fdiv.d f0, f1, f2, which is a third
    machine.place(CODE, &[jump(4, true), 0x1a20_f053, jump(4, true), jump(4, true), ECALL]);
    machine.registers.vector[1..3].copy_from_slice(&[1.0, 3.0].map(|value: f64| value.to_bits().into()));
    machine.registers.pc = CODE;
    machine.run(100, Probes { branches: Some(&mut Calculating), ..Probes::default() }).unwrap();
    assert_eq!(machine.registers.fp_control, INEXACT);
}

fn aarch64() -> Machine {
    Machine::new(Arch::Aarch64, "cortex-a72", Features::detect().unwrap(), Options::default())
}

#[test]
fn sp_is_checked_again_once_it_has_moved_by_less_than_16() {
    let mut machine = aarch64();
    // str x0, [sp, #-16]!; str x0, [sp, #-8]!; ldr x0, [sp]
    machine.place(CODE, &[0xf81f_0fe0, 0xf81f_8fe0, 0xf940_03e0]);
    (machine.registers.pc, machine.registers.gpr[31]) = (CODE, DATA + 64);
    let progress = machine.run(9, Probes { strict_alignment: true, ..Probes::default() }).unwrap();
    assert_eq!(progress, Progress { retired: 2, stop: Stop::Exception(Exception::Misaligned { address: DATA + 40 }) });
}

#[test]
fn a_wide_exclusive_store_owes_nothing_to_an_earlier_reservation() {
    let mut machine = aarch64();
    // ldxp x1, x2, [x0]; ldxr x1, [x0]; stxp w3, x4, x5, [x0]
    machine.place(CODE, &[0xc87f_0801, 0xc85f_7c01, 0xc823_1404]);
    machine.memory.poke(machine.space, DATA, &[7; 16]).unwrap();
    (machine.registers.pc, machine.registers.gpr[0]) = (CODE, DATA);
    assert_eq!(machine.run(9, Probes::default()).unwrap().retired, 3);
    assert_eq!(machine.registers.gpr[3], 1);
}
