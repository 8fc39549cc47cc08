//! The x87. Each instruction is a function on a copy of the unit, which translated code calls in line.

pub mod basic;
pub mod environment;
pub mod functions;
mod memory;
pub mod mmx;
pub mod series;
mod unit;

use iced_x86::MemorySize;
use memory::Layout;
use trapbox_isa::Trap;
use trapbox_machine::Exception;
use unit::Unit;
pub use unit::settle;

use super::Instruction;
use crate::{
    ir::{Condition, Helper, Op, Reg, Size, Test, Units, Usage, Vreg},
    soft::Number,
};

const MATH_FAULT: Trap = Trap::Exception(Exception::FloatingPoint);
/// The operand in memory, on its way in or out.
const TRANSFER: Vreg = Vreg::TEMPORARIES[0];
/// Bits of what a helper returns, above the flags that `fcomi` gives.
const IS_PENDING: u64 = 1 << 6;
const IS_CANCELLED: u64 = 1 << 7;

/// One instruction under way.
pub struct Step {
    unit: Unit,
    /// The register that arithmetic changes, and the other one that the instruction names or implies.
    target: u8,
    other: u8,
    /// Of the operand in memory, if there is one, and its bits.
    layout: Option<Layout>,
    transfer: u128,
    /// For `fcmov`, whether its condition holds. For `fcomi`, the flags that it gives.
    word: u64,
}

impl Step {
    /// The second operand of arithmetic and comparisons.
    fn source(&mut self) -> Number {
        match self.layout {
            Some(layout) => layout.decode(&mut self.unit, self.transfer),
            None => self.unit.get(self.other),
        }
    }
}

/// The [`Helper`] that runs a function of a [`Step`].
macro_rules! operation {
    ($function:expr) => {
        $crate::ir::Helper {
            name: stringify!($function),
            run: |units, [word, ..], argument| $crate::guest::x86_64::x87::run($function, units, word, argument),
        }
    };
}
pub(super) use operation;

/// Does nothing while an exception is pending.
pub fn run(function: fn(&mut Step), units: &mut Units<'_>, word: u64, argument: u32) -> u64 {
    if unit::is_pending(units.x87) {
        return IS_PENDING;
    }
    let [target, other, layout, pops] = argument.to_le_bytes();
    let layout = Layout::ALL.get(usize::from(layout)).copied();
    let mut step = Step { unit: Unit::new(units.x87), target, other, layout, transfer: units[TRANSFER], word };
    function(&mut step);
    (0..pops).for_each(|_| step.unit.pop());
    units[TRANSFER] = step.transfer;
    let outcome = step.word | if step.unit.is_cancelled() { IS_CANCELLED } else { 0 };
    step.unit.commit(units.x87);
    outcome
}

fn layout(x: &Instruction<'_>) -> Option<Layout> {
    Some(match x.decoded.memory_size() {
        MemorySize::Float32 => Layout::Single,
        MemorySize::Float64 => Layout::Double,
        MemorySize::Float80 => Layout::Extended,
        MemorySize::Int16 => Layout::Word,
        MemorySize::Int32 => Layout::Doubleword,
        MemorySize::Int64 => Layout::Quadword,
        MemorySize::Bcd => Layout::Decimal,
        _ => return None,
    })
}

/// Returns the register with the helper's outcome.
fn call(x: &mut Instruction<'_>, helper: Helper, word: Reg, pops: u8) -> Reg {
    let [first, second] = [0, 1].map(|operand| Some(x.decoded.op_register(operand)).filter(|it| it.is_st()));
    let target = second.and(first).map_or(0, |register| register.number() as u8);
    let other = second.or(first).map_or(1, |register| register.number() as u8);
    let argument = u32::from_le_bytes([target, other, layout(x).map_or(u8::MAX, |layout| layout as u8), pops]);
    let outcome = x.b.temporary();
    x.b.call(helper, outcome, &[word], argument);
    x.b.trap_if(Test::any_bit(outcome, IS_PENDING), MATH_FAULT);
    outcome
}

/// For an instruction that stores nothing, and then pops so many registers.
pub fn compute(x: &mut Instruction<'_>, helper: Helper, pops: u8) {
    if layout(x).is_some() {
        let bytes = x.memory_bytes();
        x.locate(Usage::Read, bytes);
        x.b.push(Op::LoadVector { dst: TRANSFER, bytes: bytes.min(8), offset: 0 });
        if bytes > 8 {
            let rest = Vreg::TEMPORARIES[1];
            x.b.push(Op::LoadVector { dst: rest, bytes: 2, offset: 8 });
            x.b.insert_lane(Size::B64, TRANSFER, 1, rest.into(), 0);
        }
    }
    call(x, helper, Reg::ZERO, pops);
}

/// To a register, or to memory.
pub fn store(x: &mut Instruction<'_>, helper: Helper, pops: u8) {
    if layout(x).is_none() {
        return compute(x, helper, pops);
    }
    let bytes = x.memory_bytes();
    x.locate(Usage::Write, bytes);
    let outcome = call(x, helper, Reg::ZERO, pops);
    x.b.unless(Test::any_bit(outcome, IS_CANCELLED), |b| {
        b.push(Op::StoreVector { src: TRANSFER.into(), bytes: bytes.min(8), offset: 0 });
        if bytes > 8 {
            b.shuffle(Size::B64, TRANSFER, [TRANSFER.into(); 2], |_| Some(1));
            b.push(Op::StoreVector { src: TRANSFER.into(), bytes: 2, offset: 8 });
        }
    });
}

/// `fcomi` and its kin.
pub fn compare_into_flags(x: &mut Instruction<'_>, helper: Helper, pops: u8) {
    let outcome = call(x, helper, Reg::ZERO, pops);
    x.b.push(Op::SetFlags(outcome.into()));
}

pub fn fcmov(x: &mut Instruction<'_>, condition: Condition) {
    let holds = x.truth(Test::Flags(condition));
    call(x, operation!(basic::move_if), holds, 0);
}

const HAS_PENDING: Helper = Helper { name: "has_pending", run: |units, _, _| unit::is_pending(units.x87).into() };

/// Raises the exception that an earlier instruction has left pending.
pub fn wait(x: &mut Instruction<'_>) {
    let is_pending = x.b.temporary();
    x.b.call(HAS_PENDING, is_pending, &[], 0);
    x.b.trap_if(Test::any_bit(is_pending, 1), MATH_FAULT);
}
