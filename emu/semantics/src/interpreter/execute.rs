//! Runs the operations of one instruction.

use trapbox_isa::{Cpu, Trap};
use trapbox_machine::{Access, BranchKind, Exception, FaultKind, MemoryFault, sign_extend};

use super::{
    Platform, Refusal,
    bus::WatchedMemory,
    integer::{self, extend, fit},
};
use crate::{
    FrontEnd, Position, State,
    ir::{FlagOp, Flagged, Flags, Float, FloatOp, LARGEST_ACCESS, Location, Machine, Op, Reg, Size, Target},
    soft,
};

/// Where an instruction that has retired sends the thread.
pub enum Flow {
    FallThrough,
    Jump(Position, Option<BranchKind>),
    Syscall(Position),
}

pub struct Execution<'a, 'memory, 'platform> {
    cpu: &'a Cpu,
    front_end: &'static FrontEnd,
    state: &'a mut State,
    bus: &'a mut WatchedMemory<'memory>,
    platform: Option<&'platform mut dyn Platform>,
    /// Of the latest [`Op::Locate`].
    address: u64,
    located: [u8; LARGEST_ACCESS],
    /// After an [`Op::MayTrapFloats`] whose test holds.
    traps_floats: bool,
}

impl<'a, 'memory, 'platform> Execution<'a, 'memory, 'platform> {
    pub fn new(
        cpu: &'a Cpu,
        front_end: &'static FrontEnd,
        state: &'a mut State,
        bus: &'a mut WatchedMemory<'memory>,
        platform: Option<&'platform mut dyn Platform>,
    ) -> Self {
        Self { cpu, front_end, state, bus, platform, address: 0, located: [0; _], traps_floats: false }
    }

    pub fn run(&mut self, ops: &[Op]) -> Result<Flow, Refusal> {
        let mut ops = ops.iter();
        while let Some(op) = ops.next() {
            match *op {
                Op::SkipIf(test) if self.state.holds(test) => drop(ops.find(|op| matches!(op, Op::Join))),
                Op::JumpIf(test, target) if self.state.holds(test) => {
                    return Ok(Flow::Jump(target, Some(BranchKind::Jump)));
                }
                Op::Jump(Target::Fixed(target), kind) => return Ok(Flow::Jump(target, kind)),
                Op::Jump(Target::Register { reg, mask }, kind) => {
                    return Ok(Flow::Jump(self.front_end.position(self.state[reg] & i64::from(mask) as u64), kind));
                }
                Op::Syscall(next) => return Ok(Flow::Syscall(next)),
                _ => self.operation(op)?,
            }
        }
        Ok(Flow::FallThrough)
    }

