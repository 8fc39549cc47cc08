//! The report: one model, with a rendering for people, one for programs and one for snapshot tests.

mod address;
mod fault;
mod fold;
mod frame;
mod outcome;
mod printable;
mod snapshot;
mod steps;
mod style;
mod text;

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
pub(crate) use trapbox_loader::hex;

pub use address::Address;
pub use fault::{Cause, Fault, Jump, Mapping, PageAction, PageEvent};
pub use frame::{Frame, Method};
pub use outcome::Outcome;
pub(crate) use printable::{json, json_line, printable};
pub use steps::{Buffer, Change, Instruction, Step, StubCall};
pub(crate) use style::Style;
pub(crate) use text::stack_text;

use crate::{Arch, Error};

/// The version of the JSON form. Fields may be added within a version; none is removed or changes its meaning.
const SCHEMA: u32 = 1;

/// The [`Report::unwind_end`] of a stack that is whole.
pub(crate) const OUTERMOST: &str = "outermost";

/// How a run or a call ended, and all that is known about why.
///
/// `Display` gives the [snapshot](Self::snapshot) rendering, so a report can go straight into
/// `insta::assert_snapshot!`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON form.
    pub schema: u32,
    /// The guest's architecture.
    pub arch: Arch,
    /// The CPU profile.
    pub cpu: String,
    /// The seed of randomness and schedule.
    pub seed: u64,
    /// Instructions retired by all threads; for a call, during that call.
    pub instructions: u64,
    /// Whether the report is on a core file. Then `seed` and `instructions` are unknown, and zero.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_core: bool,
    /// How it ended.
    pub outcome: Outcome,
    /// The diagnosis, where an instruction or a check is the reason.
    pub fault: Option<Fault>,
    /// The stack of the thread that stopped, innermost first.
    pub frames: Vec<Frame>,
    /// Why the stack ends where it does: `outermost` where it is whole.
    pub unwind_end: Option<String>,
    /// The registers of the thread that stopped, by name, in hex.
    pub registers: BTreeMap<String, String>,
    /// Every live thread, where there is more than one or the run ended in a deadlock.
    pub threads: Vec<Thread>,
    /// Calls to stubs, in order.
    pub calls: Vec<StubCall>,
    /// What else is worth knowing: unknown syscalls, crashed children, what the report lacks.
    pub notes: Vec<String>,
    /// The instructions around pc.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<Instruction>,
    /// Each instruction that a raw thunk executed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// A call's buffer arguments, as it left them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buffers: Vec<Buffer>,
    /// Child processes that crashed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Child>,
    /// Standard output, where it was captured. Bytes that aren't UTF-8 are written as `\xNN`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stdout: String,
    /// Standard error, in the same way.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

/// One thread at the end of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Thread {
    /// As `gettid` returns it.
    pub id: u32,
    /// Of its process.
    pub pid: u32,
    /// As in `/proc/self/comm`.
    pub name: String,
    /// What it is blocked on.
    pub waiting_for: Option<String>,
    /// Its stack, innermost first.
    pub frames: Vec<Frame>,
    /// Why the stack ends where it does.
    pub unwind_end: Option<String>,
}

/// A child process that crashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Child {
    /// Its process id.
    pub pid: u32,
    /// As in `/proc/self/comm`.
    pub name: String,
    /// The signal that ended it.
    pub outcome: Outcome,
    /// The diagnosis.
    pub fault: Option<Fault>,
    /// The stack of the thread that crashed.
    pub frames: Vec<Frame>,
}

impl Report {
    pub(crate) fn new(cpu: &trapbox_isa::Cpu, seed: u64, instructions: u64, outcome: Outcome) -> Self {
        Self {
            schema: SCHEMA,
            arch: Arch::of(cpu.arch()),
            cpu: cpu.name().to_owned(),
            seed,
            instructions,
            from_core: false,
            outcome,
            fault: None,
            frames: Vec::new(),
            unwind_end: None,
            registers: BTreeMap::new(),
            threads: Vec::new(),
            calls: Vec::new(),
            notes: Vec::new(),
            code: Vec::new(),
            steps: Vec::new(),
            buffers: Vec::new(),
            children: Vec::new(),
            stdout: String::new(),
            stderr: String::new(),
        }
    }

    /// Reads a report that [`Self::json`] wrote. Of a later release's, fields that this one doesn't know are dropped,
    /// and such causes, outcomes, methods and actions become `Unknown`.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        let invalid = |error| Error::invalid(format!("not a trapbox report: {error}"));
        let json = json.trim_start_matches('\u{feff}');
        match serde_json::from_str(json).map_err(invalid)? {
            Versioned { schema: SCHEMA } => serde_json::from_str(json).map_err(invalid),
            Versioned { schema } => {
                Err(Error::invalid(format!("the report has schema {schema}, and this trapbox reads only {SCHEMA}")))
            }
        }
    }

    /// For people: what happened, why, where, and what to do.
    pub fn text(&self) -> String {
        self.styled_text(Style::Plain)
    }

    /// Complete, and identical for the same files, options and seed.
    pub fn json(&self) -> String {
        json(self)
    }

    /// Without what a rebuild or another machine changes: addresses, counts, registers, host paths, and frames
    /// inside system libraries.
    pub fn snapshot(&self) -> String {
        self.to_string()
    }

    /// The status that the `trapbox` command would exit with.
    pub fn exit_status(&self) -> u8 {
        self.outcome.exit_status()
    }

    /// What the called function returned, as a number. `None` where it didn't return, or the value is no `T`.
    pub fn returned<T: FromStr>(&self) -> Option<T> {
        match &self.outcome {
            Outcome::Return { value } => value.as_ref()?.parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn styled_text(&self, style: Style) -> String {
        fmt::from_fn(|out| text::write(out, self, style)).to_string()
    }

    pub(crate) fn set_registers(&mut self, registers: &trapbox_machine::Registers) {
        let rows = self.arch.machine().registers().iter();
        self.registers = rows.map(|row| (row.name.to_owned(), format!("{:#x}", registers.get(row.slot)))).collect();
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        snapshot::write(out, self)
    }
}

/// A file, as reports name it.
pub(crate) fn base_name(path: &[u8]) -> String {
    String::from_utf8_lossy(path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)).into_owned()
}

/// Keeps what is UTF-8, and writes other bytes as `\xNN`.
pub(crate) fn guest_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}
