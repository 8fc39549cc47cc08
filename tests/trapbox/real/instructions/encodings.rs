//! Random instructions, spread evenly over the mnemonics of a CPU.
//!
//! Random bits would mostly give the few instructions with large immediates. So this keeps some encodings of each
//! mnemonic, and mutates them: that finds the neighbouring mnemonics, and wanders through the operands of each.

use std::collections::BTreeMap;

use trapbox_isa::{Class, Cpu, Route, classify, disassemble};
use trapbox_machine::{Arch, Mode};

use super::{chance::Chance, state::SLOT};

const KEPT_PER_MNEMONIC: usize = 24;
const X86_PREFIXES: [&[u8]; 12] =
    [&[], &[], &[], &[0x66], &[0xf2], &[0xf3], &[0x48], &[0x4d], &[0x40], &[0x66, 0x48], &[0xf3, 0x48], &[0xf0]];

#[derive(Clone)]
pub struct Encoding {
    pub bytes: Vec<u8>,
    pub text: String,
    /// Whether the CPU has it, and user mode may run it.
    pub is_legal: bool,
}

impl Encoding {
    pub fn mnemonic(&self) -> &str {
        let is_prefix = |word: &&str| {
            matches!(*word, "lock" | "rep" | "repe" | "repne" | "bnd" | "notrack" | "xacquire" | "xrelease")
        };
        self.text.split(' ').find(|word| !is_prefix(word)).unwrap_or_default()
    }
}

pub struct Encodings {
    cpu: Cpu,
    mode: Mode,
    pools: Vec<Vec<Encoding>>,
    by_mnemonic: BTreeMap<String, usize>,
}

impl Encodings {
    pub fn explore(cpu: &Cpu, mode: Mode, attempts: usize, chance: &mut Chance) -> Self {
        let mut encodings = Self { cpu: cpu.clone(), mode, pools: Vec::new(), by_mnemonic: BTreeMap::new() };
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

    /// Mostly a legal instruction, and else something a few bits away from one.
    pub fn next(&mut self, chance: &mut Chance) -> Encoding {
        let mut encoding = self.any(chance).clone();
        let may_stray = chance.one_in(5);
        for _ in 0..4 {
            match self.decode(&self.mutate(&encoding.bytes, chance)) {
                Some(mutant) if may_stray && !mutant.is_legal => return mutant,
                Some(mutant) if mutant.is_legal && mutant.mnemonic() == encoding.mnemonic() => encoding = mutant,
                _ => {}
            }
        }
        self.keep(encoding.clone(), chance);
        encoding
    }

    fn any(&self, chance: &mut Chance) -> &Encoding {
        let pool = &self.pools[chance.below(self.pools.len())];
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
        if self.cpu.arch() != Arch::X86_64 {
            return self.mutate(&chance.bits().to_le_bytes()[..4], chance);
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
    fn decode(&self, bytes: &[u8]) -> Option<Encoding> {
        let (arch, shape) = (self.cpu.arch(), self.cpu.shape(self.mode, bytes)?);
        let class = classify(arch, self.mode, bytes);
        let is_legal = matches!(class, Class::Valid { .. }) && self.cpu.missing_extension(self.mode, bytes).is_none();
        // Nobody knows how long an undefined x86 instruction is.
        let is_endless = arch == Arch::X86_64 && class == Class::Undefined;
        if is_endless && bytes.iter().any(|byte| matches!(byte, 0x70..=0x7f | 0xe0..=0xe3 | 0xeb)) {
            // To a machine that knows it, a jump may follow.
            return None;
        }
        let length = if is_endless { bytes.len() } else { shape.length.into() };
        let bytes = bytes[..length.min(15)].to_vec();
        let listed = disassemble(arch, self.mode, &bytes, SLOT);
        let from_pc =
            !listed.text.contains('{') && [", pc", "[pc", "x pc"].iter().any(|text| listed.text.contains(text));
        let is_near = |target| (SLOT - 2..SLOT + length as u64).contains(&target);
        let loops = shape.branch.is_some() && (from_pc || listed.target.is_some_and(is_near));
        let calls_kernel =
            shape.route == Route::Syscall || listed.text.contains("sysenter") || bytes.ends_with(&[0xcd, 0x80]);
        let is_legal = is_legal && !listed.text.starts_with('.');
        (!loops && !calls_kernel).then_some(Encoding { bytes, text: listed.text, is_legal })
    }
}
