//! Random instructions, spread evenly over the mnemonics of a CPU.
//!
//! Random bits would mostly give the few instructions with large immediates. So this keeps some encodings of each
//! mnemonic, and mutates them: that finds the neighbouring mnemonics, and wanders through the operands of each.

use std::collections::BTreeMap;

use trapbox_isa::{Class, Cpu, Reader, Route, classify};
use trapbox_machine::{Arch, Mode};

use super::Chance;

/// Where an instruction is taken to be, for its text.
pub const SLOT: u64 = 0x2345_0800;
const KEPT_PER_MNEMONIC: usize = 24;
const X86_PREFIXES: [&[u8]; 12] =
    [&[], &[], &[], &[0x66], &[0xf2], &[0xf3], &[0x48], &[0x4d], &[0x40], &[0x66, 0x48], &[0xf3, 0x48], &[0xf0]];

/// An instruction from each region in which few encodings are valid, so that random bits would hardly find them.
fn sparse_corners(arch: Arch, mode: Mode) -> &'static [u32] {
    match (arch, mode) {
        (Arch::Riscv64, _) => &[
            0x0f,
            0x0010_2073,
            0x6000_1013,
            0x1000_1013,
            0x6b80_5013,
            0x1000_202f,
            0xe000_0053,
            0xc280_1053,
            0x4020_0053,
            0xf010_0053,
        ],
        (Arch::Aarch64, _) => &[
            0xd503_201f,
            0xd500_401f,
            0xd53b_4400,
            0xd50b_7420,
            0xd61f_0000,
            0xdac0_0000,
            0xdac1_0000,
            0x1ac0_0000,
            0x1a00_0000,
            0x3a00_080d,
            0x1e20_4000,
            0x1e28_4000,
            0x1e7e_0000,
            0x4e28_4800,
            0x5e28_0800,
            0x5e00_0000,
            0xce60_8000,
            0xcec0_8000,
            0x38bf_c000,
            0x085f_7c00,
        ],
        (Arch::Arm, Mode::Standard) => {
            &[0xe320_f000, 0xf57f_f04f, 0xe10f_0000, 0xe12f_ff10, 0xe190_0f9f, 0xeef1_0a10, 0xf3b0_0300, 0xfeb8_0a40]
        }
        (Arch::Arm, Mode::Thumb) => {
            &[0xf3af_8000, 0xf3bf_8f4f, 0xf3ef_8000, 0xfa90_f080, 0xe8d0_0f4f, 0xeef1_0a10, 0xffb0_0300, 0xfeb8_0a40]
        }
        (Arch::X86_64, _) => &[],
    }
}

#[derive(Clone)]
pub struct Encoding {
    pub bytes: Vec<u8>,
    pub text: String,
    /// Whether the CPU advertises it, and user mode may run it.
    pub is_legal: bool,
}

impl Encoding {
    pub fn mnemonic(&self) -> &str {
        let is_prefix = |word: &&str| {
            matches!(*word, "lock" | "rep" | "repe" | "repne" | "bnd" | "notrack" | "xacquire" | "xrelease")
        };
        // What the disassembler doesn't know has its name in a comment.
        self.text.rsplit("@ ").next().unwrap_or_default().split(' ').find(|word| !is_prefix(word)).unwrap_or_default()
    }
}

pub struct Encodings {
    cpu: Cpu,
    mode: Mode,
    reader: Reader,
    pools: Vec<Vec<Encoding>>,
    by_mnemonic: BTreeMap<String, usize>,
}

impl Encodings {
    pub fn explore(cpu: &Cpu, mode: Mode, attempts: usize, chance: &mut Chance) -> Self {
        let reader = Reader::new(cpu.arch(), mode);
        let mut encodings = Self { cpu: cpu.clone(), mode, reader, pools: Vec::new(), by_mnemonic: BTreeMap::new() };
        for _ in 0..attempts {
            let bytes = if encodings.pools.is_empty() || chance.one_in(3) {
                encodings.random_bytes(chance)
            } else {
                let parent = encodings.any(chance).bytes.clone();
                encodings.mutate(&parent, chance)
            };
            if let Some(encoding) = encodings.decode(&bytes).filter(|encoding| encoding.is_legal) {
                encodings.keep(encoding, chance);
            }
        }
        encodings
    }

    pub fn mnemonics(&self) -> usize {
        self.pools.len()
    }

    /// A legal instruction. With `may_stray` it may also be something a few bits away from one.
    pub fn next(&mut self, may_stray: bool, chance: &mut Chance) -> Encoding {
        let mut encoding = self.any(chance).clone();
        for _ in 0..4 {
            let bytes = self.mutate(&encoding.bytes, chance);
            match self.decode(&bytes) {
                Some(mutant) if may_stray && !mutant.is_legal => return mutant,
                Some(mutant) if mutant.is_legal && mutant.mnemonic() == encoding.mnemonic() => encoding = mutant,
                _ => {}
            }
        }
        self.keep(encoding.clone(), chance);
        encoding
    }

