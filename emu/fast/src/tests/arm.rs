//! 32-bit Arm: random instructions in A32 and in Thumb, and what only this guest asks of an engine.

use std::collections::BTreeMap;

use fastrand::Rng;
use trapbox_isa::condition;
use trapbox_machine::{
    Arch, Engine, Exception, Job, Mode, Probes, Progress, Registers, Stop,
    memory::{Options, PAGE_SIZE},
};
use trapbox_semantics::Interpreter;
use trapbox_unicorn::UnicornEngine;

use super::{
    CODE, DATA, Machine,
    random::{Family, Generator, scaled},
};
use crate::host::Features;

const A32_INTEGER: &[Family] = &[
    (0x0c00_0000, 0),
    (0xfc00_0000, 0xe000_0000),
    (0xfe00_0f90, 0xe000_0000),
    (0x0e00_0090, 0x0000_0010),
    (0x0dff_0000, 0x01b0_0000),
    (0x0d90_f000, 0x0110_0000),
    (0x0f00_00f0, 0x0000_0090),
    (0x0f90_0090, 0x0100_0080),
    (0x0f90_0de0, 0x0100_0040),
    (0x0fff_0fff, 0x010f_0000),
    (0x0ff0_fff0, 0x0120_f000),
    (0x0fb0_0000, 0x0300_0000),
];
const A32_MEDIA: &[Family] = &[
    (0x0e00_0010, 0x0600_0010),
    (0x0f00_0f10, 0x0600_0f10),
    (0x0f80_0370, 0x0680_0070),
    (0x0fbf_0f70, 0x06bf_0f30),
    (0x0f80_f010, 0x0700_f010),
];
const A32_MEMORY: &[Family] = &[
    (0x0c00_0000, 0x0400_0000),
    (0x0e00_0f00, 0x0400_0000),
    (0x0e00_0f90, 0x0000_0090),
    (0x0e40_8000, 0x0800_0000),
    (0x0f80_0cf0, 0x0180_0c90),
    (0x0f90_0cff, 0x0190_0c9f),
];
const A32_BRANCHES: &[Family] =
    &[(0x0eff_fff8, 0x0a00_0000), (0x0eff_fff8, 0x0aff_fff8), (0x0fff_ffd8, 0x012f_ff10), (0x0e40_8000, 0x0800_8000)];

const T16_INTEGER: &[Family] =
    &[(0xc000_0000, 0), (0xfc00_0000, 0x4000_0000), (0xfc00_0000, 0x4400_0000), (0xe400_0000, 0xa000_0000)];
const IT: &[Family] = &[(0xff00_0000, 0xbf00_0000)];
const T32_INTEGER: &[Family] = &[
    (0xfe00_8000, 0xea00_0000),
    (0xf800_8000, 0xf000_0000),
    (0xff00_f000, 0xfa00_f000),
    (0xff80_f0f0, 0xfa00_f000),
    (0xff00_0000, 0xfb00_0000),
    (0xff00_00e0, 0xfb00_0000),
    (0xffd0_f0f0, 0xfb90_f0f0),
];
const THUMB_MEMORY: &[Family] = &[
    (0xc000_0000, 0x4000_0000),
    (0xe000_0000, 0x8000_0000),
    (0xf600_0000, 0xb400_0000),
    (0xf000_0000, 0xc000_0000),
    (0xfe00_0000, 0xe800_0000),
    (0xffe0_0f00, 0xe8c0_0f00),
    (0xfe00_0000, 0xf800_0000),
    (0xfe80_0fc0, 0xf800_0000),
];
const THUMB_BRANCHES: &[Family] = &[
    (0xf0f8_0000, 0xd000_0000),
    (0xf0f8_0000, 0xd0f8_0000),
    (0xf7c0_0000, 0xb100_0000),
    (0xff47_0000, 0x4700_0000),
    (0xfc3f_fff8, 0xf000_8000),
    (0xffff_aff8, 0xf000_a800),
    (0xfff0_ffe0, 0xe8d0_f000),
];

