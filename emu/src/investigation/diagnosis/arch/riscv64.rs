use trapbox_isa::Operation;
use trapbox_machine::Mode;

use super::{Encoding, Swap, Table};

const COUNTER_HINT: &str = "Linux 6.6 and later deny this counter to programs: read rdtime or clock_gettime instead";

pub(super) static TABLE: Table = Table {
    encoding: |_| &ENCODING,
    mode_of_branch: |_, _| Mode::Standard,
    wrong_mode: |_| None,
    diagnose: |_, _| None,
    privileged_hints: &[(Operation::ReadPerformanceCounter, COUNTER_HINT)],
    flush: "the riscv_flush_icache syscall",
};

static ENCODING: Encoding = Encoding {
    swaps: &[Swap::units::<4>(), EACH_INSTRUCTION, Swap::units::<2>(), Swap::units::<8>()],
    is_dense: false,
    trapping_zeros: Some(2),
    is_unconditional: |_| true,
};

/// For code that mixes instructions of two and four bytes.
const EACH_INSTRUCTION: Swap = Swap { length: |bytes| if bytes[3] & 3 == 3 { 4 } else { 2 }, ..Swap::units::<4>() };
