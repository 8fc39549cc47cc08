use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Address, Frame};

/// The diagnosis of a trap or a failed check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fault {
    /// Why it happened.
    pub cause: Cause,
    /// The extension that the instruction needs.
    pub extension: Option<String>,
    /// The register that a check found wrong.
    pub register: Option<String>,
    /// The instruction that faulted.
    pub pc: Address,
    /// The address that couldn't be reached.
    pub address: Option<Address>,
    /// The instruction's bytes, in memory order, in hex.
    pub bytes: Option<String>,
    /// The instruction, in the assembler's syntax.
    pub instruction: Option<String>,
    /// What happened, in one line.
    pub summary: String,
    /// What to do about it.
    pub hint: String,
    /// The instruction to blame, where that isn't the one that faulted.
    pub origin: Option<Frame>,
    /// The evidence, a sentence each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// The mapping that holds `address`, or else `pc`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Mapping>,
    /// Who mapped, wrote, protected and flushed the page involved, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PageEvent>,
    /// The thread's last branches, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Jump>,
    /// Generated code that jumped to `pc`, up to the jump, or that makes sense with its bytes swapped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_code: Vec<super::Instruction>,
}

impl Fault {
    pub(crate) fn new(cause: Cause, pc: u64, summary: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            cause,
            extension: None,
            register: None,
            pc: Address(pc),
            address: None,
            bytes: None,
            instruction: None,
            summary: summary.into(),
            hint: hint.into(),
            origin: None,
            details: Vec::new(),
            mapping: None,
            history: Vec::new(),
            branches: Vec::new(),
            related_code: Vec::new(),
        }
    }
}

/// Why a guest trapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// A valid instruction, but not on this CPU.
    MissingExtension,
    /// An instruction that is denied to user code.
    Privileged,
    /// `ud2`, `udf`, `brk`, `ebreak` or `unimp`, placed on purpose.
    DeliberateTrap,
    /// Generated code that makes sense once its bytes are swapped.
    ByteOrder,
    /// Thumb code entered as ARM, or the reverse.
    WrongMode,
    /// No instruction: data, zeros, or the middle of another.
    Undefined,
    /// A fetch from a page without execute permission.
    NotExecutable,
    /// A fetch from an unmapped address.
    BadJump,
    /// An indirect branch to something other than a landing pad.
    BranchTarget,
    /// A pointer that failed authentication was used.
    PointerAuth,
    /// A load or store where nothing is mapped, or past the end of a mapped file.
    Unmapped,
    /// A load or store that the page's protection forbids.
    Protection,
    /// The stack is used up.
    StackOverflow,
    /// An address that the instruction needs aligned.
    Misaligned,
    /// An integer division by zero or with a quotient too large, or an unmasked floating-point exception.
    Divide,
    /// The program called `abort`.
    Abort,
    /// Bytes were run that were written and not flushed.
    StaleCode,
    /// The calling convention was broken.
    Abi,
    /// A page is writable and executable at once.
    Wx,
    /// Unwind tables disagree with the true call stack.
    Cfi,
    /// trapbox's gap, not the guest's fault.
    NotEmulated,
    /// Written by a later release, and read by this one.
    #[serde(other)]
    Unknown,
}

/// A range of the guest's address space.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mapping {
    /// Its first address.
    pub start: Address,
    /// The address after its last.
    pub end: Address,
    /// Such as `r-x`.
    pub prot: String,
    /// A file's base name, or `[jit]`, `[anon]`, `[heap]` or `[stack]`.
    pub name: String,
}

/// Something that was done to a page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageEvent {
    /// The kind of thing.
    pub action: PageAction,
    /// Such as `mprotect(0x3ff7fd0001, 4096, r-x)`.
    pub what: String,
    /// The innermost frame that is the user's. `None` where the sandbox's owner did it.
    pub by: Option<Frame>,
    /// Where it failed: the errno, with the reason if that is known.
    pub error: Option<String>,
}

/// The kinds of [`PageEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PageAction {
    /// `mmap` or `mremap`.
    Map,
    /// Stores, or a syscall that filled it.
    Write,
    /// `mprotect`.
    Protect,
    /// A flush of the instruction cache.
    Flush,
    /// `munmap`.
    Unmap,
    /// Written by a later release, and read by this one.
    #[serde(other)]
    Unknown,
}

/// A branch that was taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Jump {
    /// `call`, `return` or `jump`.
    pub kind: String,
    /// The branch instruction.
    pub from: Frame,
    /// Where it led.
    pub to: Frame,
}

/// The name that a unit variant has in JSON.
pub(super) fn json_name(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&json_name(self))
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}-{} ({})", self.name, self.start, self.end, self.prot)
    }
}

impl fmt::Display for PageEvent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.what)?;
        if let Some(by) = &self.by {
            write!(out, " by {by}")?;
        }
        self.error.iter().try_for_each(|error| write!(out, " failed with {error}"))
    }
}
