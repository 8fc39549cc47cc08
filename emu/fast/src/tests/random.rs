//! Random instructions, drawn from all that the decoders accept.
//!
//! `TRAPBOX_TEST_SCALE=20` runs twenty times as many.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use trapbox_machine::{
    Arch, Branch, BranchObserver, Exception, Flow, Mode, Probes, Prot, Stop, Watch,
    memory::{Options, PAGE_SIZE},
};
use trapbox_semantics::Fetched;

use super::{CODE, CODE_SIZE, DATA, DATA_SIZE, Machine, values};
use crate::{
    FrontEnd,
    host::Features,
    ir::{Op, Size},
};

/// A family of encodings: the bits that are fixed, and their value.
pub type Family = (u32, u32);

const RISCV_INTEGER: &[Family] = &[
    (0x77, 0x13),
    (0x77, 0x33),
    (0xfc00_0077, 0x33),
    (0xff80_3077, 0x6000_1013),
    (0xfff0_707f, 0x2870_5013),
    (0x3077, 0x1013),
    (0xfff0_707f, 0x6b80_5013),
    (0xfff0_707f, 0x0800_403b),
    (0x5f, 0x17),
    (0xffff_0003, 1),
    (0xffff_0003, 2),
    (0xffff_e003, 0x8001),
];
const RISCV_MEMORY: &[Family] =
    &[(0x5b, 0x03), (0xfc00_005b, 0x03), (0x7f, 0x2f), (0xf1f0_007f, 0x1000_002f), (0xffff_0001, 0)];
const RISCV_FLOAT: &[Family] =
    &[(0x73, 0x43), (0x7f, 0x53), (0x01c0_007f, 0x53), (0x707f, 0x7053), (0xffc0_007f, 0x73)];
const RISCV_BRANCHES: &[Family] = &[(0xfe00_00ff, 0x63), (0xfe00_00ff, 0xfe00_00e3), (0xfe1f_f07f, 0x6f), (0x7f, 0x67)];

const ARM_INTEGER: &[Family] = &[
    (0x1c00_0000, 0x1000_0000),
    (0x0e00_0000, 0x0a00_0000),
    (0x1f20_0000, 0x0b20_0000),
    (0x1fe0_fc00, 0x1a00_0000),
    (0x1f20_0000, 0x1a00_0000),
    (0x1fe0_0000, 0x1a80_0000),
    (0x7fe0_8000, 0x1ac0_0000),
    (0x7ffe_8000, 0x5ac0_0000),
    (0x7f00_0000, 0x1b00_0000),
    (0x3f00_0000, 0x3100_0000),
];
const ARM_MEMORY: &[Family] = &[
    (0x0a00_0000, 0x0800_0000),
    (0x3b3f_0000, 0x3900_0000),
    (0x3b00_0000, 0x3800_0000),
    (0x3a1e_0000, 0x2800_0000),
    (0x3f00_7c00, 0x0800_7c00),
    (0x3f1f_0000, 0x081f_0000),
    (0xbe1f_0000, 0x0c00_0000),
    (0xbe80_0000, 0x0c80_0000),
];
const ARM_FLOAT: &[Family] = &[
    (0x7e00_0000, 0x1e00_0000),
    (0xff20_0000, 0x1e20_0000),
    (0x7f20_fc00, 0x1e20_0000),
    (0xff20_7c00, 0x1e20_4000),
    (0xff20_fc07, 0x1e20_2000),
    (0xff20_1fe0, 0x1e20_1000),
];
const ARM_VECTOR: &[Family] = &[
    (0x8e00_0000, 0x0e00_0000),
    (0x8f20_0400, 0x0e20_0400),
    (0x8f20_0c00, 0x0e20_0000),
    (0x8f3e_0c00, 0x0e20_0800),
    (0x8f26_0c00, 0x0e20_0800),
    (0x8fe0_8000, 0x0e00_0000),
    (0x8f80_0400, 0x0f00_0400),
    (0x9ff8_0400, 0x0f00_0400),
    (0x8f00_0400, 0x0f00_0000),
];
const ARM_CRYPTO: &[Family] =
    &[(0xefff_8c00, 0x4e28_0800), (0xffe0_8c00, 0x5e00_0000), (0xff00_0000, 0xce00_0000), (0xffff_fc00, 0xcec0_8000)];
const ARM_SYSTEM: &[Family] = &[
    (0xffff_e01f, 0xd503_201f),
    (0xffdf_f9c0, 0xd51b_4000),
    (0xffdf_ffe0, 0xd51b_d040),
    (0xffff_ffe0, 0xd50b_7420),
    (0xffff_ffe0, 0xd53b_00e0),
];
const ARM_BRANCHES: &[Family] = &[
    (0xffff_ff00, 0x5400_0000),
    (0xffff_ff00, 0x54ff_ff00),
    (0x7c07_ff00, 0x3400_0000),
    (0x7fff_fff8, 0x1400_0000),
    (0xfe9f_f000, 0xd61f_0000),
    (0xff9f_fc1f, 0xd61f_0000),
];