/// The same in both instruction sets, since their condition is "always".
const VFP: &[Family] = &[
    (0xff00_0e10, 0xee00_0a00),
    (0xffb0_0e50, 0xeeb0_0a40),
    (0xffb0_0ef0, 0xeeb0_0a00),
    (0xffbf_0e7f, 0xeeb5_0a40),
    (0xff00_0e10, 0xfe00_0a00),
    (0xff00_0e1f, 0xee00_0a10),
    (0xffe0_0ed0, 0xec40_0a10),
    (0xffff_0fff, 0xeef1_0a10),
    (0xfe00_0ee0, 0xec00_0a00),
    (0xff1f_0fdf, 0xee1d_0f50),
];
const A32_NEON: &[Family] = &[
    (0xfe80_0000, 0xf200_0000),
    (0xfe80_0c00, 0xf200_0c00),
    (0xfe80_0010, 0xf280_0000),
    (0xfe80_0010, 0xf280_0010),
    (0xffb0_0810, 0xf3b0_0000),
    (0xfeb0_0010, 0xf2b0_0000),
    (0xfeb8_0090, 0xf280_0010),
    (0xff10_0000, 0xf400_0000),
    (0xfc00_0a00, 0xfc00_0800),
];
const THUMB_NEON: &[Family] = &[(0xef00_0000, 0xef00_0000), (0xff10_0000, 0xf900_0000)];

/// Control instructions have few free bits, so they get families of their own.
const ANYTHING: &[Family] = &[
    (0, 0),
    (0xf800_0000, 0xf000_0000),
    (0xff80_d000, 0xf380_8000),
    (0xf000_0000, 0xb000_0000),
    (0xec00_0e00, 0xec00_0a00),
    (0x0f90_0000, 0x0100_0000),
];

fn arm(cpu: &str) -> Generator {
    Generator::new(Arch::Arm, cpu, Features::detect().unwrap())
}

#[test]
fn a32_instructions() {
    arm("max").instructions(&[A32_INTEGER, A32_MEDIA, A32_MEMORY], 2000);
}

#[test]
fn thumb_instructions() {
    arm("max").in_thumb().instructions(&[T16_INTEGER, T32_INTEGER, T32_INTEGER, THUMB_MEMORY], 2000);
}

#[test]
fn vfp_instructions() {
    arm("max").instructions(&[VFP], 1000);
}

#[test]
fn neon_instructions() {
    arm("max").instructions(&[A32_NEON], 3000);
}

#[test]
fn a32_sequences() {
    arm("max").sequences(&[A32_INTEGER, A32_INTEGER, A32_MEDIA, A32_MEMORY, VFP, A32_NEON, A32_BRANCHES], 32, 150);
}

#[test]
fn thumb_sequences() {
    let integer = [T16_INTEGER, T16_INTEGER, T32_INTEGER, IT, THUMB_MEMORY, THUMB_BRANCHES];
    arm("cortex-a15").in_thumb().sequences(&integer, 32, 150);
    arm("max").in_thumb().sequences(&[&integer[..], &[VFP, THUMB_NEON]].concat(), 32, 100);
}

/// Within a block, each of the three views of the registers must see what was written through the others.
#[test]
fn vector_sequences() {
    arm("max").sequences(&[A32_NEON, A32_NEON, A32_NEON, VFP], 32, 150);
    Generator::new(Arch::Arm, "max", Features::default()).sequences(&[A32_NEON, VFP, A32_INTEGER], 32, 40);
}

/// Long enough for the emitter to lend its registers.
#[test]
fn long_straight_code() {
    arm("max").in_thumb().sequences(&[&[T32_INTEGER; 30][..], &[T16_INTEGER, THUMB_MEMORY]].concat(), 250, 30);
}

