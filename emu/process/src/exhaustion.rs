//! The last resort under `ulimit -v` or `-d`: status 125 and a message, where an allocation fails.
//!
//! Rust then aborts, Unicorn calls `exit(1)` or uses the null pointer, and a stack that can't grow gives SIGSEGV. Each
//! would pass for the guest's own status. The sandbox ends most such runs before that, with a report.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    io, mem, ptr,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use trapbox_machine::{Memory, memory::address_space_cap};

const MESSAGE: &str = "trapbox: out of memory: raise `ulimit -v` or `-d`, or lower --max-memory or --jobs\n";
const STATUS: c_int = 125;

/// With less room than this, want of memory is taken for the cause of a crash. Zero while nothing is watched.
static SCARCE: AtomicUsize = AtomicUsize::new(0);
/// The standard library's, which tells of stack overflows.
static EARLIER_SEGV_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

/// For as long as it lives, the process is not meant to end.
pub struct MemoryWatch(());

impl MemoryWatch {
    /// `None` where there is no cap.
    pub fn start() -> Option<Self> {
        SCARCE.store((address_space_cap()? / 16) as usize, Relaxed);
        // SAFETY: zeros are a valid `sigaction`, and the handlers make only async-signal-safe calls.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            let mut earlier = action;
            action.sa_sigaction = on_crash as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
            libc::sigaction(libc::SIGABRT, &raw const action, ptr::null_mut());
            libc::sigaction(libc::SIGSEGV, &raw const action, &raw mut earlier);
            EARLIER_SEGV_ACTION.get_or_init(|| earlier);
            libc::atexit(leave_if_exhausted);
        }
        Some(Self(()))
    }
}

impl Drop for MemoryWatch {
    fn drop(&mut self) {
        SCARCE.store(0, Relaxed);
    }
}

extern "C" fn leave_if_exhausted() {
    let was_refused = io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    let scarce = SCARCE.load(Relaxed);
    if scarce > 0 && (was_refused || !Memory::host_has_room_for(scarce)) {
        // SAFETY: the pointer and the length are those of a constant.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(STATUS);
        }
    }
}

/// Where this returns, the crash takes its usual course: `abort` raises its signal again, and a fault comes again.
extern "C" fn on_crash(signal: c_int) {
    leave_if_exhausted();
    if let Some(earlier) = EARLIER_SEGV_ACTION.get().filter(|_| signal == libc::SIGSEGV) {
        // SAFETY: it is an action that `sigaction` itself has filled in.
        unsafe { libc::sigaction(signal, earlier, ptr::null_mut()) };
    }
}
