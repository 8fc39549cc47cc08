//! The differences that docs/accuracy.md lists, each as narrowly as it can be told.

mod aarch64;
mod arm;
mod faults;
mod nans;
mod pointer_auth;
mod riscv64;
mod x86_64;

pub use arm::is_fixed_up;
pub use faults::BYTEWISE;
use trapbox_machine::{Arch, Mode};
pub use x86_64::needs_qemu;

use super::{
    compare::{Difference, Judge},
    state::*,
};

const SIGILL: u64 = 4;
const SIGBUS: u64 = 7;
pub const SIGSEGV: u64 = 11;

/// A name, and a function that erases as much of a difference as that explains.
struct Reason(&'static str, fn(&mut Difference));

fn reasons(arch: Arch) -> &'static [Reason] {
    match arch {
        Arch::X86_64 => x86_64::REASONS,
        Arch::Riscv64 => riscv64::REASONS,
        Arch::Aarch64 => aarch64::REASONS,
        Arch::Arm => arm::REASONS,
    }
}

/// Why trapbox may give up on the instruction. To decline any other is a failure.
pub fn explain_declining(case: &Case, image: &[u8]) -> Option<&'static str> {
    match case.arch {
        Arch::X86_64 => x86_64::explain_declining(case, image),
        Arch::Riscv64 | Arch::Aarch64 => None,
        Arch::Arm => arm::explain_declining(case),
    }
}

/// The last of the reasons that it takes to erase the whole difference.
pub fn explain(difference: &mut Difference) -> Option<&'static str> {
    reasons(difference.case.arch).iter().find_map(|Reason(name, erase)| {
        erase(difference);
        (difference.ours == difference.theirs).then_some(*name)
    })
}

/// Every case that completes ends in SIGILL, and for that qemu-user often gives another `si_code` than Linux.
pub fn ignore_illegal_code(difference: &mut Difference) {
    if difference.ours[SIGNAL] == SIGILL {
        difference.erase(SI_CODE, !0);
    }
}

fn is_refusal(outcome: &Outcome) -> bool {
    (outcome[SIGNAL], outcome[PC]) == (SIGILL, SLOT)
}

impl Case {
    fn word(&self) -> u32 {
        self.encoding.bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }

    /// `names` are separated by spaces. One that ends in `*` stands for all that start so.
    pub fn is(&self, names: &str) -> bool {
        let mnemonic = self.encoding.mnemonic();
        names
            .split(' ')
            .any(|name| name.strip_suffix('*').map_or(name == mnemonic, |start| mnemonic.starts_with(start)))
    }
}

impl Difference<'_> {
    fn erase(&mut self, index: usize, bits: u64) {
        self.ours[index] = self.ours[index] & !bits | self.theirs[index] & bits;
    }

    fn erase_words(&mut self, indices: impl IntoIterator<Item = usize>) {
        indices.into_iter().for_each(|index| self.erase(index, !0));
    }

    /// Erases each 32-bit lane in which our value and theirs are alike.
    fn erase_singles(&mut self, are_alike: impl Fn(f32, f32) -> bool) {
        for (index, shift) in VECTORS.flat_map(|index| [(index, 0), (index, 32)]) {
            let [ours, theirs] = [self.ours, self.theirs].map(|words| f32::from_bits((words[index] >> shift) as u32));
            self.erase(index, if are_alike(ours, theirs) { 0xffff_ffff << shift } else { 0 });
        }
    }

    fn erase_all_if(&mut self, condition: bool) {
        if condition {
            self.ours = self.theirs;
        }
    }

    /// Excuses a signal that only we raise. Any register or memory that we have changed is still compared.
    fn erase_our_signal_if(&mut self, condition: bool) {
        if !condition || self.ours[PC] != SLOT {
            return;
        }
        let untouched: Vec<_> = (0..SIGNAL).filter(|&index| self.ours[index] == self.case.state[index]).collect();
        self.erase_words(untouched.into_iter().chain([FLAGS, SIGNAL, SI_CODE, SI_ADDR]));
        if self.ours[MEMORY.start] == 0 {
            self.erase_words(MEMORY);
        }
    }

    fn is(&self, names: &str) -> bool {
        self.case.is(names)
    }

    fn mentions(&self, text: &str) -> bool {
        self.case.encoding.text.contains(text)
    }

    fn word(&self) -> u32 {
        self.case.word()
    }

    fn field(&self, lowest_bit: u32, width: u32) -> usize {
        self.word() as usize >> lowest_bit & ((1 << width) - 1)
    }

    fn as_x86(&self) -> iced_x86::Instruction {
        iced_x86::Decoder::with_ip(64, &self.case.encoding.bytes, SLOT, iced_x86::DecoderOptions::NONE).decode()
    }

    fn only_we_refuse(&self) -> bool {
        is_refusal(&self.ours) && !is_refusal(&self.theirs)
    }

    fn both_fault(&self) -> bool {
        [self.ours, self.theirs]
            .iter()
            .all(|outcome| matches!(outcome[SIGNAL], SIGSEGV | SIGBUS) && outcome[PC] == SLOT)
    }
}

const IDENTITY: &str = "reads the machine's identity or time";

const WILD_ADDRESS: Reason = Reason("qemu-user loses an address that its host can't have", |difference| {
    if difference.both_fault() && difference.theirs[SI_ADDR] == 0 && difference.ours[SI_ADDR] >> 47 != 0 {
        difference.erase_words([SI_ADDR, SI_CODE]);
    }
});

const PARTIAL_FAULT: Reason =
    Reason("a fault leaves part of the instruction done, or names another of its bytes", faults::partial);

const MISALIGNED_EXCLUSIVE: Reason =
    Reason("qemu-user doesn't check the alignment of a store-exclusive that fails", faults::failing_exclusive);