/// Lockstep can't tell: the reference has the interpreter run whatever Unicorn takes for undefined.
#[test]
fn nothing_runs_that_unicorn_takes_for_undefined() {
    let a32 = [A32_INTEGER, A32_MEDIA, A32_MEMORY, VFP, A32_NEON, ANYTHING].concat();
    let thumb = [T16_INTEGER, T32_INTEGER, THUMB_MEMORY, THUMB_NEON, ANYTHING].concat();
    let mut rng = Rng::with_seed(5);
    let mut undefined = 0;
    let mut disputed = BTreeMap::new();
    for (mode, families) in [(Mode::Standard, a32), (Mode::Thumb, thumb)] {
        let mut machine = machine("max", mode);
        let mut unicorn = UnicornEngine::stepping(machine.cpu.clone());
        let mut interpreter = Interpreter::new(machine.cpu.clone());
        for _ in 0..scaled(10_000) {
            let (fixed, value) = families[rng.usize(..families.len())];
            let word = rng.u32(..) & !fixed | value;
            machine.place(CODE, &[if mode == Mode::Thumb { word.rotate_left(16) } else { word }]);
            let flags = rng.u64(..16) << 28;
            let mut stop_of = |engine: &mut dyn Engine| {
                let registers = &mut Registers::new(Arch::Arm);
                registers.flags |= flags;
                registers.jump(Arch::Arm, CODE | u64::from(mode == Mode::Thumb));
                let (memory, space) = (&mut machine.memory, machine.space);
                engine.run(Job { registers, memory, space, budget: 1, probes: Probes::default() }).unwrap().stop
            };
            let takes_effect = mode == Mode::Thumb || condition::holds(word >> 28, flags);
            let is_undefined = takes_effect && stop_of(&mut unicorn) == Stop::Exception(Exception::Undefined);
            undefined += u32::from(is_undefined);
            if is_undefined && stop_of(&mut interpreter) != Stop::Declined {
                disputed.insert(word >> 20, format!("{mode:?} {word:08x}"));
            }
        }
    }
    assert!(undefined > 1000, "Unicorn has refused only {undefined}");
    assert_eq!(disputed.into_values().collect::<Vec<_>>(), [""; 0]);
}

fn machine(cpu: &str, mode: Mode) -> Machine {
    Machine { mode, ..Machine::new(Arch::Arm, cpu, Features::detect().unwrap(), Options::default()) }
}

#[test]
fn an_it_block_goes_on_after_any_budget_and_in_the_next_page() {
    let mut machine = machine("cortex-a15", Mode::Thumb);
    let start = CODE + PAGE_SIZE - 6;
    // cmp r0, r0; itete eq; then r0 gets 1, 2, 4 and 8 added; svc 0
    machine.place(start, &[0x4280, 0xbf0b, 0x3001, 0x3002, 0x3004, 0x3008, 0xdf00]);
    for budget in 1..7 {
        machine.registers.gpr[0] = 0;
        machine.registers.jump(Arch::Arm, start | 1);
        assert_eq!(machine.run(budget, Probes::default()).unwrap().retired, budget);
        assert_eq!(machine.run(99, Probes::default()).unwrap(), Progress { retired: 7 - budget, stop: Stop::Syscall });
        assert_eq!(machine.registers.gpr[0], 5);
    }
}

#[test]
fn the_same_bytes_are_other_code_in_thumb() {
    let mut machine = machine("cortex-a15", Mode::Standard);
    // In A32: mov r2, #7; svc 0. In Thumb it starts with `movs r0, #7`.
    machine.place(CODE, &[0xe3a0_2007, 0xef00_0000]);
    for (pointer, written) in [(CODE, 2), (CODE | 1, 0), (CODE, 2)] {
        machine.registers.gpr.fill(0);
        machine.registers.jump(Arch::Arm, pointer);
        machine.run(2, Probes::default()).unwrap();
        assert_eq!(machine.registers.gpr.iter().position(|&value| value == 7), Some(written));
    }
}

