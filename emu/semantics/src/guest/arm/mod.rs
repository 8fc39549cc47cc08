//! arm. Its instructions are still `trapbox_isa`'s and Unicorn's to run.

use super::FrontEnd;
use crate::ir::{Reg, Width};

pub static FRONT_END: FrontEnd = FrontEnd {
    busiest: [Reg(0), Reg(1), Reg(2), Reg(3), Reg(4), Reg(5), Reg(6), Reg(7), Reg(13), Reg::T0],
    stack_pointer: Reg(13),
    address_width: Width::Unsigned32,
    alignment_bits: 1,
    pointer_state_bits: 1,
    float: super::aarch64::FRONT_END.float,
    translate: |b, fetched| {
        let mode = [trapbox_machine::Mode::Standard, trapbox_machine::Mode::Thumb][usize::from(fetched.at.state.0 & 1)];
        b.start_instruction(fetched.at, fetched.cpu.shape(mode, fetched.bytes)?.length);
        b.trap(trapbox_isa::Trap::NotEmulated(None));
        Some(())
    },
    load_special: |registers, _| crate::ExecutionState((registers.flags >> 5 & 1) as u16),
    store_special: |_, _, _| {},
};
