//! x86_64. Its instructions are still `trapbox_isa`'s and Unicorn's to run.

use super::FrontEnd;
use crate::ir::{Reg, Width};

pub static FRONT_END: FrontEnd = FrontEnd {
    arch: trapbox_machine::Arch::X86_64,
    busiest: [Reg(0), Reg(1), Reg(2), Reg(3), Reg(4), Reg(5), Reg(6), Reg(7), Reg(13), Reg::T0],
    stack_pointer: Reg(4),
    address_width: Width::Full,
    alignment_bits: 0,
    pointer_state_bits: 0,
    float: crate::soft::sse::RULES,
    translate: |b, fetched| {
        let mode = [trapbox_machine::Mode::Standard, trapbox_machine::Mode::Thumb][usize::from(fetched.at.state.0 & 1)];
        b.start_instruction(fetched.at, fetched.cpu.shape(mode, fetched.bytes)?.length);
        b.trap(trapbox_isa::Trap::NotEmulated(None));
        Some(())
    },
    load_special: |registers, _| crate::ExecutionState(registers.flags as u16 & 0),
    store_special: |_, _, _| {},
};
