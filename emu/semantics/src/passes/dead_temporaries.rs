//! Drops what was computed only for flags that have been dropped, and the skips that this leaves empty.

use crate::ir::{Op, Reg};

pub fn drop_dead_temporaries(ops: &mut Vec<Op>) {
    let mut live = 0;
    // A write that may be skipped doesn't end the life of the value before it.
    let mut may_be_skipped = false;
    for index in (0..ops.len()).rev() {
        let op = ops[index];
        let written = op.destination().filter(|reg| reg.is_temporary()).map_or(0, Reg::bit);
        match op {
            Op::Instruction { .. } => (live, may_be_skipped) = (0, false),
            Op::Join => may_be_skipped = true,
            Op::SkipIf(_) if matches!(ops[index + 1], Op::Join) && !is_inside_skip(&ops[..index]) => {
                ops.drain(index..=index + 1);
                continue;
            }
            Op::Move { .. } | Op::Binary { .. } | Op::Field { .. } | Op::SetIf { .. } if written & !live != 0 => {
                ops.remove(index);
                continue;
            }
            _ if !may_be_skipped => live &= !written,
            _ => {}
        }
        live |= op.sources();
    }
}

fn is_inside_skip(before: &[Op]) -> bool {
    let since_join = before.iter().rev().take_while(|op| !matches!(op, Op::Join | Op::Instruction { .. }));
    since_join.into_iter().any(|op| matches!(op, Op::SkipIf(_)))
}
