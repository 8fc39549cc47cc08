//! The program ended itself. Its stack often says why.

use super::Case;
use crate::{Cause, Fault};

/// A runtime gets to `abort` within this many frames.
const SEARCHED_FRAMES: usize = 24;
const SEE_MESSAGE: &str = "the program's message on standard error says why";
const HEAP: (&str, &str) =
    ("the allocator found its heap damaged", "look for an earlier double free or overflow of a heap buffer");

/// How the names of a runtime's functions start, what one on the stack means, and what to do. The first row wins.
const REASONS: [(&[&str], (&str, &str)); 9] = [
    (
        &["__stack_chk_fail"],
        ("a buffer on the stack overflowed", "look at the arrays of the function that called __stack_chk_fail"),
    ),
    (&["__chk_fail"], ("a fortified function found a buffer too small", "check the size that is passed in this call")),
    (
        &["__assert_fail", "__assert_perror_fail", "__GI___assert_fail", "std::__glibcxx_assert_fail"],
        ("an assertion failed", "the program's message on standard error has the condition"),
    ),
    (
        &["__cxa_pure_virtual"],
        ("a pure virtual function was called", "look for an object that is not yet constructed, or already destroyed"),
    ),
    (
        &["__cxa_throw", "__cxa_rethrow", "std::rethrow_exception", "__cxa_call_terminate", "__clang_call_terminate"],
        ("a C++ exception was not caught", "catch it, or see the program's message on standard error for its type"),
    ),
    (
        &["std::terminate("],
        ("std::terminate was called", "see its caller, such as the destructor of a joinable thread"),
    ),
    (&["std::panicking::", "core::panicking::"], ("a Rust panic aborted the program", SEE_MESSAGE)),
    (
        &["std::sys::pal::unix::stack_overflow::", "std::sys::unix::stack_overflow::"],
        ("the runtime found its stack overflowed", "look for a recursion that doesn't end"),
    ),
    (&["malloc_printerr"], HEAP),
];

pub(super) fn diagnose(case: &Case<'_>) -> Fault {
    let is_on_stack = |start: &&str| case.functions().take(SEARCHED_FRAMES).any(|name| name.starts_with(start));
    let named = REASONS.iter().find(|(starts, _)| starts.iter().any(is_on_stack)).map(|(_, reason)| *reason);
    match named.or(is_in_allocator(case).then_some(HEAP)) {
        Some((reason, hint)) => case.fault(Cause::Abort, format!("the program aborted: {reason}"), hint),
        None => case.fault(
            Cause::Abort,
            "the program aborted",
            "see its message on standard error, and the caller of abort",
        ),
    }
}

/// In a stripped C library, only the allocator's entry points have names.
fn is_in_allocator(case: &Case<'_>) -> bool {
    let library = case.frames.iter().take_while(|frame| frame.system && !frame.is_signal());
    let mut names = library.filter_map(|frame| frame.function.as_deref());
    names.any(|name| matches!(name.trim_start_matches("__libc_"), "free" | "cfree" | "malloc" | "calloc" | "realloc"))
}
