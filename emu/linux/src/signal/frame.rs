//! What the signal frames of all architectures have in common.

use trapbox_isa::Cpu;
use trapbox_machine::Access;

use super::{Action, ActionFlags, SignalInfo, SignalSet, SignalSource, SignalStack};

pub(crate) const OVERFLOWS_SIGNAL_STACK: &str = "its frame would overflow the signal stack";

/// What goes into a signal frame, beside the registers.
pub(crate) struct Delivery<'k> {
    pub info: SignalInfo,
    pub action: Action,
    /// The frame ends at or below this address.
    pub below: u64,
    /// To be restored when the handler returns.
    pub mask: SignalSet,
    pub stack: SignalStack,
    /// Whether the interrupted code ran on `stack`.
    pub is_nested: bool,
    /// Whether the handler moves onto it.
    pub switches_stack: bool,
    /// For a memory fault: whether the page tables had an entry, which forbade the access.
    pub is_page_present: bool,
    pub vdso: u64,
    pub cpu: &'k Cpu,
}

impl Delivery<'_> {
    pub fn restorer(&self) -> Option<u64> {
        self.action.flags.contains(ActionFlags::RESTORER).then_some(self.action.restorer)
    }

    pub fn wants_info(&self) -> bool {
        self.action.flags.contains(ActionFlags::SIGINFO)
    }

    /// The address and access of the memory fault that is being delivered.
    pub fn memory_fault(&self) -> Option<(u64, Access)> {
        match self.info.source {
            SignalSource::Fault { address, access } => Some((address, access?)),
            _ => None,
        }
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
pub(crate) mod generic {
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
