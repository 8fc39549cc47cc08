//! The known differences of riscv64.

use super::*;

pub(super) const REASONS: &[Reason] = &[
    WILD_ADDRESS,
    PARTIAL_FAULT,
    Reason("qemu-user's U54 has the minimum and maximum of an older specification", old_minimum),
    Reason(IDENTITY, |difference| {
        if difference.is("rdtime") || difference.mentions(", time,") {
            difference.erase(difference.field(7, 5), !0);
        }
    }),
];

/// It gives a NaN where one operand is a signalling NaN, and we give the other operand.
fn old_minimum(difference: &mut Difference) {
    if !difference.is("fmin* fmax*") {
        return;
    }
    let [rd, rs1, rs2] = [7, 15, 20].map(|at| VECTORS.start + 2 * difference.field(at, 5));
    let is_canonical_nan = matches!(difference.theirs[rd], 0x7ff8_0000_0000_0000 | 0xffff_ffff_7fc0_0000);
    if is_canonical_nan && [rs1, rs2].iter().any(|&source| difference.case.state[source] == difference.ours[rd]) {
        difference.erase(rd, !0);
    }
}