    #[inline]
    fn operation(&mut self, op: &Op) -> Result<(), Refusal> {
        let state = &mut *self.state;
        match *op {
            Op::Move { width, dst, src } => state[dst] = fit(width, state.operand(width.size(), src)),
            Op::Binary { op, width, dst, left, right } => {
                let size = width.size();
                state[dst] = fit(width, integer::binary(op, size, state[left], state.operand(size, right)));
            }
            Op::Unary { op, width, dst, src } => state[dst] = fit(width, integer::unary(op, width.size(), state[src])),
            Op::MulAdd { width, dst, addend, left, right, subtract } => {
                let product = state.operand(width.size(), left).wrapping_mul(state.operand(width.size(), right));
                state[dst] =
                    fit(width, state[addend].wrapping_add(if subtract { product.wrapping_neg() } else { product }));
            }
            Op::Field { width, dst, src, from, length, to, signed } => {
                state[dst] = fit(width, integer::field(state[src], from, length, to, signed));
            }
            Op::Merge { width, dst, src, mask } => {
                state[dst] = fit(width, state[dst] & !mask | state.operand(width.size(), src) & mask);
            }
            Op::SetIf { dst, test } => state[dst] = state.holds(test).into(),
            Op::Select { width, dst, test, then, otherwise, invert, increment } => {
                let other = if invert { !state[otherwise] } else { state[otherwise] }.wrapping_add(increment.into());
                state[dst] = fit(width, if state.holds(test) { state[then] } else { other });
            }

            Op::Flagged(flagged) => self.flagged(flagged),
            Op::FlaggedIf { condition, op, width, left, right, .. } if condition.holds(state.flags()) => {
                self.flagged(Flagged::new(op, width.size(), Reg::DISCARD, left, right));
            }
            Op::FlaggedIf { otherwise, .. } => state.set_flags(Flags::ALL, Flags::from_bits_truncate(otherwise)),
            Op::FlaggedShift { kind, size, dst, src, amount } => {
                let (result, flags) = integer::flagged_shift(kind, size, state[src], amount);
                state[dst] = result;
                state.set_flags(op.flags_written(), flags);
            }
            Op::FlaggedMul { width, dst, left, right } => {
                let (result, flags) =
                    integer::flagged_mul(width.size(), state[left], state.operand(width.size(), right));
                state[dst] = result;
                state.set_flags(Flags::ALL, flags);
            }
            Op::SetFlag { flag, src, bit } => {
                state.set_flags(flag, if state[src] >> bit & 1 != 0 { flag } else { Flags::empty() });
            }
            Op::SetFlags(src) => {
                state.set_flags(Flags::ALL, Flags::from_bits_truncate(state.operand(Size::B64, src) as u8))
            }
            Op::GetFlags { dst } => state[dst] = state[Reg::FLAGS],
            Op::CompareFloats { format, left, right, signaling } => {
                if self.traps_floats {
                    let operands = [left.into(), right];
                    soft::sse::check(state, &Float::new(FloatOp::Order { signaling }, format, 1, left, &operands))?;
                }
                let flags = soft::compare_floats(state, format, [left.into(), right], signaling, &self.front_end.float);
                state.set_flags(Flags::ALL, flags);
            }

            Op::Locate(location) => self.locate(location)?,
            Op::Load { dst, size, signed, width, offset } => {
                self.state[dst] = fit(width, extend(size, signed, self.load(offset, size.bytes()) as u64));
            }
            Op::Store { src, size, offset } => self.store(offset, size.bytes(), self.state[src].into())?,
            Op::LoadVector { dst, bytes, offset } => self.state[dst] = self.load(offset, bytes),
            Op::StoreVector { src, bytes, offset } => self.store(offset, bytes, self.state.source(src))?,
            Op::Maintain { operation, address } => {
                let platform = self.platform.as_mut().ok_or(Refusal::NeedsPlatform)?;
                platform.maintain(operation, self.cpu.arch().untagged(state[address]));
            }
            Op::SynchronizeContext => self.bus.memory.synchronize_context(),

            Op::ToVector { dst, src, size } => state[dst] = (state[src] & size.mask()).into(),
            Op::FromVector { dst, src, size, lane, signed, width } => {
                state[dst] = fit(width, extend(size, signed, soft::lane(state[src], size, lane)));
            }
            Op::Vector(ref vector) => soft::vector(state, vector),
            Op::SignBits { dst, src, size } => state[dst] = soft::sign_bits(state[src], size),
            Op::Float(ref float) => {
                if self.traps_floats {
                    soft::sse::check(state, float)?;
                }
                soft::float(state, float, &self.front_end.float);
            }

            Op::Call(call) => {
                state[call.dst] = call.function.call(state, call.inputs.map(|reg| state[reg]), call.argument)
            }
            Op::Execute(call) => {
                let inputs = call.inputs.map(|reg| state[reg]);
                let result =
                    (call.function.run)(&mut Machine { cpu: self.cpu, state, bus: self.bus }, inputs, call.argument);
                state[call.dst] = result?;
            }
            Op::Ask { dst, query } => state[dst] = self.platform.as_mut().ok_or(Refusal::NeedsPlatform)?.answer(query),

            Op::Trap(test, trap) if test.is_none_or(|test| state.holds(test)) => return Err(trap.into()),
            Op::RequireAlignment { address, multiple_of, offset }
                if !state[address].is_multiple_of(multiple_of.into()) =>
            {
                let address = fit(self.front_end.address_width, state[address].wrapping_add_signed(offset.into()));
                return Err(Trap::Exception(Exception::Misaligned { address }).into());
            }
            Op::RequireCanonical(target) => {
                let address = state[target];
                if sign_extend(address, 48) as u64 != address {
                    return Err(MemoryFault { address, access: Access::Fetch, kind: FaultKind::Unmapped }.into());
                }
            }
            Op::MayTrapFloats(test) => self.traps_floats = state.holds(test),
            Op::Trap(..) | Op::RequireAlignment { .. } | Op::Guard(_) | Op::Fence { .. } => {}
            Op::CollectFloatFlags | Op::ForgetFloatFlags => {}
            Op::Instruction { .. } | Op::SkipIf(_) | Op::Join | Op::JumpIf(..) | Op::Jump(..) | Op::Syscall(_) => {}
        }
        Ok(())
    }

    fn flagged(&mut self, Flagged { op, size, dst, left, right, writes, inverted_carry }: Flagged) {
        let state = &mut *self.state;
        let is_inverted = inverted_carry && !matches!(op, FlagOp::Sub | FlagOp::SubWithCarry);
        let carry = state.flags().contains(Flags::C) != is_inverted;
        let right = state.operand(size.max(Size::B32), right);
        let (result, flags) = op.compute(size, state[left], right, carry);
        state[dst] = result;
        state.set_flags(writes, if is_inverted { flags ^ Flags::C } else { flags });
    }

    fn locate(
        &mut self,
        Location { base, offset, displacement, width, size, usage, .. }: Location,
    ) -> Result<(), Refusal> {
        let sum = self.state[base].wrapping_add(self.state.operand(width.size(), offset));
        let address = fit(width, sum.wrapping_add_signed(displacement.into()));
        self.address = self.bus.locate(usage, address, &mut self.located[..size.into()])?;
        Ok(())
    }

    fn load(&self, offset: u8, length: u8) -> u128 {
        let mut bytes = [0; 16];
        bytes[..length.into()].copy_from_slice(&self.located[offset.into()..][..length.into()]);
        u128::from_le_bytes(bytes)
    }

    fn store(&mut self, offset: u8, length: u8, value: u128) -> Result<(), Refusal> {
        let bytes = &value.to_le_bytes()[..length.into()];
        self.located[offset.into()..][..bytes.len()].copy_from_slice(bytes);
        Ok(self.bus.memory.write(self.bus.space, self.address.wrapping_add(offset.into()), bytes)?)
    }
}
