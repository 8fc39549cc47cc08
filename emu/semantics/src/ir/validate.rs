//! The rules that a sequence of operations must keep. The interpreter checks each instruction that it translates.

use super::{
    BinaryOp, Condition, FlagOp, Flags, LARGEST_ACCESS, LaneOp, Location, Op, Operand, Reg, Shift, Size, Test, Usage,
    Vreg, Width,
};

/// A rule that is broken, and by which operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invalid {
    pub index: usize,
    pub rule: &'static str,
}

type Verdict = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// What is known within one instruction.
#[derive(Clone, Copy, Default)]
struct Instruction {
    located: Option<Location>,
    has_changed_state: bool,
    has_branched: bool,
    /// A bit for each temporary that surely has a value.
    words: u64,
    vectors: u64,
    /// Those two as they were at the first open [`Op::SkipIf`].
    before_skip: Option<(u64, u64)>,
}

pub fn validate(ops: &[Op]) -> Result<(), Invalid> {
    let mut instruction = Instruction::default();
    for (index, op) in ops.iter().enumerate() {
        let starts_well = require(index > 0 || matches!(op, Op::Instruction { .. }), "an instruction comes first");
        let verdict = starts_well.and_then(|()| check_operands(op)).and_then(|()| instruction.follow(op));
        verdict.map_err(|rule| Invalid { index, rule })?;
    }
    instruction.end().map_err(|rule| Invalid { index: ops.len(), rule })
}

impl Instruction {
    fn end(&self) -> Verdict {
        require(self.before_skip.is_none(), "a skip is joined within its instruction")
    }

