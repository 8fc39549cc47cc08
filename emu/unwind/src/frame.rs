//! What a walk yields.

use std::fmt;

use crate::Registers;

/// A place in code. The two kinds are looked up differently, so they are never a bare number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodeAddress {
    /// The instruction that runs next: the first frame's pc, or one that a signal interrupted.
    Instruction(u64),
    /// Where a call will return. If the callee never does, this may already be another function.
    Return(u64),
}

impl CodeAddress {
    /// The address itself, without the Thumb bit or an authentication code.
    pub fn value(self) -> u64 {
        match self {
            Self::Instruction(address) | Self::Return(address) => address,
        }
    }

    /// The address at which to look up tables, symbols and lines: one inside the call, for a return address.
    pub fn for_lookup(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::Return(address) => address.wrapping_sub(1),
        }
    }
}

/// How a frame was found from the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// It is the frame that the walk began with.
    Registers,
    /// From the registers that Linux saved when it delivered a signal.
    Signal,
    /// From `.eh_frame`, or a table in its format.
    EhFrame,
    /// From `.debug_frame`.
    DebugFrame,
    /// From arm's `.ARM.exidx` and `.ARM.extab`.
    Exidx,
    /// From a frame record, or from the link register where the innermost function has made none yet.
    FramePointer,
    /// From reading the function's prologue or epilogue, where it has neither a table nor a frame pointer.
    Code,
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Registers => "registers",
            Self::Signal => "signal",
            Self::EhFrame => "eh-frame",
            Self::DebugFrame => "debug-frame",
            Self::Exidx => "exidx",
            Self::FramePointer => "frame-pointer",
            Self::Code => "code",
        })
    }
}

/// One activation of a function. Inlined functions have none: see [`crate::Module::locate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Where the function is.
    pub address: CodeAddress,
    /// How the frame was found.
    pub method: Method,
    /// Whether this is the trampoline that a signal handler returns to. The next frame is the interrupted one.
    pub is_signal: bool,
    /// The function's registers, as far as they are known.
    pub registers: Registers,
}

impl Frame {
    /// For trapbox itself.
    #[doc(hidden)]
    pub fn innermost(registers: Registers) -> Self {
        Self { address: CodeAddress::Instruction(registers.pc), method: Method::Registers, is_signal: false, registers }
    }

    /// Whether the function may be anywhere, its prologue and epilogue included, rather than at a call.
    pub(crate) fn is_interrupted(&self) -> bool {
        matches!(self.address, CodeAddress::Instruction(_))
    }
}

/// Why a frame has no caller. All but [`End::Outermost`] mean that the stack may go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum End {
    /// The frame is the first of its thread.
    #[error("this is the outermost frame")]
    Outermost,
    /// None of the permitted methods applies at this address.
    #[error("there is no unwind information for {0:#x}")]
    NoUnwindInfo(u64),
    /// The table that covers the frame is damaged, in the way described.
    #[error("the unwind table is damaged: {0}")]
    BadTable(String),
    /// The table needs this register, whose value was lost in a younger frame or never given.
    #[error("the unwind table needs {0}, whose value is unknown")]
    UnknownRegister(&'static str),
    /// The memory at this address is needed and can't be read.
    #[error("the stack can't be read at {0:#x}")]
    UnreadableMemory(u64),
    /// This return address does not lead to code: the stack or the table is corrupt.
    #[error("the return address {0:#x} does not lead to code")]
    BadReturnAddress(u64),
    /// The walk came back to a frame that it had already seen.
    #[error("the stack leads in a circle")]
    Cycle,
    /// The walk reached [`crate::Unwinder::max_frames`].
    #[error("the stack has too many frames")]
    TooDeep,
}

impl End {
    pub(crate) fn bad_table(reason: impl ToString) -> Self {
        Self::BadTable(reason.to_string())
    }
}
