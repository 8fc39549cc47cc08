use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Address, printable};

/// One function on a stack. An inlined function is a frame of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// The next instruction: in all but an innermost or interrupted frame, a return address.
    pub pc: Address,
    /// Demangled. A signal frame is named `<signal>`.
    pub function: Option<String>,
    /// A file's base name, or `[jit]`.
    pub module: Option<String>,
    /// The base name of the source file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// Whether the function was inlined into the next frame's.
    pub inlined: bool,
    /// How the frame was found.
    pub method: Method,
    /// Of `pc` in the module: its address in the file, or its distance from the start of the JIT page's mapping.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<Address>,
    /// The source file's whole path, as the debug information has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Whether it belongs to the system (libc, the dynamic loader, a language runtime) and not to the user.
    #[serde(default)]
    pub system: bool,
}

/// How a frame was found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// From pc or the link register.
    #[default]
    Registers,
    /// From `.eh_frame`.
    EhFrame,
    /// From `.debug_frame`.
    DebugFrame,
    /// From Arm's exception index table.
    Exidx,
    /// From the chain of frame pointers.
    FramePointer,
    /// From the context in a signal frame.
    Signal,
    /// From the calls that replay saw.
    Recorded,
    /// From reading the function's prologue or epilogue.
    Code,
    /// Written by a later release, and read by this one.
    #[serde(other)]
    Unknown,
}

impl Frame {
    /// The module of generated code.
    pub(crate) const JIT: &str = "[jit]";
    /// The function of a signal frame.
    pub(crate) const SIGNAL: &str = "<signal>";

    pub(crate) fn is_jit(&self) -> bool {
        self.module.as_deref() == Some(Self::JIT)
    }

    pub(crate) fn is_signal(&self) -> bool {
        self.function.as_deref() == Some(Self::SIGNAL)
    }

    /// The function, or else the most exact place known.
    pub(crate) fn name(&self) -> String {
        let name = match (&self.function, &self.module, self.offset) {
            (Some(function), ..) => function.clone(),
            (None, Some(module), Some(offset)) => format!("{module}+{offset}"),
            (None, Some(module), None) => format!("{} in {module}", self.pc),
            (None, None, _) => self.pc.to_string(),
        };
        printable(&name).into_owned()
    }

    pub(crate) fn source(&self) -> Option<String> {
        let file = printable(self.file.as_ref()?);
        Some(self.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
    }
}

/// What runs before `main` is the same in every program. `None` where the stack has no `main`.
pub(super) fn up_to_main(frames: &[Frame]) -> Option<&[Frame]> {
    frames.iter().rposition(|frame| frame.function.as_deref() == Some("main")).map(|main| &frames[..=main])
}

/// As a sentence names it: `main at thunk.c:44`.
impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.name())?;
        match (self.source(), &self.function, &self.module) {
            (Some(source), ..) => write!(out, " at {source}"),
            (None, Some(_), Some(module)) => write!(out, " in {}", printable(module)),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&super::fault::json_name(self))
    }
}

impl std::str::FromStr for Method {
    type Err = crate::Error;

    fn from_str(name: &str) -> Result<Self, crate::Error> {
        let choices = [
            (Self::EhFrame, "eh-frame"),
            (Self::DebugFrame, "debug-frame"),
            (Self::Exidx, "exidx"),
            (Self::FramePointer, "frame-pointer"),
            (Self::Code, "code"),
            (Self::Signal, "signal"),
            (Self::Recorded, "recorded"),
            (Self::Registers, "registers"),
        ];
        crate::ground::names::choose("unwind method", name, &choices)
    }
}
