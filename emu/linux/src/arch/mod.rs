//! What differs in Linux from one architecture to the next.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

pub(crate) use arm::SYSCALLS as ARM_SYSCALLS;
pub(crate) use riscv64::SYSCALLS as RISCV64_SYSCALLS;
use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Registers, Slot};
pub(crate) use x86_64::SYSCALLS as X86_64_SYSCALLS;

use crate::{
    Errno,
    signal::{Action, ActionFlags, SignalInfo, SignalSet, SignalStack},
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
    /// Whether a program without `PT_GNU_STACK` gets an executable stack.
    pub executable_stack: bool,
    /// The instructions of `[vdso]`. There is none if this is empty.
    pub vdso: &'static [u32],
    /// Runs of instructions, by address, in a page that every process has above its own addresses.
    pub fixed_code: &'static [(u64, &'static [u32])],

    pub min_signal_stack: u64,
    /// Turns the interrupted registers into the handler's. `None` where the handler would have no way back.
    pub push_frame: fn(&Delivery<'_>, &mut Registers) -> Option<Frame>,
    /// Restores the registers from the frame that they point to.
    pub pop_frame: fn(&mut Call<'_>, &mut Registers) -> Result<SavedContext, Errno>,
}

pub(crate) fn abi(arch: Arch) -> &'static Abi {
    match arch {
        Arch::Riscv64 => &riscv64::ABI,
        Arch::Aarch64 => &aarch64::ABI,
        Arch::Arm => &arm::ABI,
        Arch::X86_64 => &x86_64::ABI,
    }
}

/// What goes into a signal frame, beside the registers.
pub(crate) struct Delivery<'k> {
    pub info: SignalInfo,
    pub action: Action,
    /// The frame ends at or below this address.
    pub below: u64,
    /// To be restored when the handler returns.
    pub mask: SignalSet,
    pub stack: SignalStack,
    pub vdso: u64,
    pub cpu: &'k Cpu,
}

impl Delivery<'_> {
    fn restorer(&self) -> Option<u64> {
        self.action.flags.contains(ActionFlags::RESTORER).then_some(self.action.restorer)
    }

    fn wants_info(&self) -> bool {
        self.action.flags.contains(ActionFlags::SIGINFO)
    }

    /// The address and access of the memory fault that is being delivered.
    fn memory_fault(&self) -> Option<(u64, trapbox_machine::Access)> {
        match self.info.source {
            crate::SignalSource::Fault { address, access } => Some((address, access?)),
            _ => None,
        }
    }

    /// Whether a page was there, and its protection forbade the access.
    fn is_protection_fault(&self) -> bool {
        self.info.code_name() == Some("SEGV_ACCERR")
    }
}

pub(crate) struct Frame {
    /// They belong at the handler's stack pointer.
    pub bytes: Vec<u8>,
    /// What the handler returns to.
    pub trampoline: u64,
}

/// What a signal frame restores, beside the registers.
pub(crate) struct SavedContext {
    pub mask: SignalSet,
    pub stack: Option<SignalStack>,
}

/// The start of riscv64's and aarch64's frames, which is Linux's generic one: `siginfo_t`, then `ucontext_t` up to
/// its registers.
mod generic {
    use super::{Delivery, SavedContext, SignalSet, SignalStack};
    use crate::{
        abi::{Decoder, Encoder},
        signal::SIGINFO_SIZE,
    };

    pub const UCONTEXT: usize = SIGINFO_SIZE;
    pub const MCONTEXT: usize = UCONTEXT + 176;

    pub fn encode_head(delivery: &Delivery<'_>) -> Encoder {
        let arch = delivery.cpu.arch();
        let fields = Encoder::new(arch).bytes(&delivery.info.encode(arch)).words([0, 0]);
        delivery.stack.encode(fields).u64(delivery.mask.0).pad_to(MCONTEXT)
    }

    pub fn decode_head(fields: &mut Decoder) -> SavedContext {
        let stack = Some(SignalStack::decode(fields.seek(UCONTEXT + 16)));
        let mask = SignalSet(fields.u64());
        fields.seek(MCONTEXT);
        SavedContext { mask, stack }
    }
}
