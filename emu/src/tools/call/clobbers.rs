//! Which result registers a function's code may write.
//!
//! gcc's `-fipa-ra`, on from `-O2`, lets a caller keep values in any register that a callee in the same file leaves
//! alone. A stub that replaces such a callee has to leave them alone too.

use std::collections::BTreeSet;

use trapbox_isa::{Description, Operation, Reader, describe};
use trapbox_loader::{Binary, Contents};
use trapbox_machine::{BranchKind, Mode};

use crate::runner::Now;

/// Past this much code, every register is taken to be written.
const MOST_BYTES: u64 = 1 << 18;

/// Whether the function at `pointer`, or one that it calls, may write the register. What can't be read may.
pub(super) fn may_write(now: &Now<'_>, pointer: u64, register: u8, linked_stubs: &std::ops::Range<u64>) -> bool {
    let address = now.arch.code_address(pointer);
    let Some((binary, bias)) = now.target().binary_at(address) else { return true };
    let (mut waiting, mut seen, mut room) = (vec![address.wrapping_sub(bias)], BTreeSet::new(), MOST_BYTES);
    while let Some(address) = waiting.pop() {
        let Some(function) = binary.symbol_at(address).filter(|it| (1..=room).contains(&it.size)) else { return true };
        if !seen.insert(function.address) {
            continue;
        }
        room -= function.size;
        let mode = if function.pointer() == function.address { Mode::Standard } else { Mode::Thumb };
        let Some(code) = listing(now, &binary, function.address, function.size, mode) else { return true };
        let is_written = code.iter().any(|it| it.writes(register) || it.operation == Operation::Syscall);
        if is_written || leaves_by_pointer(&code) || linked_stubs.contains(&address.wrapping_add(bias)) {
            return true;
        }
        waiting.extend(code.iter().filter_map(Description::target));
    }
    false
}

/// Without literal pools.
fn listing(now: &Now<'_>, binary: &Binary, start: u64, size: u64, mode: Mode) -> Option<Vec<Description>> {
    let bytes = binary.image().bytes_at(start)?;
    let (mut reader, mut code, mut offset) = (Reader::new(now.arch, mode), Vec::new(), 0);
    while offset < size {
        let (address, rest) = (start.checked_add(offset)?, bytes.get(offset as usize..)?);
        if binary.contents_at(address) == Some(Contents::Data) {
            offset += 1;
            continue;
        }
        let mut description = describe(now.arch, mode, rest, address)?;
        // Only a reader knows where `auipc` and `jalr` lead together.
        let target = reader.next(rest, address).target;
        description.branch.iter_mut().for_each(|branch| branch.target = target);
        code.push(description);
        offset += u64::from(description.length);
    }
    Some(code)
}

/// Whether there is a call through a pointer, or a tail call. A jump through a pointer is a switch instead if it has
/// cases: code after a return or a jump that no direct branch leads to.
fn leaves_by_pointer(code: &[Description]) -> bool {
    let has =
        |kind| code.iter().filter_map(|it| it.branch).any(|branch| branch.kind == kind && branch.target.is_none());
    let targets: BTreeSet<u64> = code.iter().filter_map(Description::target).collect();
    let unpadded: Vec<_> = code.iter().filter(|it| it.operation != Operation::Nop).collect();
    let has_cases = unpadded.windows(2).any(|pair| {
        let is_after_exit =
            pair[0].branch.is_some_and(|it| matches!(it.kind, BranchKind::IndirectJump | BranchKind::Return));
        is_after_exit && targets.range(pair[0].address + 1..=pair[1].address).next().is_none()
    });
    has(BranchKind::IndirectCall) || has(BranchKind::IndirectJump) && !has_cases
}
