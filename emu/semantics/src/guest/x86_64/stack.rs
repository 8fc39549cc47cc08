//! Pushes, pops and frames. Their operands have 64 bits, or 16 with a prefix.

use iced_x86::Code;
use trapbox_isa::Trap;

use super::{
    Instruction, RBP, RSP, SINGLE_STEPPING,
    arithmetic::selector,
    flags::{FROM_RFLAGS, TF, USER_CONTROLS},
    operands::Gpr,
};
use crate::{
    Position,
    ir::{Machine, Op, Procedure, Reg, Size, Target, Test, Usage, Width},
};

impl Instruction<'_> {
    fn push(&mut self, size: Size, value: Reg) {
        let step = -i64::from(size.bytes());
        self.b.locate(Usage::Write, RSP, step, size.bytes());
        self.b.store(value, size, 0);
        self.b.add(RSP, RSP, step);
    }

    /// Of what a push or a pop moves.
    fn stack_size(&self) -> Size {
        if self.decoded.stack_pointer_increment().abs() == 2 { Size::B16 } else { Size::B64 }
    }

    /// Into a temporary.
    fn load_from(&mut self, base: Reg, size: Size) -> Reg {
        let value = self.b.temporary();
        self.b.locate(Usage::Read, base, 0, size.bytes());
        self.b.load(value, size, false, 0);
        value
    }
}

pub fn push(x: &mut Instruction<'_>) {
    let register = x.decoded.op0_register();
    let value = if register.is_segment_register() { x.copy(selector(register)) } else { x.read(0) };
    x.push(x.stack_size(), value);
}

pub fn pop(x: &mut Instruction<'_>) {
    let size = x.stack_size();
    let step = i64::from(size.bytes());
    match x.gpr(0) {
        Some(Gpr { reg, size: Size::B64, .. }) if reg != RSP => {
            x.b.locate(Usage::Read, RSP, 0, size.bytes());
            x.b.load(reg, size, false, 0);
            x.b.add(RSP, RSP, step);
        }
        Some(gpr) => {
            let value = x.load_from(RSP, size);
            x.b.add(RSP, RSP, step);
            x.write_gpr(gpr, value);
        }
        None if x.is_memory(0) => {
            let value = x.load_from(RSP, size);
            // The address is computed after the pop.
            if x.decoded.memory_base().full_register() == iced_x86::Register::RSP {
                x.decoded.set_memory_displacement64(x.decoded.memory_displacement64().wrapping_add_signed(step));
            }
            x.write(0, value);
            x.b.add(RSP, RSP, step);
        }
        None => x.b.trap(Trap::NotEmulated(None)),
    }
}

pub fn pushf(x: &mut Instruction<'_>) {
    let rflags = x.b.temporary();
    x.read_rflags(rflags);
    x.push(x.stack_size(), rflags);
}

pub fn popf(x: &mut Instruction<'_>) {
    let size = x.stack_size();
    let rflags = x.load_from(RSP, size);
    x.b.add(RSP, RSP, i64::from(size.bytes()));
    x.b.merge(Width::Full, Reg::OTHER_FLAGS, rflags.into(), USER_CONTROLS & size.mask());
    x.b.call(FROM_RFLAGS, rflags, &[rflags], 0);
    x.b.push(Op::SetFlags(rflags.into()));
    let stepping = Target::Fixed(Position { state: SINGLE_STEPPING, ..x.b.next });
    x.b.unless(Test::Bits { reg: Reg::OTHER_FLAGS, mask: TF, any: false }, |b| b.push(Op::Jump(stepping, None)));
}

pub fn leave(x: &mut Instruction<'_>) {
    let size = if x.decoded.code() == Code::Leavew { Size::B16 } else { Size::B64 };
    let outer_frame = x.load_from(RBP, size);
    x.b.add(RSP, RBP, i64::from(size.bytes()));
    x.write_gpr(Gpr::low(RBP, size), outer_frame);
}

const ENTER: Procedure = Procedure { name: "enter", run: push_frame };

/// Pushes the frame pointers of a frame at this nesting `level`, and returns the new stack pointer.
fn push_frame(machine: &mut Machine<'_>, [locals, level, _]: [u64; 3], bytes: u32) -> Result<u64, Trap> {
    let (step, length) = (u64::from(bytes), bytes as usize);
    let frame = machine.state[RSP].wrapping_sub(step);
    let outer_frame = machine.state[RBP];
    machine.bus.write(frame, &outer_frame.to_le_bytes()[..length])?;
    for depth in 1..=level {
        let mut pointer = frame.to_le_bytes();
        if depth < level {
            machine.bus.read(outer_frame.wrapping_sub(depth * step), &mut pointer[..length])?;
        }
        machine.bus.write(frame.wrapping_sub(depth * step), &pointer[..length])?;
    }
    Ok(frame.wrapping_sub(level * step + locals))
}

/// It faults if a push at the new top of the stack would.
pub fn enter(x: &mut Instruction<'_>) {
    let size = if x.decoded.code() == Code::Enterw_imm16_imm8 { Size::B16 } else { Size::B64 };
    let step = i64::from(size.bytes());
    let inputs =
        [x.decoded.immediate16().into(), i64::from(x.decoded.immediate8_2nd() % 32)].map(|value| x.copy(value));
    let [top, frame] = [(); 2].map(|()| x.b.temporary());
    x.b.execute(ENTER, top, &inputs, size.bytes().into());
    x.b.locate(Usage::MayWrite, top, 0, size.bytes());
    x.b.add(frame, RSP, -step);
    x.write_gpr(Gpr::low(RBP, size), frame);
    x.b.set(RSP, top);
}
