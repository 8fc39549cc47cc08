//! Runs the same cases on several machines, and sorts the differences.

use std::{
    collections::BTreeMap,
    fmt::{self, Write as _},
    io::{Seek, Write},
    process::Command,
};

use trapbox_isa::Cpu;
use trapbox_machine::Mode;

use super::{
    known,
    state::{self, Case, Outcome, SIGNAL, word_name},
};
use crate::random_code::{Chance, Encodings, modes};

/// trapbox's exit status for an instruction that it doesn't emulate.
const NOT_EMULATED: i32 = 125;
/// Cases for one process. An instruction that isn't emulated ends it, and the rest are written again.
const BATCH: usize = 250;

pub struct Cases {
    /// What the data pages hold before each case.
    pub image: Vec<u8>,
    pub cases: Vec<Case>,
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
        Self { image: state::image(&mut chance), cases }
    }

    /// What each case does under this command, which runs the harness. `None` where the machine gives up.
    pub fn run(&self, cases: &[&Case], command: &mut Command) -> Vec<Option<Outcome>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < cases.len() {
            let batch = cases[outcomes.len()..].iter().copied().take(BATCH);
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
                _ if errors.contains("qemu: unhandled CPU exception")
                    || errors.contains("qemu: Unsupported SemiHosting") =>
                {
                    outcomes.push(None)
                }
                _ => {
                    let case = cases.get(outcomes.len()).copied().map(describe);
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
    pub image: &'a [u8],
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

/// One case, what trapbox did with it, and what a judge did. `None` where trapbox doesn't emulate it.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub case: &'a Case,
    pub ours: Option<Outcome>,
    pub theirs: Outcome,
}

pub enum Ruling {
    Same,
    Known(&'static str),
    Unexplained(String),
}

pub struct Tally<'a> {
    judge: Judge,
    image: &'a [u8],
    /// Those that passed, for faults to be planted in.
    pub passed: Vec<Trial<'a>>,
    same: usize,
    known: BTreeMap<&'static str, usize>,
    /// By mnemonic: how many, and the first.
    unexplained: BTreeMap<String, (usize, String)>,
}

impl<'a> Tally<'a> {
    pub fn new(judge: Judge, image: &'a [u8]) -> Self {
        Self { judge, image, passed: Vec::new(), same: 0, known: BTreeMap::new(), unexplained: BTreeMap::new() }
    }

    pub fn rule(&self, Trial { case, ours, theirs }: Trial<'_>) -> Ruling {
        let Some(ours) = ours else { return self.rule_on_declining(case) };
        let mut difference = Difference { judge: self.judge, case, image: self.image, ours, theirs };
        known::ignore_illegal_code(&mut difference);
        if difference.ours == difference.theirs {
            return Ruling::Same;
        }
        known::explain(&mut difference).map_or_else(|| Ruling::Unexplained(difference.to_string()), Ruling::Known)
    }

    fn rule_on_declining(&self, case: &Case) -> Ruling {
        let unexplained = || Ruling::Unexplained(format!("{} is not emulated", describe(case)));
        known::explain_declining(case, self.image).map_or_else(unexplained, Ruling::Known)
    }

    pub fn add(&mut self, trial: Trial<'a>) {
        let ruling = self.rule(trial);
        if !matches!(ruling, Ruling::Unexplained(_)) {
            self.passed.push(trial);
        }
        self.count(trial.case, ruling);
    }

    pub fn add_not_emulated(&mut self, case: &Case) {
        self.count(case, self.rule_on_declining(case));
    }

    fn count(&mut self, case: &Case, ruling: Ruling) {
        match ruling {
            Ruling::Same => self.same += 1,
            Ruling::Known(reason) => self.set_aside(reason),
            Ruling::Unexplained(text) => {
                self.unexplained.entry(case.encoding.mnemonic().to_owned()).or_insert((0, text)).0 += 1;
            }
        }
    }

    pub fn set_aside(&mut self, reason: &'static str) {
        *self.known.entry(reason).or_default() += 1;
    }

    /// Excuses must stay the exception: a run in which most cases need one has compared too little.
    pub fn passes(&self) -> bool {
        self.unexplained.is_empty() && self.same > 2 * self.known.values().sum::<usize>()
    }

    pub fn summary(&self) -> String {
        let mut text = format!("{:8} the same\n", self.same);
        self.known.iter().for_each(|(reason, count)| _ = writeln!(text, "{count:8} {reason}"));
        self.unexplained.values().for_each(|(count, first)| _ = writeln!(text, "{count:8} UNEXPLAINED {first}"));
        text
    }
}
