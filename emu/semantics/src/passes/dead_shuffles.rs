//! Drops the shuffles whose result is replaced before anything can see it.
//!
//! arm's front end copies the upper half of each Q register that it writes, and most of those copies are never read.

use crate::ir::{LaneOp, Op, Vector};

pub fn drop_dead_shuffles(ops: &mut Vec<Op>) {
    let is_shuffle = |op: &Op| matches!(op, Op::Vector(Vector { op: LaneOp::Shuffle(_), .. }));
    let Some(first) = ops.iter().position(is_shuffle) else { return };
    let mut live = u64::MAX;
    for index in (first..ops.len()).rev() {
        let op = &ops[index];
        let written = op.vector_destination().map_or(0, |dst| 1 << dst.0);
        if is_shuffle(op) && live & written == 0 {
            ops.remove(index);
        } else if op.may_leave() || matches!(op, Op::SkipIf(_) | Op::Call(_)) {
            live = u64::MAX;
        } else {
            live = live & !written | op.vector_sources();
        }
    }
}
