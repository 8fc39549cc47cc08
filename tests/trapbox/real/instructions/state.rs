//! The records that guests/instructions/harness.c reads and writes.

use std::ops::Range;

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Mode};

pub use crate::random_code::SLOT;
use crate::random_code::{Chance, Encoding};

pub const DATA: u64 = 0x3456_0000;
const DATA_WORDS: usize = 1024;
pub const DATA_END: u64 = DATA + 8 * DATA_WORDS as u64;

/// Indices of 64-bit words. A case has those up to `SIGNAL`.
pub const PC: usize = 32;
pub const FLAGS: usize = 33;
pub const FP_CONTROL: usize = 34;
pub const FP_STATUS: usize = 35;
pub const VECTORS: Range<usize> = 36..100;
pub const X87: Range<usize> = 100..116;
pub const X87_CONTROL: usize = 116;
pub const X87_STATUS: usize = 117;
pub const X87_IN_USE: usize = 118;
pub const SIGNAL: usize = 119;
pub const SI_CODE: usize = 120;
pub const SI_ADDR: usize = 121;
pub const MEMORY: Range<usize> = 122..125;

const FLUSH_HALVES: u64 = 1 << 19;
/// FPCR's bits of FEAT_AFP and FEAT_EBF16, which only qemu-user has. Once set, they bear on its later cases too.
const NEWER_CONTROLS: u64 = 1 << 13 | 0b111;

pub type Outcome = [u64; MEMORY.end];

pub fn word_name(index: usize) -> String {
    let name = match index {
        0..PC => return format!("r{index}"),
        _ if VECTORS.contains(&index) => return format!("v{}.{}", (index - VECTORS.start) / 2, index % 2),
        _ if X87.contains(&index) => return format!("st{}.{}", (index - X87.start) / 2, index % 2),
        PC..=FP_STATUS => ["pc", "flags", "fp_control", "fp_status"][index - PC],
        _ => ["fcw", "fsw", "ftw", "signal", "si_code", "si_addr", "stored_at", "stored", "hash"][index - X87_CONTROL],
    };
    name.to_owned()
}

/// What the harness's two pages of data hold before each case.
pub fn image(chance: &mut Chance) -> Vec<u8> {
    let mut word = |_| {
        let kind = chance.lane_kind();
        chance.lanes(kind).to_le_bytes()
    };
    (0..DATA_WORDS).flat_map(&mut word).collect()
}

pub struct Case {
    pub arch: Arch,
    /// It is for the CPU with every extension, and not the default one.
    pub is_widest: bool,
    pub mode: Mode,
    pub encoding: Encoding,
    pub state: [u64; SIGNAL],
}

impl Case {
    pub fn new(cpu: &Cpu, mode: Mode, encoding: Encoding, chance: &mut Chance) -> Self {
        let mut case = Self {
            arch: cpu.arch(),
            is_widest: *cpu != Cpu::default_for(cpu.arch()),
            mode,
            encoding,
            state: [0; SIGNAL],
        };
        case.state[PC] = SLOT;
        case.choose_gprs(chance);
        let kind = chance.lane_kind();
        case.state[VECTORS].fill_with(|| chance.lanes(kind));
        case.choose_controls(chance);
        if cpu.arch() == Arch::Aarch64 && cpu.has("fp16") && chance.one_in(4) {
            case.state[FP_CONTROL] |= FLUSH_HALVES;
        }
        if cpu.arch() == Arch::Aarch64 && case.encoding.text.starts_with("msr fpcr, ") {
            case.state[..PC].iter_mut().for_each(|value| *value &= !NEWER_CONTROLS);
        }
        case
    }

    fn choose_gprs(&mut self, chance: &mut Chance) {
        let text = &self.encoding.text;
        let has_address = text.contains(['[', '(', '{']) || text.starts_with("dc ") || text.contains("movs");
        let wants_pointers = if has_address { !chance.one_in(6) } else { chance.one_in(8) };
        for number in 0..PC {
            let is_sp = number == usize::from(self.arch.convention().sp);
            self.state[number] = if is_sp || wants_pointers && !chance.one_in(4) {
                // Near the middle, so that accesses cross from one page to the other.
                let alignment = if is_sp { 16 } else { chance.pick(&[1, 4, 16, 16, 16]) };
                DATA + 0xf00 + chance.below(0x200) as u64 / alignment * alignment
            } else if wants_pointers && chance.one_in(2) {
                chance.below(40) as u64
            } else {
                chance.integer(self.arch.word_mask().count_ones())
            };
        }
    }