    fn any(&self, chance: &mut Chance) -> &Encoding {
        self.one_of(chance.below(self.pools.len()), chance)
    }

    /// A legal instruction with the mnemonic of this number.
    pub fn one_of(&self, mnemonic: usize, chance: &mut Chance) -> &Encoding {
        let pool = &self.pools[mnemonic];
        &pool[chance.below(pool.len())]
    }

    fn keep(&mut self, encoding: Encoding, chance: &mut Chance) {
        let index = *self.by_mnemonic.entry(encoding.mnemonic().to_owned()).or_insert(self.pools.len());
        self.pools.resize_with(self.by_mnemonic.len(), Vec::new);
        match &mut self.pools[index] {
            pool if pool.len() < KEPT_PER_MNEMONIC => pool.push(encoding),
            pool => pool[chance.below(KEPT_PER_MNEMONIC)] = encoding,
        }
    }

    fn random_bytes(&self, chance: &mut Chance) -> Vec<u8> {
        let corners = sparse_corners(self.cpu.arch(), self.mode);
        if !corners.is_empty() {
            let word = if chance.one_in(4) {
                chance.pick(corners) ^ (chance.bits() & chance.bits() & 0xffff) as u32
            } else {
                chance.bits() as u32
            };
            return self.mutate(&word.rotate_left(if self.mode == Mode::Thumb { 16 } else { 0 }).to_le_bytes(), chance);
        }
        let x87 = [0xd8 + chance.below(8) as u8];
        let escape: &[u8] = chance.pick(&[&[][..], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a], &x87]);
        let opcode = chance.bits() & if escape.len() == 2 && !chance.one_in(4) { 0xff7f } else { 0xffff };
        // Small displacements, so that most operands in memory can be reached.
        let rest = if chance.one_in(4) { chance.bits() } else { chance.bits() & 0xf0 };
        [chance.pick(&X86_PREFIXES), escape, &opcode.to_le_bytes()[..2], &rest.to_le_bytes()].concat()
    }

    fn mutate(&self, parent: &[u8], chance: &mut Chance) -> Vec<u8> {
        let mut bytes = parent.to_vec();
        for _ in 0..=chance.below(3) {
            bytes[chance.below(parent.len())] ^= 1 << chance.below(8);
        }
        match (self.cpu.arch(), self.mode) {
            (Arch::X86_64, _) if chance.one_in(16) => bytes.insert(0, chance.pick(&[0x66, 0x67, 0x2e, 0x41, 0xf0])),
            // Each condition would be a mnemonic of its own. Cases choose it later.
            (Arch::Arm, Mode::Standard) => bytes[3] |= 0xe0,
            _ => {}
        }
        bytes.extend((chance.bits() & 0xff).to_le_bytes());
        bytes
    }

    /// `None` for what the harness can't run: a syscall, or a branch to itself.
    fn decode(&mut self, bytes: &[u8]) -> Option<Encoding> {
        let (arch, shape) = (self.cpu.arch(), self.cpu.shape(self.mode, bytes)?);
        let class = classify(arch, self.mode, bytes);
        let is_legal = matches!(&class, Class::Valid { needs } if needs.iter().all(|name| self.cpu.advertises(name)))
            && self.cpu.missing_extension(self.mode, bytes).is_none();
        // Nobody knows how long an undefined x86 instruction is.
        let is_endless = arch == Arch::X86_64 && class == Class::Undefined;
        if is_endless && bytes.iter().any(|byte| matches!(byte, 0x70..=0x7f | 0xe0..=0xe3 | 0xeb)) {
            // To a machine that knows it, a jump may follow.
            return None;
        }
        let length = if is_endless { bytes.len() } else { shape.length.into() };
        let bytes = bytes[..length.min(15)].to_vec();
        let listed = self.reader.next(&bytes, SLOT);
        let from_pc =
            !listed.text.contains('{') && [", pc", "[pc", "x pc"].iter().any(|text| listed.text.contains(text));
        let is_near = |target| (SLOT - 2..SLOT + length as u64).contains(&target);
        let adds_to_pc =
            listed.text.contains("pc") && ["mlal", "mlsl", "maal"].iter().any(|name| listed.text.contains(name));
        let loops = adds_to_pc || shape.branch.is_some() && (from_pc || listed.target.is_some_and(is_near));
        let calls_kernel =
            shape.route == Route::Syscall || listed.text.contains("sysenter") || bytes.ends_with(&[0xcd, 0x80]);
        let is_legal = is_legal && (!listed.text.starts_with('.') || listed.text.contains('@'));
        (!loops && !calls_kernel).then_some(Encoding { bytes, text: listed.text, is_legal })
    }
}