#[test]
fn an_address_wraps_at_32_bits_and_is_named_where_it_is_misaligned() {
    let mut machine = machine("cortex-a15", Mode::Standard);
    // ldr r0, [r1, r2]; ldrd r4, r5, [r2, #-8]
    machine.place(CODE, &[0xe791_0002, 0xe142_40d8]);
    machine.memory.poke(machine.space, DATA + 1, &[42]).unwrap();
    machine.registers.gpr[1..3].copy_from_slice(&[0xffff_fff0, DATA + 17]);
    machine.registers.pc = CODE;
    let progress = machine.run(9, Probes { strict_alignment: true, ..Probes::default() }).unwrap();
    assert_eq!(progress, Progress { retired: 1, stop: Stop::Exception(Exception::Misaligned { address: DATA + 9 }) });
    assert_eq!(machine.registers.gpr[0], 42);
}

#[test]
fn an_exclusive_store_needs_its_reservation_and_its_condition() {
    let mut machine = machine("cortex-a15", Mode::Standard);
    // ldrex r1, [r0]; strexeq r2, r5, [r0]; strex r3, r6, [r0]; strex r4, r5, [r0]
    machine.place(CODE, &[0xe190_1f9f, 0x0180_2f95, 0xe180_3f96, 0xe180_4f95]);
    machine.registers.gpr[..7].copy_from_slice(&[DATA, 9, 9, 9, 9, 5, 6]);
    machine.registers.pc = CODE;
    assert_eq!(machine.run(9, Probes::default()).unwrap().retired, 9);
    assert_eq!(machine.registers.gpr[1..5], [0, 9, 0, 1]);
    assert_eq!(machine.memory.peek_number(machine.space, DATA, 4), Some(6));
}

/// The banks wrap around, and an operand in the first one is a scalar. The values follow from the manual's rules.
#[test]
fn short_vectors() {
    let mut machine = machine("arm1176", Mode::Standard);
    let singles = |values: [f32; 4]| values.iter().rev().fold(0, |all, value| all << 32 | u128::from(value.to_bits()));
    // vmul.f32 s14, s16, s1; vadd.f32 s0, s1, s1
    machine.place(CODE, &[0xee28_7a20, 0xee30_0aa0]);
    machine.registers.vector[0] = singles([0.0, 2.0, 0.0, 0.0]);
    machine.registers.vector[4] = singles([1.0, 2.0, 3.0, 4.0]);
    // Three elements.
    machine.registers.fp_control = 2 << 16;
    machine.registers.pc = CODE;
    machine.run(2, Probes::default()).unwrap();
    let expected = [[4.0, 2.0, 0.0, 0.0], [0.0; 4], [6.0, 0.0, 0.0, 0.0], [0.0, 0.0, 2.0, 4.0]];
    assert_eq!(machine.registers.vector[..4], expected.map(singles));

    // Two elements, two registers apart.
    machine.registers.fp_control = 3 << 20 | 1 << 16;
    machine.registers.pc = CODE;
    machine.registers.vector[2..4].fill(0);
    machine.run(1, Probes::default()).unwrap();
    assert_eq!(machine.registers.vector[2..4], [[6.0, 0.0, 0.0, 0.0], [0.0, 0.0, 2.0, 0.0]].map(singles));

    // vneg.f64 d6, d9, with two elements.
    machine.place(CODE, &[0xeeb1_6b49]);
    let doubles = |[low, high]: [f64; 2]| u128::from(high.to_bits()) << 64 | u128::from(low.to_bits());
    machine.registers.vector[4..6].copy_from_slice(&[[0.0, 1.0], [2.0, 3.0]].map(doubles));
    machine.registers.fp_control = 1 << 16;
    machine.registers.pc = CODE;
    machine.run(1, Probes::default()).unwrap();
    assert_eq!(machine.registers.vector[3], doubles([-1.0, -2.0]));
}
