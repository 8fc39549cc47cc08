//! MMX's registers are the significands of the x87's physical ones. See the Intel SDM, volume 1, section 9.5.

use trapbox_machine::X87;

use super::{
    Instruction,
    unit::{rotate, top},
};
use crate::ir::{Helper, Reg};

/// TOP becomes zero.
fn take_over(state: &mut X87, in_use: u8) -> u64 {
    rotate(state, (8 - top(state)) % 8);
    state.in_use = in_use;
    0
}

/// These two take the register's number as their argument.
pub const READ: Helper = Helper {
    name: "read_mmx",
    run: |units, _, number| units.x87.stack[usize::from((number as u8 + 8 - top(units.x87)) % 8)] as u64,
};
pub const WRITE: Helper = Helper {
    name: "write_mmx",
    run: |units, [value, ..], number| {
        take_over(units.x87, u8::MAX);
        units.x87.stack[number as usize] = 0xffff << 64 | u128::from(value);
        0
    },
};
/// For an instruction that only reads them.
pub const ENTER: Helper = Helper { name: "enter_mmx", run: |units, _, _| take_over(units.x87, u8::MAX) };
const LEAVE: Helper = Helper { name: "leave_mmx", run: |units, _, _| take_over(units.x87, 0) };

pub fn emms(x: &mut Instruction<'_>) {
    super::wait(x);
    x.b.call(LEAVE, Reg::DISCARD, &[], 0);
}
