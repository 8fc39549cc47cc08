//! CPU profiles, instruction classification and disassembly for trapbox.
//!
//! A [`Cpu`] is a set of extensions. That one set decides which instructions are legal ([`Cpu::legality`]), and all
//! that a guest can ask about its processor. What an instruction does is for `trapbox_semantics` to say.

#![forbid(unsafe_code)]

mod alignment;
mod arch;
mod bits;
mod caches;
mod cpu;
mod decode;
mod describe;
mod disassemble;
mod extension;
mod parse;
mod rules;
mod signal;
mod trap;

pub use alignment::{AlignmentRule, alignment_rules, misaligned_address};
pub use arch::{
    aarch64::{bti, identity as aarch64_identity, pauth},
    arm::{COUNTER_HERTZ as ARM_COUNTER_HERTZ, condition, coprocessor_word as arm_coprocessor_word},
    riscv64,
};
pub use caches::{Replacement, replacement};
pub use cpu::{Cpu, System, profiles};
pub use decode::{Class, Route, Shape, classify};
pub use describe::{Branch, Condition, Description, Extent, MemoryOperand, Operation, describe};
pub use disassemble::{Instruction, Reader, disassemble, disassemble_run};
pub use parse::CpuError;
pub use rules::strip_pointer;
pub use signal::{TrapSignal, signal_for};
pub use trap::Trap;

/// What engines and front ends need to know of x86_64 alone.
pub mod x86_64 {
    pub use crate::arch::x86_64::{
        encoding::{extension, opcode, prefixes},
        identity::{TSC_HERTZ, cpuid},
    };
}