    fn choose_controls(&mut self, chance: &mut Chance) {
        let (state, bits) = (&mut self.state, chance.bits());
        let modes = if chance.one_in(2) { 0 } else { chance.bits() };
        let sticky = if chance.one_in(4) { chance.bits() } else { 0 };
        match self.arch {
            Arch::Riscv64 => {
                state[FP_CONTROL] = (modes % 5) << 5 | sticky & 0x1f;
                let source = self.encoding.mnemonic().rsplit('.').find(|format| matches!(*format, "h" | "s" | "d"));
                if let Some(format @ ("h" | "s")) = source {
                    let width = if format == "h" { 16 } else { 32 };
                    state[VECTORS].fill_with(|| chance.float(width) | if chance.one_in(12) { 0 } else { !0 << width });
                }
            }
            Arch::Aarch64 => {
                (state[FLAGS], state[FP_CONTROL], state[FP_STATUS]) =
                    (bits & 0xf000_0000, modes & 0x07c0_0000, sticky & 0x0800_009f);
            }
            Arch::Arm => {
                (state[FLAGS], state[FP_CONTROL]) =
                    (bits & 0xf80f_0000 | 0x10, modes & 0x07c0_0000 | sticky & 0xf800_009f);
                self.choose_condition(chance);
            }
            Arch::X86_64 => {
                (state[FLAGS], state[FP_CONTROL]) = (bits & 0xcd5 | 0x202, 0x1f80 | modes & 0xe040 | sticky & 0x3f);
                state[X87].chunks_mut(2).for_each(|register| register.copy_from_slice(&chance.extended()));
                // Mostly seven values, so that one more can be pushed.
                state[X87_IN_USE] = if chance.one_in(4) { chance.bits() & 0xff } else { 0xfe };
                let precision = chance.pick(&[0, 0x200, 0x300, 0x300]);
                (state[X87_CONTROL], state[X87_STATUS]) = (0x7f | precision | modes & 0xc00, 1 << 11);
                if chance.one_in(5) {
                    let unmasked = chance.bits() & 0x3f;
                    state[FP_CONTROL] &= !(unmasked << 7);
                    state[X87_CONTROL] &= !unmasked;
                }
            }
        }
    }

    fn choose_condition(&mut self, chance: &mut Chance) {
        let condition = (self.encoding.is_legal && chance.one_in(8)).then(|| chance.below(14) as u8);
        if self.mode == Mode::Thumb {
            // The last instruction of an IT block.
            self.state[FLAGS] |= 0x20 | condition.map_or(0, |condition| u64::from(condition << 4 | 8) << 8);
        } else if let (Some(condition), top @ 0xe0..0xf0) = (condition, self.encoding.bytes[3]) {
            self.encoding.bytes[3] = top & 0xf | condition << 4;
        }
    }

    pub fn record(&self) -> Vec<u8> {
        let traps: [u8; 4] = match (self.arch, self.mode) {
            (Arch::Arm, Mode::Thumb) => [0xf0, 0xde, 0xf0, 0xde],
            (Arch::Arm, _) => [0xf0, 0xde, 0xff, 0xe7],
            (Arch::X86_64, _) => [6; 4],
            _ => [0; 4],
        };
        let code = self.encoding.bytes.iter().copied().chain(traps.into_iter().cycle()).take(16);
        self.state.iter().flat_map(|word| word.to_le_bytes()).chain(code).collect()
    }
}

pub fn outcomes(output: &[u8]) -> impl Iterator<Item = Outcome> {
    let (words, _) = output.as_chunks::<8>();
    words.as_chunks::<{ MEMORY.end }>().0.iter().map(|record| record.map(u64::from_le_bytes))
}
