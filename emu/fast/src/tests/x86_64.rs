//! x86_64: random instructions, and what only its variable lengths and its faults bring.

use std::collections::BTreeMap;

use fastrand::Rng;
use trapbox_machine::{
    Access, Arch, Exception, FaultKind, MemoryFault, Mode, Probes, Progress, Prot, Registers, Stop,
    memory::{Options, PAGE_SIZE},
};
use trapbox_semantics::Fetched;

use super::{CODE, CODE_SIZE, DATA, Machine, random::scaled, values};
use crate::{
    FrontEnd,
    host::Features,
    ir::{Op, Size},
};

const RAX: usize = 0;
const RCX: usize = 1;
const RSP: usize = 4;
const RSI: usize = 6;
const RDI: usize = 7;
const SYSCALL: [u8; 2] = [0x0f, 0x05];

fn machine(cpu: &str, features: Features) -> Machine {
    let mut machine = Machine::new(Arch::X86_64, cpu, features, Options::default());
    machine.registers.pc = CODE;
    machine
}

fn with_code(address: u64, code: &[u8]) -> Machine {
    let mut machine = machine("x86-64-v2", Features::detect().unwrap());
    machine.memory.poke(machine.space, address, code).unwrap();
    machine.registers.pc = address;
    machine
}

/// One that the front end translates. Jumps are short, and displacements small.
fn instruction(rng: &mut Rng, machine: &Machine, may_branch: bool) -> Vec<u8> {
    let escapes: [&[u8]; 8] = [&[], &[], &[], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
    let prefixes: [&[u8]; 10] = [&[], &[], &[], &[], &[0x66], &[0x66], &[0xf2], &[0xf3], &[0x64], &[0xf0]];
    let (front_end, cpu) = (FrontEnd::of(Arch::X86_64), &machine.cpu);
    loop {
        let mut bytes = prefixes[rng.usize(..prefixes.len())].to_vec();
        bytes.extend(rng.bool().then(|| rng.u8(0x40..0x50)));
        bytes.extend(escapes[rng.usize(..escapes.len())]);
        bytes.extend([rng.u8(..), rng.u8(..) | if rng.bool() { 0xc0 } else { 0 }, rng.u8(..)]);
        bytes.extend((0..12).map(|_| if rng.u8(..4) == 0 { rng.u8(..) } else { 0 }));
        let (at, mut builder) = (CODE.into(), front_end.builder());
        let fetched =
            Fetched { cpu, at, bytes: &bytes, starts_block: true, is_guarded: false, strict_alignment: false };
        let length = front_end.translate(&mut builder, &fetched).unwrap();
        let is_unwanted = |op: &Op| matches!(op, Op::Trap(None, _) | Op::Ask { .. }) || op.is_branch() && !may_branch;
        if !builder.ops.iter().any(is_unwanted) {
            return bytes[..length.into()].to_vec();
        }
    }
}

fn registers(rng: &mut Rng, pc: u64) -> Registers {
    let pointers = rng.u8(..=8);
    let like = values::registers(rng, Arch::Aarch64, pointers);
    let mut registers = Registers { pc, ..Registers::new(Arch::X86_64) };
    registers.gpr[..16].copy_from_slice(&like.gpr[..16]);
    registers.gpr[RSP] = values::pointer(rng);
    registers.vector[..16].copy_from_slice(&like.vector[..16]);
    registers.flags |= rng.u64(..) & 0xcd5;
    registers.thread_pointer[0] = rng.u64(..100);
    registers.fp_control ^= rng.u32(..) & [0, 0, 0xe040, 0xffff][rng.usize(..4)];
    registers
}

/// Runs of `length` instructions that cross a page boundary, with any budget.
fn compare(cpu: &str, features: Features, length: usize, count: u32) {
    let mut machine = machine(cpu, features);
    let mut rng = Rng::with_seed(16);
    let data: Vec<_> = (0..4 * 512).flat_map(|_| values::integer(&mut rng, Size::B64).to_le_bytes()).collect();
    machine.memory.poke(machine.space, DATA, &data).unwrap();
    let mut failures = BTreeMap::new();
    for _ in 0..scaled(count) {
        let may_branch = length < 100 && rng.bool();
        let code: Vec<_> = (0..length).map(|_| instruction(&mut rng, &machine, may_branch)).collect();
        let start = CODE + PAGE_SIZE - rng.u64(..100);
        machine.memory.poke(machine.space, start, &[&code.concat()[..], &[0x90, 0xcc]].concat()).unwrap();
        for _ in 0..8 {
            let skipped = code[..rng.usize(..length)].concat().len() as u64;
            machine.registers = registers(&mut rng, start + skipped);
            let before = machine.registers.clone();
            let budget = if rng.u8(..4) == 0 { rng.u64(1..40) } else { 300 };
            if let Err(error) = machine.run(budget, Probes { strict_alignment: rng.bool(), ..Probes::default() }) {
                let error = error.to_string();
                let address = error.split("0x").nth(1).and_then(|rest| rest.split(':').next()).unwrap();
                let mut bytes = [0; 15];
                machine.memory.peek(machine.space, u64::from_str_radix(address, 16).unwrap(), &mut bytes);
                let text = trapbox_isa::disassemble(Arch::X86_64, Mode::Standard, &bytes, 0).text;
                let key = text.split(' ').next().unwrap().to_owned();
                failures.entry(key).or_insert(format!("{text} {bytes:02x?}\n{error}\nbefore: {before:x?}"));
            }
        }
    }
    let failures: Vec<_> = failures.into_values().collect();
    assert!(failures.is_empty(), "{} kinds of failure:\n\n{}", failures.len(), failures.join("\n\n"));
}

#[test]
fn single_instructions() {
    compare("max", Features::detect().unwrap(), 1, 4000);
}

#[test]
fn sequences() {
    compare("max", Features::detect().unwrap(), 32, 200);
    compare("x86-64-v2", Features::default(), 32, 100);
    compare("max", Features::detect().unwrap(), 200, 30);
}

#[test]
fn a_store_into_the_next_instruction_takes_effect() {
    // mov [rip + 1], cl; mov eax, 0
    let mut machine = with_code(CODE, &[&[0x88, 0x0d, 1, 0, 0, 0, 0xb8, 0, 0, 0, 0][..], &SYSCALL].concat());
    machine.memory.protect(machine.space, CODE..CODE + CODE_SIZE, Prot::RWX);
    for value in [7, 9] {
        machine.registers.pc = CODE;
        machine.registers.gpr[RCX] = value;
        assert_eq!(machine.run(10, Probes::default()).unwrap().stop, Stop::Syscall);
        assert_eq!(machine.registers.gpr[RAX], value);
    }
}

#[test]
fn each_turn_of_rep_is_an_instruction_and_none_is_interpreted() {
    for (count, budget, retired) in [(0, 99, 2), (1, 99, 2), (50, 99, 51), (50, 20, 20)] {
        // rep movsb
        let mut machine = with_code(CODE, &[&[0xf3, 0xa4][..], &SYSCALL].concat());
        machine.registers.gpr[RCX] = count;
        machine.registers.gpr[RSI..=RDI].copy_from_slice(&[DATA, DATA + 100]);
        assert_eq!(machine.run(budget, Probes::default()).unwrap().retired, retired);
        assert_eq!(machine.registers.gpr[RDI], DATA + 100 + count.min(budget));
        assert!(machine.census.summary(1).starts_with("0 of "));
    }
}

#[test]
fn a_branch_to_an_address_that_is_not_canonical_faults_before_it_is_taken() {
    const WILD: u64 = 0x4141_4141_4141_4141;
    let fault = MemoryFault { address: WILD, access: Access::Fetch, kind: FaultKind::Unmapped };
    // ret, ret 16, jmp rax and call rax
    for branch in [&[0xc3][..], &[0xc2, 16, 0], &[0xff, 0xe0], &[0xff, 0xd0]] {
        // push rax
        let mut machine = with_code(CODE, &[&[0x50], branch].concat());
        machine.registers.gpr[RAX] = WILD;
        machine.registers.gpr[RSP] = DATA + 64;
        assert_eq!(machine.run(9, Probes::default()).unwrap(), Progress { retired: 1, stop: Stop::Memory(fault) });
        assert_eq!((machine.registers.pc, machine.registers.gpr[RSP]), (CODE + 1, DATA + 56));
    }
}

#[test]
fn an_exception_that_the_block_unmasks_traps() {
    // addsd xmm0, xmm0; ldmxcsr [rcx]; divsd xmm0, xmm1
    let mut machine = with_code(CODE, &[0xf2, 0x0f, 0x58, 0xc0, 0x0f, 0xae, 0x11, 0xf2, 0x0f, 0x5e, 0xc1]);
    machine.memory.poke(machine.space, DATA, &0x1d80_u32.to_le_bytes()).unwrap();
    machine.registers.gpr[RCX] = DATA;
    machine.registers.vector[0] = 1_f64.to_bits().into();
    let stop = Stop::Exception(Exception::FloatingPoint);
    assert_eq!(machine.run(9, Probes::default()).unwrap(), Progress { retired: 2, stop });
    assert_eq!((machine.registers.vector[0], machine.registers.fp_control), (2_f64.to_bits().into(), 0x1d84));
}

/// Runs one instruction with `rax` pointing at `memory`, and returns the registers and the memory afterwards. The
/// expected values below are those of a real CPU.
fn outcome(code: &[u8], memory: u128, prepare: impl FnOnce(&mut Registers)) -> (Registers, u64) {
    let mut machine = with_code(CODE, &[code, &SYSCALL].concat());
    machine.memory.poke(machine.space, DATA, &memory.to_le_bytes()).unwrap();
    machine.registers.gpr[RAX] = DATA;
    prepare(&mut machine.registers);
    assert_eq!(machine.run(1, Probes::default()).unwrap().retired, 1);
    (machine.registers, machine.memory.peek_number(machine.space, DATA, 8).unwrap())
}

fn with_st0(value: u128) -> impl FnOnce(&mut Registers) {
    move |registers| {
        registers.x87.in_use = 1;
        registers.x87.stack[0] = value;
    }
}

#[test]
fn an_x87_stack_fault_gives_the_indefinite_nan() {
    const INDEFINITE: u128 = 0xffff_c000 << 48;
    // fld1
    let x87 = outcome(&[0xd9, 0xe8], 0, |registers| registers.x87.in_use = 0xff).0.x87;
    assert_eq!((x87.stack[0], x87.status), (INDEFINITE, 0x3a41));
    // faddp
    let x87 = outcome(&[0xde, 0xc1], 0, with_st0(0x3fff_8000 << 48)).0.x87;
    assert_eq!((x87.stack[0], x87.status, x87.in_use), (INDEFINITE, 0x841, 2));
}

#[test]
fn an_x87_store_makes_a_nan_quiet() {
    // fst dword ptr [rax]
    let (after, stored) = outcome(&[0xd9, 0x10], 0, with_st0(0x7fff_a000 << 48));
    assert_eq!((stored, after.x87.status), (0x7fe0_0000, 1));
}

#[test]
fn a_locked_negation_has_the_flags_of_its_result() {
    // lock neg byte ptr [rax]
    let (after, stored) = outcome(&[0xf0, 0xf6, 0x18], 1, |_| {});
    assert_eq!((stored, after.flags), (0xff, 0x297));
}

#[test]
fn an_approximate_reciprocal_takes_a_denormal_for_zero() {
    // rcpss xmm0, [rax]
    assert_eq!(outcome(&[0xf3, 0x0f, 0x53, 0x00], 0x807f_ffff, |_| {}).0.vector[0], 0xff80_0000);
}

#[test]
fn a_substring_is_found_wherever_it_fits() {
    // pcmpistri xmm0, [rax], 0xc
    const SEARCH: [u8; 6] = [0x66, 0x0f, 0x3a, 0x63, 0x00, 0x0c];
    let vector = |text: &str| text.bytes().rev().fold(0, |vector, byte| vector << 8 | u128::from(byte));
    for (pattern, text, index) in [("cd", "abcde", 2), ("", "", 0), ("ef", "abcde", 16), ("pq", "abcdefghijklmnop", 15)]
    {
        let (after, _) = outcome(&SEARCH, vector(text), |registers| registers.vector[0] = vector(pattern));
        assert_eq!(after.gpr[RCX], index, "{pattern} in {text}");
    }
}
