//! One line of a trace, as JSON and as text.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use trapbox_linux::ThreadId;

use super::places::Location;
use crate::{
    Frame,
    report::{Address, Step, printable},
};

/// The version of the JSON form. Fields and kinds may be added within a version.
const SCHEMA: u32 = 1;
/// Deeper calls are numbered, not indented further.
const DEEPEST_INDENT: usize = 40;

#[derive(Serialize)]
pub(super) struct Line<'a> {
    schema: u32,
    instructions: u64,
    thread: u32,
    #[serde(flatten)]
    record: Record<'a>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(super) enum Record<'a> {
    Syscall {
        name: Option<&'static str>,
        number: u64,
        args: [Address; 6],
        /// In decimal. `None` where the syscall didn't return.
        result: Option<String>,
        error: Option<&'static str>,
        text: String,
    },
    Signal {
        signal: String,
        si_code: String,
        address: Option<Address>,
        sender: Option<u32>,
    },
    Call {
        depth: usize,
        #[serde(flatten)]
        callee: &'a Location,
        /// Whether it was entered by a jump, and takes its caller's place.
        tail: bool,
    },
    Return {
        depth: usize,
        #[serde(flatten)]
        callee: &'a Location,
        /// The first result register. `None` where `longjmp` or an exception left the function.
        value: Option<Address>,
    },
    Instruction {
        #[serde(flatten)]
        step: Step,
        #[serde(flatten)]
        location: &'a Location,
    },
    Break {
        place: &'a str,
        hit: u64,
        registers: &'a BTreeMap<String, String>,
        frames: &'a [Frame],
        unwind_end: Option<&'a str>,
        /// The registers and frames, for people.
        #[serde(skip)]
        state: String,
    },
}

impl<'a> Line<'a> {
    pub fn new(instructions: u64, thread: ThreadId, record: Record<'a>) -> Self {
        Self { schema: SCHEMA, instructions, thread: thread.0, record }
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.record {
            Record::Syscall { text, .. } => out.write_str(&printable(text)),
            Record::Signal { signal, si_code, address, sender } => {
                write!(out, "--- {signal} {{si_signo={signal}, si_code={si_code}")?;
                address.iter().try_for_each(|address| write!(out, ", si_addr={address}"))?;
                sender.iter().try_for_each(|pid| write!(out, ", si_pid={pid}"))?;
                write!(out, "}} ---")
            }
            Record::Call { depth, callee, tail } => {
                write!(out, "{}-> {callee}{}", Indent(*depth), if *tail { " (tail call)" } else { "" })
            }
            Record::Return { depth, callee, value: Some(value) } => {
                write!(out, "{}<- {callee} = {value}", Indent(*depth))
            }
            Record::Return { depth, callee, value: None } => write!(out, "{}<- {callee} (unwound)", Indent(*depth)),
            Record::Instruction { step: Step { code, changes }, location } => {
                write!(out, "{:>8} {} {:28} ", self.instructions, code.pc, location.to_string())?;
                let width = if changes.is_empty() { 0 } else { 32 };
                write!(out, "{:width$}", printable(&code.instruction))?;
                let mut separators = std::iter::once(" ;").chain(std::iter::repeat(","));
                changes
                    .iter()
                    .zip(&mut separators)
                    .try_for_each(|(it, mark)| write!(out, "{mark} {} = {}", it.place, it.value))
            }
            Record::Break { place, hit, state, .. } => write!(out, "break {}, hit {hit}: {state}", printable(place)),
        }
    }
}

struct Indent(usize);

impl fmt::Display for Indent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:1$}", "", 2 * self.0.min(DEEPEST_INDENT))?;
        if self.0 > DEEPEST_INDENT { write!(out, "[{}] ", self.0) } else { Ok(()) }
    }
}
