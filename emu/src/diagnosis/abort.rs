//! The program ended itself. Its stack often says why.

use super::Case;
use crate::{Cause, Fault};

/// A part of a function's name, what it means, and what to do.
const REASONS: [(&str, &str, &str); 7] = [
    (
        "__stack_chk_fail",
        "a buffer on the stack overflowed",
        "look at the arrays of the function that called __stack_chk_fail",
    ),
    ("__chk_fail", "a fortified function found a buffer too small", "check the size that is passed in this call"),
    ("assert_fail", "an assertion failed", "the program's message on standard error has the condition"),
    (
        "terminate",
        "a C++ exception was not caught",
        "catch it, or see the program's message on standard error for its type",
    ),
    ("panic", "a Rust panic aborted the program", "the program's message on standard error says why"),
    ("stack_overflow", "the runtime found its stack overflowed", "look for a recursion that doesn't end"),
    (
        "malloc_printerr",
        "the allocator found its heap damaged",
        "look for an earlier double free or overflow of a heap buffer",
    ),
];

pub(super) fn diagnose(case: &Case<'_>) -> Fault {
    let names: Vec<_> = case.frames.iter().take(24).filter_map(|frame| frame.function.as_deref()).collect();
    match REASONS.iter().find(|(part, ..)| names.iter().any(|name| name.contains(part))) {
        Some((_, reason, hint)) => case.fault(Cause::Abort, format!("the program aborted: {reason}"), *hint),
        None => case.fault(
            Cause::Abort,
            "the program aborted",
            "see its message on standard error, and the caller of abort",
        ),
    }
}
