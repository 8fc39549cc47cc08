//! Runs the same cases on several machines, and sorts the differences.

use std::{
    collections::BTreeMap,
    fmt::{self, Write as _},
    io::{Seek, Write},
    process::Command,
};

use trapbox_isa::{Cpu, Route, Trap, execute};
use trapbox_machine::{Mode, Registers};

use super::{
    known,
    state::{self, Case, Outcome, SIGNAL, word_name},
};
use crate::random_code::{Chance, Encodings, Zeros, modes};

/// trapbox's exit status for an instruction that it doesn't emulate.
const NOT_EMULATED: i32 = 125;
/// Cases for one process. An instruction that isn't emulated ends it, and the rest are written again.
const BATCH: usize = 250;

pub struct Cases {
    image: Vec<u8>,
    pub cases: Vec<Case>,
    /// Those that trapbox is known to give up on. Each would cost a process and a report.
    pub not_emulated: Vec<Case>,
}

fn is_not_emulated(cpu: &Cpu, case: &Case) -> bool {
    let (bytes, mut registers) = (&case.encoding.bytes, Registers::new(case.arch));
    registers.flags = case.state[state::FLAGS];
    cpu.shape(case.mode, bytes).is_some_and(|shape| shape.route == Route::Declined)
        && matches!(execute(cpu, &mut registers, bytes, &mut Zeros), Err(Trap::NotEmulated(_)))
}

impl Cases {
    pub fn generate(cpu: &Cpu, count: usize, seed: u64) -> Self {
        let (mut chance, mut cases, modes) = (Chance::new(seed), Vec::new(), modes(cpu.arch()));
        // Other profiles have no twin among qemu-user's models, so what is illegal differs.
        let has_strays = *cpu == Cpu::default_for(cpu.arch());
        for &mode in modes {
            let count = count / modes.len();
            let mut encodings = Encodings::explore(cpu, mode, 4 * count, &mut chance);
            println!("{cpu:?} in {mode:?} mode: {} mnemonics", encodings.mnemonics());
            for _ in 0..count {
                let encoding = encodings.next(has_strays && chance.one_in(5), &mut chance);
                cases.push(Case::new(cpu, mode, encoding, &mut chance));
            }
        }
        let (not_emulated, cases) = cases.into_iter().partition(|case| is_not_emulated(cpu, case));
        Self { image: state::image(&mut chance), cases, not_emulated }
    }

    /// What each case does under this command, which runs the harness. `None` where the machine gives up.
    pub fn run(&self, command: &mut Command) -> Vec<Option<Outcome>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < self.cases.len() {
            let batch = self.cases[outcomes.len()..].iter().take(BATCH);
            let mut input = tempfile::tempfile().unwrap();
            input.write_all(&self.image).unwrap();
            input.write_all(&batch.map(Case::record).collect::<Vec<_>>().concat()).unwrap();
            input.rewind().unwrap();
            let output = command.stdin(input).output().unwrap();
            outcomes.extend(state::outcomes(&output.stdout).map(Some));
            let errors = String::from_utf8_lossy(&output.stderr);
            match output.status.code() {
                Some(0) => {}
                Some(NOT_EMULATED) if errors.contains("#0 [jit]") => outcomes.push(None),
                _ if errors.contains("qemu: unhandled CPU exception") => outcomes.push(None),
                _ => {
                    let case = self.cases.get(outcomes.len()).map(describe);
                    panic!("{command:?}: {} at {case:?}\n{errors}", output.status);
                }
            }
        }
        outcomes
    }
}

pub fn describe(case: &Case) -> String {
    let bytes: String = case.encoding.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}{bytes} `{}`", if case.mode == Mode::Thumb { "Thumb " } else { "" }, case.encoding.text)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Judge {
    Qemu,
    Cpu,
}

/// One case on which trapbox and another machine disagree.
pub struct Difference<'a> {
    pub judge: Judge,
    pub case: &'a Case,
    pub ours: Outcome,
    pub theirs: Outcome,
}

impl Difference<'_> {
    pub fn words(&self) -> impl Iterator<Item = usize> {
        (0..self.ours.len()).filter(|&index| self.ours[index] != self.theirs[index])
    }
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} with fp_control {:x}:", describe(self.case), self.case.state[state::FP_CONTROL])?;
        // Where the signals differ, the rest follows from that.
        let first = if self.ours[SIGNAL] == self.theirs[SIGNAL] { 0 } else { SIGNAL };
        for index in self.words().filter(|&index| index >= first).take(3) {
            write!(out, " {} {:x}, not {:x}", word_name(index), self.ours[index], self.theirs[index])?;
            self.case.state.get(index).map_or(Ok(()), |before| write!(out, " (was {before:x})"))?;
        }
        Ok(())
    }
}

pub struct Tally {
    judge: Judge,
    same: usize,
    not_emulated: BTreeMap<String, usize>,
    known: BTreeMap<&'static str, usize>,
    /// By mnemonic: how many, and the first.
    unexplained: BTreeMap<String, (usize, String)>,
}

impl Tally {
    pub fn new(judge: Judge) -> Self {
        let (not_emulated, known, unexplained) = Default::default();
        Self { judge, same: 0, not_emulated, known, unexplained }
    }

    pub fn add(&mut self, case: &Case, ours: Option<Outcome>, theirs: Outcome) {
        let Some(ours) = ours else { return self.add_not_emulated(case) };
        let mnemonic = case.encoding.mnemonic().to_owned();
        let mut difference = Difference { judge: self.judge, case, ours, theirs };
        known::ignore_illegal_code(&mut difference);
        if difference.ours == difference.theirs {
            self.same += 1;
        } else if let Some(reason) = known::explain(&mut difference) {
            self.set_aside(reason);
        } else {
            self.unexplained.entry(mnemonic).or_insert_with(|| (0, difference.to_string())).0 += 1;
        }
    }

    pub fn add_not_emulated(&mut self, case: &Case) {
        *self.not_emulated.entry(case.encoding.mnemonic().to_owned()).or_default() += 1;
    }

    pub fn set_aside(&mut self, reason: &'static str) {
        *self.known.entry(reason).or_default() += 1;
    }

    pub fn is_explained(&self) -> bool {
        self.unexplained.is_empty()
    }

    pub fn summary(&self) -> String {
        let mut text = format!("{:8} the same\n", self.same);
        if !self.not_emulated.is_empty() {
            let names: Vec<_> = self.not_emulated.keys().map(String::as_str).collect();
            _ = writeln!(text, "{:8} not emulated: {}", self.not_emulated.values().sum::<usize>(), names.join(" "));
        }
        self.known.iter().for_each(|(reason, count)| _ = writeln!(text, "{count:8} {reason}"));
        self.unexplained.values().for_each(|(count, first)| _ = writeln!(text, "{count:8} UNEXPLAINED {first}"));
        text
    }
}