    fn follow(&mut self, op: &Op) -> Verdict {
        // Translated code is safe only because of this one.
        if let Some((offset, length, stores)) = op.transfer() {
            let located = self.located.ok_or("an access follows a Locate")?;
            require(u32::from(offset) + u32::from(length) <= located.size.into(), "an access lies inside its Locate")?;
            let allowed = [Usage::Modify, if stores { Usage::Write } else { Usage::Read }];
            require(allowed.contains(&located.usage), "an access is of its Locate's kind")?;
        }
        require(
            !op.may_abandon() || !self.has_changed_state,
            "no state changes while the instruction may be abandoned",
        )?;
        let may_follow_branch = matches!(op, Op::Instruction { .. } | Op::Join | Op::Jump(_, None));
        require(!self.has_branched || may_follow_branch, "a branch ends its instruction")?;
        self.follow_temporaries(op)?;
        self.has_changed_state |= changes_state(op);
        self.has_branched |= op.is_branch();
        match *op {
            Op::Instruction { .. } => std::mem::take(self).end()?,
            Op::Locate(location) => self.located = Some(location),
            Op::SkipIf(_) => self.before_skip = self.before_skip.or(Some((self.words, self.vectors))),
            Op::Join => {
                (self.words, self.vectors) = self.before_skip.take().unwrap_or((self.words, self.vectors));
                self.located = None;
                self.has_branched = false;
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_temporaries(&mut self, op: &Op) -> Verdict {
        let words = Reg::TEMPORARIES.iter().fold(0, |set, reg| set | reg.bit());
        let vectors = Vreg::TEMPORARIES.iter().fold(0, |set, reg| set | 1 << reg.0);
        let is_set = op.sources() & words & !self.words == 0 && op.vector_sources() & vectors & !self.vectors == 0;
        require(is_set, "a temporary is written before it is read")?;
        self.words |= op.destination().map_or(0, Reg::bit);
        self.vectors |= op.vector_destination().map_or(0, |reg| 1 << reg.0);
        if matches!(op, Op::Call(_) | Op::Execute(_)) {
            self.vectors = vectors;
        }
        Ok(())
    }
}

/// Sticky exceptions and what a helper does are left out: the front end knows whether doing them twice matters.
fn changes_state(op: &Op) -> bool {
    op.destination().is_some_and(|reg| !reg.is_temporary() && reg != Reg::DISCARD)
        || op.vector_destination().is_some_and(|reg| reg.temporary().is_none())
        || !op.flags_written().is_empty()
        || op.transfer().is_some_and(|(.., stores)| stores)
}

fn check_operands(op: &Op) -> Verdict {
    let private = Reg::ENGINE.iter().fold(Reg::FLAGS.bit(), |set, reg| set | reg.bit());
    let written = op.destination().map_or(0, Reg::bit);
    require((op.sources() | written) & private == 0, "no operation names the flags or an engine's words")?;
    require(op.sources() & Reg::DISCARD.bit() == 0, "DISCARD is never read")?;
    require(written != Reg::ZERO.bit(), "ZERO is never written")?;
    if let Some(Test::Compare { condition, width, right, .. }) = op.test() {
        require(!matches!(condition, Condition::ParityEven | Condition::ParityOdd), "parity is tested in the flags")?;
        check_shift(right, width.size())?;
    }
    match *op {
        Op::Move { width, src, .. } | Op::Merge { width, src, .. } => check_shift(src, width.size()),
        Op::Binary { op: BinaryOp::MulHigh { .. }, width, .. } => require(width == Width::Full, "MulHigh has 64 bits"),
        Op::Binary { width, right, .. } => check_shift(right, width.size()),
        Op::Field { width, from, length, to, .. } => {
            require(length > 0 && from.max(to) + length <= width.bits(), "a field lies inside its register")
        }
        Op::Flagged(flagged) => {
            let masks = [Flags::ALL, Flags::ALL_BUT_CARRY, Flags::OF_RESULT];
            require(masks.contains(&flagged.writes), "an operation writes one of three sets of flags")?;
            check_shift(flagged.right, flagged.size.max(Size::B32))
        }
        Op::FlaggedIf { op, right, otherwise, .. } => {
            let is_simple = matches!(right, Operand::Reg(_) | Operand::Imm(0..=0xffff));
            require(matches!(op, FlagOp::Add | FlagOp::Sub) && is_simple && otherwise < 16, "FlaggedIf is as `ccmp`")
        }
        Op::FlaggedShift { kind, size, amount, .. } => {
            let is_rotation = matches!(kind, Shift::RotateLeft | Shift::RotateRight);
            require(size >= Size::B32 || !is_rotation, "a rotation has 32 or 64 bits")?;
            require((1..size.max(Size::B32).bits()).contains(&amount), "a shift that sets flags moves some bits")
        }
        Op::FlaggedMul { width, right, .. } => {
            require(width != Width::Signed32, "a product that sets flags is extended with zeros")?;
            check_shift(right, width.size())
        }
        Op::SignBits { size, .. } => require(size != Size::B16, "SignBits has no lanes of 16 bits"),
        Op::SetFlag { flag, bit, .. } => {
            require([Flags::C, Flags::V].contains(&flag) && bit < 64, "SetFlag sets C or V")
        }
        Op::Locate(Location { size, width, offset, displacement, .. }) => {
            require((1..=LARGEST_ACCESS).contains(&size.into()), "an access is of a size that engines have room for")?;
            require(width != Width::Signed32, "an address is unsigned")?;
            require(displacement == 0 || !matches!(offset, Operand::Imm(_)), "an address has one constant")?;
            check_shift(offset, width.size())
        }
        Op::LoadVector { bytes, .. } | Op::StoreVector { bytes, .. } => {
            require(matches!(bytes, 1 | 2 | 4 | 8 | 16), "a vector access has a power of two of bytes")
        }
        Op::FromVector { size, lane, width, .. } => {
            require(lane < 16 / size.bytes() && size <= width.size(), "a lane lies inside its vector")
        }
        Op::Vector(vector) => {
            require(matches!(vector.bytes, 1 | 2 | 4 | 8 | 16), "a vector has a power of two of bytes")?;
            let fits = match vector.op {
                LaneOp::CountOnes | LaneOp::Lookup => vector.size == Size::B8,
                LaneOp::Mul | LaneOp::Widen { .. } | LaneOp::DoublingMulHigh { .. } => vector.size < Size::B64,
                LaneOp::DoublingMulAccumulate { .. } => vector.size < Size::B64,
                LaneOp::MulWide { .. } | LaneOp::ReciprocalEstimate { .. } => vector.size == Size::B32,
                LaneOp::SumOfDistances => vector.size == Size::B8,
                LaneOp::MulHigh { .. } | LaneOp::MulAddPairs => vector.size == Size::B16,
                LaneOp::Average => vector.size <= Size::B16,
                LaneOp::Pack { .. } => matches!(vector.size, Size::B16 | Size::B32),
                LaneOp::ShiftLeft(amount) | LaneOp::ShiftRight(amount) | LaneOp::ShiftArithmetic(amount) => {
                    amount <= vector.size.bits()
                }
                _ => true,
            };
            require(fits, "a vector operation has lanes of a size that it is defined for")
        }
        Op::Float(float) => {
            let widest = float.input_size().max(float.output_size());
            require((1..=16 / widest.bytes()).contains(&float.lanes), "all lanes fit in a vector")
        }
        Op::RequireAlignment { multiple_of, .. } => {
            require(multiple_of.is_power_of_two(), "an alignment is a power of two")
        }
        _ => Ok(()),
    }
}

fn check_shift(operand: Operand, size: Size) -> Verdict {
    match operand {
        Operand::Shifted(_, _, amount) | Operand::Extended { shift: amount, .. } => {
            require(amount < size.bits(), "a shift is by less than the width")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Builder, Listing};

    fn broken_rule(write: impl FnOnce(&mut Builder)) -> Option<&'static str> {
        let mut b = Builder::new(Width::Full, 0);
        b.start_instruction(0x1000.into(), 4);
        write(&mut b);
        validate(&b.ops).err().map(|invalid| invalid.rule)
    }

    #[test]
    fn each_main_rule_is_enforced() {
        let load = |b: &mut Builder, usage, offset| {
            b.locate(usage, Reg(1), 0, 8);
            b.load(Reg(2), Size::B32, false, offset);
        };
        assert_eq!(broken_rule(|b| load(b, Usage::Read, 4)), None);
        assert_eq!(broken_rule(|b| load(b, Usage::Read, 5)), Some("an access lies inside its Locate"));
        assert_eq!(broken_rule(|b| load(b, Usage::MayRead, 0)), Some("an access is of its Locate's kind"));
        assert_eq!(broken_rule(|b| b.store(Reg(1), Size::B8, 0)), Some("an access follows a Locate"));
        let twice = broken_rule(|b| [0, 0].into_iter().for_each(|offset| load(b, Usage::Read, offset)));
        assert_eq!(twice, Some("no state changes while the instruction may be abandoned"));
        let skipped = broken_rule(|b| {
            b.unless(Test::any_bit(Reg(1), 1), |b| b.set(Reg::T0, 1));
            b.set(Reg(1), Reg::T0);
        });
        assert_eq!(skipped, Some("a temporary is written before it is read"));
        let open = broken_rule(|b| b.push(Op::SkipIf(Test::any_bit(Reg(1), 1))));
        assert_eq!(open, Some("a skip is joined within its instruction"));
    }

    #[test]
    fn a_listing_has_a_line_for_each_operation() {
        let mut b = Builder::new(Width::Full, 0);
        b.start_instruction(0x1000.into(), 4);
        b.locate(Usage::Read, Reg(1), 16, 8);
        b.load(Reg::T0, Size::B64, false, 0);
        b.add(Reg(2), Reg(2), Reg::T0);
        let expected =
            "0x1000, 4 bytes:\n  locate Read 8 bytes at r1 + 0x10\n  t0 = load.u64 +0\n  r2 = Add.64 r2, t0\n";
        assert_eq!(Listing(&b.ops).to_string(), expected);
    }
}
