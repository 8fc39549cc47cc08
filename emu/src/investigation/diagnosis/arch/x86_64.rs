use trapbox_isa::{Operation, Trap};
use trapbox_machine::{Access, Exception, FaultKind, MemoryFault, Mode};

use super::{Case, Encoding, Swap, Symptom, Table};
use crate::{
    Cause, Fault,
    investigation::diagnosis::{data, diagnose_trap, fetch, instruction},
};

const TRAP_FLAG: u64 = 1 << 8;

pub(super) static TABLE: Table = Table {
    encoding: |_| &ENCODING,
    mode_of_branch: |_, _| Mode::Standard,
    wrong_mode: |_| None,
    diagnose,
    privileged_hints: &[(Operation::Halt, "hlt usually marks a place that must not be reached: see how it was")],
    flush: "nothing, on this architecture",
};

static ENCODING: Encoding = Encoding {
    swaps: &[Swap::units::<4>(), Swap::units::<8>()],
    is_dense: true,
    trapping_zeros: None,
    is_unconditional: |_| true,
};

fn diagnose(case: &Case<'_>, symptom: &Symptom) -> Option<Fault> {
    match *symptom {
        // Zeros are `add [rax], al`, and so fault as a store.
        Symptom::Trap(Trap::Memory(fault)) if fault.access != Access::Fetch && case.has_zeros(4) => {
            Some(instruction::undefined(case))
        }
        // The CPU raises the same fault for both, and the pointer is the greater mistake.
        Symptom::Trap(Trap::Exception(Exception::Misaligned { address })) if !is_canonical(address) => {
            let fault = MemoryFault { address, access: Access::Read, kind: FaultKind::Unmapped };
            Some(not_canonical(data::diagnose(case, fault, "access to")))
        }
        // As a real CPU's core has it: pc is still at the branch.
        Symptom::Trap(Trap::Memory(MemoryFault { address, access: Access::Fetch, .. }))
            if !is_canonical(address) && is_canonical(case.pc()) =>
        {
            Some(not_canonical(fetch::refused_branch(case, address)))
        }
        Symptom::Trap(trap @ Trap::Memory(fault)) if !is_canonical(fault.address) => {
            Some(not_canonical(diagnose_trap(case, trap)))
        }
        Symptom::Trap(Trap::Exception(Exception::Misaligned { address })) => Some(misaligned(case, address)),
        Symptom::Trap(Trap::NotEmulated(None)) if case.registers.flags & TRAP_FLAG != 0 => Some(Fault {
            summary: "trapbox doesn't emulate single-stepping with the trap flag".to_owned(),
            ..instruction::not_emulated(case, None)
        }),
        Symptom::Trap(Trap::Exception(Exception::Divide)) => divide(case),
        _ => None,
    }
}

fn is_canonical(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}

fn not_canonical(mut fault: Fault) -> Fault {
    fault.details.insert(0, "that address is not canonical, so Linux reports the fault without it".to_owned());
    fault
}

fn misaligned(case: &Case<'_>, address: u64) -> Fault {
    let convention = case.arch().convention();
    let base = case.description().and_then(|description| description.memory?.base);
    let is_frame_register = base.is_some_and(|base| base == convention.sp || base == convention.frame_pointer);
    let is_in_frame = is_frame_register && address.abs_diff(case.sp()) < data::NEAR_SP;
    let hint = if is_in_frame {
        "keep rsp a multiple of 16 at every call: look for a caller with an odd number of pushes"
    } else {
        "align the data to 16 bytes, or use the unaligned form of the instruction"
    };
    Fault { hint: hint.to_owned(), ..data::misaligned(case, address) }
}

/// `None` where the divisor is not a whole register or its low half, and so isn't known.
fn divide(case: &Case<'_>) -> Option<Fault> {
    let Operation::Divide { divisor, bits } = case.description()?.operation else { return None };
    let (summary, hint) = match case.registers.gpr[usize::from(divisor)] & u64::MAX >> (64 - bits) {
        0 => instruction::BY_ZERO,
        _ => (
            "the quotient of an integer division doesn't fit",
            "look for the most negative number divided by -1, or for a high half (rdx) that wasn't set",
        ),
    };
    Some(case.fault(Cause::Divide, summary, hint))
}
