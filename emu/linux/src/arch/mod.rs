//! What differs in Linux from one architecture to the next.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use std::ops::Range;

pub(crate) use arm::SYSCALLS as ARM_SYSCALLS;
pub(crate) use riscv64::SYSCALLS as RISCV64_SYSCALLS;
use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Registers, Slot};
pub(crate) use x86_64::SYSCALLS as X86_64_SYSCALLS;

use crate::{
    Errno,
    signal::frame::{Delivery, Frame, SavedContext},
    syscall::Call,
};

pub(crate) struct Abi {
    /// What `uname -m` prints.
    pub machine: fn(&Cpu) -> &'static str,
    /// Registers are indices into [`Registers::gpr`].
    pub syscall_number: usize,
    pub syscall_arguments: [usize; 6],
    pub syscall_result: usize,
    /// Outside Thumb state.
    pub syscall_length: u64,
    /// Which of `clone`'s arguments are the thread pointer and the address of the child's id.
    pub clone_arguments: (usize, usize),
    pub thread_pointer: Slot,

    /// Each choice of `--va-bits` with the end of the addresses that a process gets. The first is the default.
    pub address_sizes: &'static [(u32, u64)],
    /// Where position-independent programs go, from the end of the addresses.
    pub program_base: fn(u64) -> u64,
    /// Whether a program without `PT_GNU_STACK` may execute all that it may read.
    pub reads_imply_execution: bool,
    /// Whether a page that has only `PROT_EXEC` can't be read.
    pub has_execute_only_pages: bool,
    /// Where `MAP_32BIT` puts mappings. `None` where the flag means nothing.
    pub low_addresses: Option<Range<u64>>,
    /// The instructions of `[vdso]`. There is none if this is empty.
    pub vdso: &'static [u32],
    /// Runs of instructions, by address, in a page that every process has above its own addresses.
    pub fixed_code: &'static [(u64, &'static [u32])],

    pub min_signal_stack: u64,
    /// Whether `struct sigaction` has `sa_restorer`.
    pub has_restorer: bool,
    /// The `si_code` for the floating-point exception that has just trapped. `None` where none can trap.
    pub float_code: fn(&Registers) -> Option<i32>,
    /// Turns the interrupted registers into the handler's, or says why it can't.
    pub push_frame: fn(&Delivery<'_>, &mut Registers) -> Result<Frame, &'static str>,
    /// Restores the registers from the frame that they point to.
    pub pop_frame: fn(&mut Call<'_>, &mut Registers) -> Result<SavedContext, Errno>,

    /// Whether `struct semid64_ds` has an unused word after each time.
    pub pads_semaphore_times: bool,
    /// Whether the syscalls on user and group ids that lack the suffix `32` date from 16-bit ids.
    pub has_short_ids: bool,
    /// Whether the top byte of a data address is ignored.
    pub has_tagged_addresses: bool,
    /// Whether `membarrier`'s `SYNC_CORE` flushes the instruction caches too.
    pub sync_core_flushes: bool,
}

/// In the order of `Arch::ALL`.
static ABIS: [&Abi; 4] = [&riscv64::ABI, &aarch64::ABI, &arm::ABI, &x86_64::ABI];

pub(crate) fn abi(arch: Arch) -> &'static Abi {
    ABIS[arch as usize]
}