pub struct Generator {
    rng: Rng,
    machine: Machine,
    /// The first failure for each mnemonic.
    failures: BTreeMap<String, String>,
}

/// Stops at one branch in so many.
struct Impatient(u32);

impl BranchObserver for Impatient {
    fn branch(&mut self, branch: Branch) -> Flow {
        if branch.to.is_multiple_of(self.0.into()) { Flow::Stop } else { Flow::Continue }
    }
}

pub fn scaled(count: u32) -> u32 {
    count * std::env::var("TRAPBOX_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

impl Generator {
    pub fn new(arch: Arch, cpu: &str, features: Features) -> Self {
        let mut machine = Machine::new(arch, cpu, features, Options::default());
        let mut rng = Rng::with_seed(9);
        // In this order, some neighbouring pages aren't neighbours on the host.
        for page in [0, 1, 3, 2, 4] {
            let bytes: Vec<_> = (0..512).flat_map(|_| values::integer(&mut rng, Size::B64).to_le_bytes()).collect();
            machine.memory.poke(machine.space, DATA + page * PAGE_SIZE, &bytes).unwrap();
        }
        Self { rng, machine, failures: BTreeMap::new() }
    }

    /// Families then have their first halfword on top, as in the manual.
    pub fn in_thumb(mut self) -> Self {
        self.machine.mode = Mode::Thumb;
        self
    }

    /// The code pointer that leads to this address.
    fn pointer(&self, address: u64) -> u64 {
        address | u64::from(self.machine.mode == Mode::Thumb)
    }

    /// With `crowded`, register numbers come from a few, so that instructions depend on each other.
    fn word(&mut self, groups: &[&[Family]], crowded: bool) -> u32 {
        let group = groups[self.rng.usize(..groups.len())];
        let spare_bits = match self.machine.cpu.arch() {
            Arch::Riscv64 => 0x0094_8480,
            Arch::Arm => 0x000c_cc0c,
            _ => 0x0018_0318,
        };
        loop {
            let (fixed, value) = group[self.rng.usize(..group.len())];
            for _ in 0..50 {
                let word = self.rng.u32(..) & !fixed & if crowded { !spare_bits } else { !0 } | value;
                let word = if self.machine.mode == Mode::Thumb { word.rotate_left(16) } else { word };
                if self.is_translated(word) {
                    return word;
                }
            }
        }
    }

    fn is_translated(&self, word: u32) -> bool {
        let cpu = &self.machine.cpu;
        let bytes = &word.to_le_bytes();
        let at = FrontEnd::of(cpu.arch()).position(self.pointer(CODE));
        let fetched = Fetched { cpu, at, bytes, starts_block: true, is_guarded: false, strict_alignment: false };
        let mut builder = FrontEnd::of(cpu.arch()).builder();
        FrontEnd::of(cpu.arch()).translate(&mut builder, &fetched);
        !builder.ops.iter().any(|op| matches!(op, Op::Trap(None, _)))
    }

    fn text(&self, word: u32) -> String {
        trapbox_isa::disassemble(self.machine.cpu.arch(), self.machine.mode, &word.to_le_bytes(), CODE).text
    }

    fn check(&mut self, words: &[u32], budget: u64, probes: Probes<'_>) {
        let before = self.machine.registers.clone();
        if let Err(error) = self.machine.run(budget, probes) {
            let listing: Vec<_> = words.iter().map(|&word| format!("{word:08x} {}", self.text(word))).collect();
            let key = listing[0].split_whitespace().nth(1).unwrap_or_default().to_owned();
            self.failures.entry(key).or_insert(format!("{}\n{error}\nbefore: {before:x?}", listing.join("\n")));
        }
    }

    /// Each alone in a block, with several sets of operands.
    pub fn instructions(mut self, groups: &[&[Family]], count: u32) {
        let arch = self.machine.cpu.arch();
        let nop = match (arch, self.machine.mode) {
            (Arch::Riscv64, _) => 0x13,
            (Arch::Arm, Mode::Thumb) => 0x46c0,
            (Arch::Arm, _) => 0xe1a0_0000,
            _ => 0xd503_201f,
        };
        let start = self.pointer(CODE);
        for _ in 0..scaled(count) {
            let crowded = self.rng.u8(..4) == 0;
            let words = [self.word(groups, crowded), nop, 0, 0];
            self.machine.place(CODE, &words);
            for round in 0..8 {
                self.machine.registers = values::registers(&mut self.rng, arch, round % 4 * 2);
                self.machine.registers.jump(arch, start);
                self.check(&words[..1], 3, Probes::default());
            }
        }
        self.finish();
    }

    /// Across a page boundary, with any budget and any probes.
    pub fn sequences(mut self, groups: &[&[Family]], length: usize, count: u32) {
        let (arch, space) = (self.machine.cpu.arch(), self.machine.space);
        for _ in 0..scaled(count) {
            let crowded = self.rng.bool();
            let words: Vec<_> = (0..length).map(|_| self.word(groups, crowded)).collect();
            let starts = self.machine.place(CODE + PAGE_SIZE - 4 * self.rng.u64(..40), &words);
            let is_guarded = arch == Arch::Aarch64 && self.rng.bool();
            self.machine.memory.protect(
                space,
                CODE..CODE + CODE_SIZE,
                if is_guarded { Prot::RX | Prot::BTI } else { Prot::RX },
            );
            for _ in 0..12 {
                let pointers = self.rng.u8(2..=8);
                let mut registers = values::registers(&mut self.rng, arch, pointers);
                let [start, target] = [(); 2].map(|()| starts[self.rng.usize(..length)]);
                registers.jump(arch, self.pointer(start));
                registers.gpr[self.rng.usize(1..8)] = self.pointer(target);
                self.machine.registers = registers;
                self.check_with_any_probes(&words, &starts);
            }
        }
        self.finish();
    }

    fn check_with_any_probes(&mut self, words: &[u32], starts: &[u64]) {
        let rng = &mut self.rng;
        let breakpoints = BTreeSet::from([starts[rng.usize(..starts.len())]]);
        let start = DATA + rng.u64(..DATA_SIZE);
        let watches = [Watch { addresses: start..start + rng.u64(1..2000), reads: rng.bool(), writes: rng.bool() }];
        let mut observer = Impatient(rng.u32(3..20));
        let probes = Probes {
            breakpoints: (rng.u8(..6) == 0).then_some(&breakpoints),
            step_over_breakpoint: rng.bool(),
            watches: &watches[..usize::from(rng.u8(..6) == 0)],
            branches: (rng.u8(..4) == 0).then_some(&mut observer as _),
            strict_alignment: rng.u8(..6) == 0,
        };
        let budget = if rng.u8(..4) == 0 { rng.u64(1..40) } else { 300 };
        self.check(words, budget, probes);
    }

    fn finish(self) {
        let failures: Vec<_> = self.failures.into_values().collect();
        assert!(failures.is_empty(), "{} kinds of failure:\n\n{}", failures.len(), failures.join("\n\n"));
    }
}

fn riscv64(cpu: &str) -> Generator {
    Generator::new(Arch::Riscv64, cpu, Features::detect().unwrap())
}

fn aarch64(cpu: &str) -> Generator {
    Generator::new(Arch::Aarch64, cpu, Features::detect().unwrap())
}

#[test]
fn riscv64_integer_instructions() {
    riscv64("rva23").instructions(&[RISCV_INTEGER, RISCV_INTEGER, RISCV_MEMORY], 1500);
}

#[test]
fn riscv64_float_instructions() {
    riscv64("rva23").instructions(&[RISCV_FLOAT], 1000);
}

#[test]
fn riscv64_sequences() {
    riscv64("rva23").sequences(&[RISCV_INTEGER, RISCV_INTEGER, RISCV_MEMORY, RISCV_FLOAT, RISCV_BRANCHES], 32, 200);
}

#[test]
fn aarch64_integer_instructions() {
    aarch64("max").instructions(&[ARM_INTEGER, ARM_INTEGER, ARM_MEMORY, ARM_MEMORY, ARM_SYSTEM], 2000);
    // Unicorn runs atomics only on a CPU without FEAT_LSE2.
    aarch64("neoverse-n1").instructions(&[ARM_MEMORY], 500);
}

#[test]
fn aarch64_float_instructions() {
    aarch64("max").instructions(&[ARM_FLOAT], 1000);
}

#[test]
fn aarch64_vector_instructions() {
    aarch64("max").instructions(&[&[ARM_VECTOR; 12][..], &[ARM_CRYPTO]].concat(), 4000);
}

#[test]
fn aarch64_sequences() {
    let all = [ARM_INTEGER, ARM_INTEGER, ARM_INTEGER, ARM_MEMORY, ARM_FLOAT, ARM_VECTOR, ARM_SYSTEM, ARM_BRANCHES];
    aarch64("max").sequences(&all, 32, 150);
    aarch64("cortex-a72").sequences(&[ARM_INTEGER, ARM_INTEGER, ARM_INTEGER, ARM_MEMORY, ARM_BRANCHES], 32, 150);
}

#[test]
fn a_host_without_optional_features_computes_the_same() {
    let bare = |arch, cpu| Generator::new(arch, cpu, Features::default());
    bare(Arch::Riscv64, "rva23").sequences(&[RISCV_INTEGER, RISCV_INTEGER, RISCV_MEMORY, RISCV_FLOAT], 32, 60);
    bare(Arch::Aarch64, "max").sequences(&[ARM_INTEGER, ARM_FLOAT, ARM_VECTOR, ARM_CRYPTO], 32, 60);
}

/// Long enough for the emitter to lend its registers.
#[test]
fn long_straight_code() {
    riscv64("rva23").sequences(&[&[RISCV_INTEGER; 30][..], &[RISCV_MEMORY, RISCV_FLOAT]].concat(), 250, 30);
    aarch64("max").sequences(&[&[ARM_INTEGER; 40][..], &[ARM_MEMORY, ARM_FLOAT, ARM_VECTOR]].concat(), 250, 30);
}

/// The expected values are from the architectures' manuals.
#[test]
fn minima_and_maxima_that_unicorn_alone_gets_wrong() {
    let mut machine = riscv64("rv64gc").machine;
    // fmin.d f0, f1, f2, of a signaling NaN and two
    machine.place(CODE, &[0x2a20_8053]);
    (machine.registers.vector[1], machine.registers.vector[2]) = (0x7ff0_0000_0000_0001, 0x4000_0000_0000_0000);
    machine.registers.pc = CODE;
    machine.run(1, Probes::default()).unwrap();
    assert_eq!((machine.registers.vector[0], machine.registers.fp_control), (0x4000_0000_0000_0000, 0x10));

    let mut machine = aarch64("max").machine;
    // ldsmaxb w1, w2, [x0]
    machine.place(CODE, &[0x3821_4002]);
    machine.memory.poke(machine.space, DATA, &[0x44]).unwrap();
    machine.registers.gpr[..2].copy_from_slice(&[DATA, 0x9c]);
    machine.registers.pc = CODE;
    machine.run(1, Probes::default()).unwrap();
    assert_eq!((machine.memory.peek_number(machine.space, DATA, 1), machine.registers.gpr[2]), (Some(0x44), 0x44));
}

/// See `AArch64.UnalignedAccessFaults` in the Arm ARM.
#[test]
fn lse2_lets_an_atomic_access_be_misaligned_within_16_bytes() {
    // ldar x0, [x1]; ldxr x0, [x1]; ldadd x2, x0, [x1]; cas x0, x2, [x1]
    for word in [0xc8df_fc20, 0xc85f_7c20, 0xf822_0020, 0xc8a0_7c22] {
        for (cpu, offset, retires) in [("neoverse-v1", 7, true), ("neoverse-v1", 9, false), ("neoverse-n1", 7, false)] {
            let mut machine = aarch64(cpu).machine;
            machine.place(CODE, &[word, 0xd503_201f]);
            let address = DATA + offset;
            let old = machine.memory.peek_number(machine.space, address, 8).unwrap();
            machine.registers.gpr[1] = address;
            machine.registers.pc = CODE;
            let stop = machine.run(2, Probes::default()).unwrap().stop;
            let expected =
                if retires { (Stop::Budget, old) } else { (Stop::Exception(Exception::Misaligned { address }), 0) };
            assert_eq!((stop, machine.registers.gpr[0]), expected, "{word:08x} on {cpu}, at {offset}");
        }
    }
}

/// See `AArch64.BranchAddr` in the Arm ARM.
#[test]
fn a_branch_drops_the_tag_of_its_target() {
    // br x1, blr x1 and ret x1
    for word in [0xd61f_0020, 0xd63f_0020, 0xd65f_0020] {
        let mut machine = aarch64("cortex-a72").machine;
        machine.place(CODE, &[word, 0, 0xd503_201f, 0xd503_201f]);
        machine.registers.gpr[1] = 0x5a << 56 | (CODE + 8);
        machine.registers.pc = CODE;
        let stop = machine.run(3, Probes::default()).unwrap().stop;
        assert_eq!((stop, machine.registers.pc), (Stop::Budget, CODE + 16), "{word:08x}");
    }
}

#[test]
fn a_reserved_encoding_is_undefined_even_if_sp_is_misaligned() {
    let mut machine = aarch64("cortex-a72").machine;
    // A store of multiple structures through sp, with an opcode that is unallocated.
    machine.place(CODE, &[0x0c9e_e7f8]);
    machine.registers.gpr[31] = DATA + 3;
    machine.registers.pc = CODE;
    let probes = Probes { strict_alignment: true, ..Probes::default() };
    assert_eq!(machine.run(2, probes).unwrap().stop, Stop::Declined);
}
