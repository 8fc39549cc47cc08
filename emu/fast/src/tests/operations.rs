//! The emitter against the interpreter, on random operations that no front end need ever produce.

use fastrand::Rng;
use trapbox_isa::{Cpu, Trap};
use trapbox_machine::{
    Arch, BranchKind, Job, Probes,
    memory::{Options, PAGE_SIZE},
};
use trapbox_semantics::{Interpreter, Surroundings, passes};

use super::{CAPACITY, CODE, DATA, DATA_SIZE, Machine, random::scaled, values};
use crate::{FrontEnd, Position, State, decode::Variant, host::Features, ir::*, run::Translator};

const SIZES: [Size; 4] = [Size::B8, Size::B16, Size::B32, Size::B64];
const SHIFTS: [Shift; 5] = [Shift::Left, Shift::Right, Shift::Arithmetic, Shift::RotateRight, Shift::RotateLeft];
/// Only additions of small numbers change these, so they keep pointing at the data.
const POINTERS: [Reg; 2] = [Reg(2), Reg(12)];

const MIX: Helper = Helper {
    name: "mix",
    run: |units, [a, b, c], argument| {
        units[Vreg(3)] ^= u128::from(a) << argument;
        a.rotate_left(argument) ^ b.wrapping_mul(3) ^ c ^ units[Vreg(1)] as u64
    },
};

struct Generator {
    rng: Rng,
    b: Builder,
    /// Whether the block has the operations that leave P and A unspecified, in place of those that read them.
    is_arm_like: bool,
    /// How many of the guest's registers it uses, and of the temporaries the current instruction has written.
    registers: u8,
    temporaries: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn source(&mut self) -> Reg {
        match self.rng.u8(..12) {
            0 => Reg::ZERO,
            1..4 if self.temporaries > 0 => self.pick(&Reg::TEMPORARIES[..self.temporaries]),
            _ => Reg(self.rng.u8(1..self.registers)),
        }
    }

    fn destination(&mut self) -> Reg {
        Some(Reg(self.rng.u8(1..self.registers))).filter(|reg| !POINTERS.contains(reg)).unwrap_or(Reg::DISCARD)
    }

    fn width(&mut self) -> Width {
        self.pick(&[Width::Full, Width::Full, Width::Unsigned32, Width::Signed32])
    }

    fn operand(&mut self, size: Size) -> Operand {
        match self.rng.u8(..8) {
            0..2 => (values::integer(&mut self.rng, Size::B64) as i64).into(),
            2 => Operand::Shifted(self.source(), self.pick(&SHIFTS), self.rng.u8(..size.bits())),
            3 => Operand::Shifted(self.source(), Shift::Left, self.rng.u8(..4)),
            4 => Operand::Extended {
                reg: self.source(),
                size: self.pick(&SIZES),
                signed: self.rng.bool(),
                shift: self.rng.u8(..5),
            },
            _ => self.source().into(),
        }
    }

    fn condition(&mut self) -> Condition {
        self.pick(&Condition::ALL[..if self.is_arm_like { 14 } else { 16 }])
    }

    fn test(&mut self) -> Test {
        let width = self.width();
        match self.rng.u8(..6) {
            0 => {
                Test::Bits { reg: self.source(), mask: values::integer(&mut self.rng, Size::B64), any: self.rng.bool() }
            }
            1 => {
                let condition = self.pick(&Condition::ALL[..14]);
                Test::Compare { condition, width, left: self.source(), right: self.operand(width.size()) }
            }
            _ => Test::Flags(self.condition()),
        }
    }

    fn integer(&mut self, dst: Reg) -> Op {
        use BinaryOp::*;
        let width = self.width();
        let (size, signed) = (width.size(), self.rng.bool());
        let (src, right) = (self.source(), self.operand(size));
        match self.rng.u8(..14) {
            0 => Op::Move { width, dst, src: right },
            1 => Op::Binary { op: MulHigh { signed }, width: Width::Full, dst, left: src, right },
            2 => {
                use UnaryOp::*;
                Op::Unary {
                    op: self.pick(&[LeadingZeros, TrailingZeros, CountOnes, SwapBytes, ReverseBits]),
                    width,
                    dst,
                    src,
                }
            }
            3 => {
                // Front ends multiply registers, plain or extended.
                let left = Operand::extended(self.source(), self.pick(&SIZES), signed);
                Op::MulAdd { width, dst, addend: src, left, right, subtract: self.rng.bool() }
            }
            4 => {
                let length = self.rng.u8(1..=size.bits());
                let [from, to] = [(); 2].map(|()| self.rng.u8(..=size.bits() - length) * self.rng.u8(..2));
                Op::Field { width, dst, src, from, length, to, signed }
            }
            5 if dst.is_guest_register() => {
                let any = self.rng.u64(..);
                Op::Merge { width, dst, src: right, mask: self.pick(&[0xff, 0xffff, any]) }
            }
            6 => Op::SetIf { dst, test: self.test() },
            7 => Op::Select {
                width,
                dst,
                test: self.test(),
                then: src,
                otherwise: self.source(),
                invert: signed,
                increment: self.rng.bool(),
            },
            8 => Op::Call(Call {
                function: MIX,
                dst,
                inputs: [src, self.source(), self.source()],
                argument: self.rng.u32(..64),
            }),
            _ => {
                let shift = Shift(self.pick(&SHIFTS));
                let divisions = [Div { signed, by_zero: -1 }, Div { signed, by_zero: 0 }, Rem { signed }];
                let ops = [&[Add, Add, Sub, And, Or, Xor, AndNot, OrNot, XorNot, Mul, shift][..], &divisions].concat();
                Op::Binary { op: self.pick(&ops), width, dst, left: src, right }
            }
        }
    }

    fn flags(&mut self, dst: Reg) -> Op {
        use FlagOp::*;
        let left = self.source();
        match self.rng.u8(..15) {
            12..14 => {
                let kind = self.pick(&SHIFTS);
                let is_rotation = matches!(kind, Shift::RotateLeft | Shift::RotateRight);
                let size = self.pick(&SIZES[if is_rotation { 2 } else { 0 }..]);
                let any = self.rng.u8(1..size.max(Size::B32).bits());
                Op::FlaggedShift { kind, size, dst, src: left, amount: self.pick(&[1, 2, any, any]) }
            }
            14 => {
                let width = self.pick(&[Width::Full, Width::Unsigned32]);
                Op::FlaggedMul { width, dst, left, right: self.operand(width.size()) }
            }
            0..2 => Op::SetFlag {
                flag: self.pick(&[Flags::C, Flags::V]),
                src: left,
                bit: self.rng.u8(..64) * self.rng.u8(..2),
            },
            2 => Op::SetFlags(self.operand(Size::B64)),
            3 if !self.is_arm_like => Op::GetFlags { dst },
            3 => {
                let right = if self.rng.bool() { self.source().into() } else { self.rng.i64(0..32).into() };
                let (condition, op, width) = (self.condition(), self.pick(&[Add, Sub]), self.width());
                Op::FlaggedIf { condition, op, width, left, right, otherwise: self.rng.u8(..16) }
            }
            _ => {
                let size = self.pick(&SIZES);
                Op::Flagged(Flagged {
                    op: self.pick(&[Add, Sub, Sub, And, AndNot, AddWithCarry, SubWithCarry]),
                    size,
                    dst: self.pick(&[dst, dst, Reg::DISCARD]),
                    left,
                    right: if self.rng.u8(..6) == 0 { left.into() } else { self.operand(size.max(Size::B32)) },
                    writes: self.pick(&[Flags::ALL, Flags::ALL, Flags::ALL_BUT_CARRY, Flags::OF_RESULT]),
                    inverted_carry: self.rng.bool(),
                })
            }
        }
    }

    fn vreg(&mut self) -> Vreg {
        Vreg(self.rng.u8(..12))
    }

    fn lanes(&mut self) -> Op {
        use LaneOp::*;
        let (signed, other) = (self.rng.bool(), self.rng.bool());
        let size = self.pick(&SIZES);
        let narrow = size.min(Size::B32);
        let amount = self.rng.u8(..=size.bits());
        let blend = self.rng.u8(..);
        let blend = std::array::from_fn(|byte| byte as u8 + 16 * (blend >> (byte / 2) & 1));
        let selection =
            std::array::from_fn(|_| Some(self.rng.u8(..36)).filter(|index| *index < 32).unwrap_or(ZERO_BYTE));
        let [width, half, upper] = [size.bytes(), 8 * self.rng.u8(..2), 16 * self.rng.u8(..2)];
        let in_turn = |byte: u8| half + byte / width / 2 * width + byte % width + byte / width % 2 * 16;
        let words = self.rng.u8(..);
        let by_words = |byte: u8| byte / 8 * upper + (words >> (byte / 4 * 2) & 3) * 4 + byte % 4;
        let at_any_size = [
            Shuffle(std::array::from_fn(|byte| in_turn(byte as u8))),
            Shuffle(std::array::from_fn(|byte| by_words(byte as u8))),
            AesRound { inverse: other, last: signed },
            Copy,
            Abs,
            LeadingZeros,
            ShiftLeft(amount),
            ShiftRight(amount),
            ShiftArithmetic(amount),
            And,
            Or,
            Xor,
            AndNot,
            Add,
            Sub,
            Polynomial,
            Equal,
            Greater { signed },
            Min { signed },
            Max { signed },
            SaturatingAdd { signed },
            SaturatingSub { signed },
            ShiftBy { signed, rounding: other, saturating: self.rng.bool() },
            Saturated,
            Shuffle(selection),
            Shuffle(blend),
            PolynomialWide,
            AesSubstitute { inverse: other },
            AesMix { inverse: other },
            Sha1Rounds(self.pick(&[Sha1Function::Choose, Sha1Function::Parity, Sha1Function::Majority])),
            Sha256Rounds { upper: other },
            Sha256Schedule { late: other },
        ];
        let at_some = [
            (CountOnes, Size::B8),
            (Lookup, Size::B8),
            (Mul, narrow),
            (Widen { signed }, narrow),
            (DoublingMulHigh { rounding: other }, narrow),
            (MulWide { signed }, Size::B32),
            (MulHigh { signed }, Size::B16),
            (MulAddPairs, Size::B16),
            (Average, size.min(Size::B16)),
            (SumOfDistances, Size::B8),
            (Pack { signed }, narrow.max(Size::B16)),
        ];
        let (op, size) = self.pick(&[&at_any_size.map(|op| (op, size))[..], &at_some].concat());
        let bytes = self.pick(&[16, 16, 8, size.bytes()]);
        Op::Vector(Vector { op, size, bytes, dst: self.vreg(), left: self.vreg().into(), right: self.vreg().into() })
    }

    fn float(&mut self) {
        use FloatOp::*;
        let (one, other) = (self.rng.bool(), self.rng.bool());
        let formats = [Format::Half, Format::Single, Format::Single, Format::Double, Format::Double];
        let format = self.pick(&formats);
        if self.is_arm_like && self.rng.u8(..6) == 0 {
            self.b.guard_float_controls();
            let compare = Op::CompareFloats { format, left: self.vreg(), right: self.vreg().into(), signaling: one };
            return self.b.push(compare);
        }
        let size = self.pick(&[Size::B32, Size::B64, format.size()]);
        let scale = self.rng.u8(..=size.bits()) * self.rng.u8(..2);
        let to = self.pick(&formats);
        let ops = [
            Add,
            Sub,
            Mul,
            Div,
            Sqrt,
            MulAdd { negate_product: one, negate_addend: other },
            Min { numbers: one },
            Max { numbers: one },
            WithSign(self.pick(&[Sign::Second, Sign::InverseOfSecond, Sign::Product])),
            Equal,
            Less,
            LessOrEqual,
            Unordered,
            Round { exact: one },
            if to == format { Add } else { Convert(to) },
            ToInteger { signed: one, size, scale },
            FromInteger { signed: one, size, scale },
        ];
        let inputs = [(); 3].map(|()| self.vreg().into());
        let mut float = Float::new(self.pick(&ops), format, 1, self.vreg(), &inputs);
        let most = 16 / float.input_size().max(float.output_size()).bytes();
        // Guests that box their floats have no lanes.
        if self.is_arm_like {
            float.lanes = self.pick(&[1, 2, most]);
        }
        if self.is_arm_like && self.rng.u8(..3) == 0 {
            float.inputs[0] = float.dst.into();
            float.merges = self.rng.bool();
        }
        let modes = [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero, Rounding::NearestAway];
        let rounding = self.rng.bool().then(|| self.pick(&modes));
        self.b.float(float.rounded(rounding));
    }

    fn access(&mut self) {
        let (base, size) = (self.pick(&POINTERS), self.pick(&SIZES));
        let usage = self.pick(&[Usage::Read, Usage::Read, Usage::Write, Usage::Modify]);
        let offset = self.rng.i64(-64..64);
        let mut location = self.b.location(usage, base, offset, 24);
        if self.rng.u8(..4) == 0 {
            let index = self.source();
            self.b.and(Reg::T0, index, 7);
            location.offset = Operand::Shifted(Reg::T0, Shift::Left, self.rng.u8(..5));
            location.displacement = offset as i32 * self.rng.i32(0..2);
        }
        self.b.push(Op::Locate(location));
        let (offset, bytes) = (self.rng.u8(..=8), 1 << self.rng.u8(..5));
        let transfer = match (usage == Usage::Read || usage == Usage::Modify && self.rng.bool(), self.rng.bool()) {
            (true, true) => {
                let width = if size == Size::B64 { Width::Full } else { self.width() };
                Op::Load { dst: self.destination(), size, signed: self.rng.bool(), width, offset }
            }
            (true, false) => Op::LoadVector { dst: self.vreg(), bytes, offset },
            (false, true) => Op::Store { src: self.source(), size, offset },
            (false, false) => Op::StoreVector { src: self.vreg().into(), bytes, offset },
        };
        self.b.push(transfer);
        if self.rng.u8(..4) == 0 {
            self.b.add(base, base, self.rng.i64(-16..16));
        }
    }

    /// The higher `variety` is, the more kinds of operation come.
    fn body(&mut self, variety: u8) {
        let dst = self.destination();
        let size = self.pick(&SIZES);
        let op = match self.rng.u8(..variety) {
            0..3 => self.integer(dst),
            3..8 => self.flags(dst),
            8..10 => return self.access(),
            10..13 => self.lanes(),
            13 if size != Size::B16 && self.rng.u8(..4) == 0 => Op::SignBits { dst, src: self.vreg(), size },
            13 if self.rng.bool() => Op::ToVector { dst: self.vreg(), src: self.source(), size },
            13 => {
                let (lane, signed) = (self.rng.u8(..16 / size.bytes()), self.rng.bool());
                let width = if size == Size::B64 { Width::Full } else { self.width() };
                Op::FromVector { dst, src: self.vreg(), size, lane, signed, width }
            }
            _ => return self.float(),
        };
        self.b.push(op);
    }

    fn block(&mut self, variant: Variant, length: u64) -> Vec<Op> {
        let variety = self.pick(&[8, 10, 18]);
        let is_straight = self.rng.bool();
        self.registers = self.pick(&[5, 16, 32]);
        self.b.start_block(variant != Variant::AnyFloatControls);
        for index in 0..length {
            self.b.start_instruction((CODE + 4 * index).into(), 4);
            self.temporaries = 0;
            for temporary in &Reg::TEMPORARIES[..self.rng.usize(..4).saturating_sub(1)] {
                let op = self.integer(*temporary);
                // A helper may change the state, so it would have to come last.
                self.b.push(if matches!(op, Op::Call(_)) {
                    Op::Move { width: Width::Full, dst: *temporary, src: 1.into() }
                } else {
                    op
                });
                self.temporaries += 1;
            }
            let test = self.test();
            match self.rng.u8(..if is_straight { 1 } else { 40 }) {
                1..8 => {
                    self.b.push(Op::SkipIf(test));
                    self.body(variety);
                    self.b.push(Op::Join);
                }
                8 => self.b.push(Op::JumpIf(test, (CODE + PAGE_SIZE * self.rng.u64(1..3) - 8).into())),
                9 => self.b.trap_if(test, Trap::Undefined),
                _ => self.body(variety),
            }
        }
        self.b.start_instruction((CODE + 4 * length).into(), 4);
        self.b.jump(CODE + 2 * PAGE_SIZE, BranchKind::Jump);
        self.b.ops.clone()
    }
}

/// Runs up to `count` instructions of a block, and returns where that leads.
fn interpret(cpu: &Cpu, ops: &[Op], count: u64, state: &mut State, machine: &mut Machine) -> Position {
    let interpreter = Interpreter::new(cpu.clone());
    let mut at = Position::from(CODE);
    for instruction in ops.chunk_by(|_, op| !matches!(op, Op::Instruction { .. })).take(count as usize) {
        assert!(matches!(instruction[0], Op::Instruction { at: own, .. } if own == at), "it ran past a taken branch");
        let probes = &mut Probes::default();
        let around = Surroundings { memory: &mut machine.memory, space: machine.space, probes, platform: None };
        let retired = interpreter.run_operations(state, instruction, (at.pc + 4).into(), around);
        at = retired.unwrap_or_else(|refusal| panic!("it ran past {refusal:?} at {at}\n{}", Listing(ops))).next;
    }
    at
}

/// What the guest can see, in lines that can be compared.
fn describe(state: &State, at: Position, flags: Flags) -> Vec<String> {
    let mut lines = vec![
        format!("at {at}"),
        format!("{:?}", state.flags() & flags),
        format!("status {:#x}", state[Reg::FLOAT_STATUS]),
    ];
    lines.extend((0..32).map(|number| format!("r{number} {:#x}", state[Reg(number)])));
    lines.extend((0..32).map(|number| format!("v{number} {:#x}", state[Vreg(number)])));
    lines
}

fn compare(arch: Arch, features: Features, blocks: u32) {
    let mut machine = Machine::new(arch, "max", features, Options::default());
    let cpu = machine.cpu.clone();
    let guest = FrontEnd::of(arch);
    let mut translator = Translator::new(cpu.clone(), features, CAPACITY).unwrap();
    let mut generator =
        Generator { rng: Rng::with_seed(15), b: guest.builder(), is_arm_like: false, registers: 0, temporaries: 0 };
    let mut total = 0;
    for _ in 0..scaled(blocks) {
        generator.is_arm_like = !guest.float.boxes_narrow_values && generator.rng.bool();
        let variant = generator.pick(&[Variant::Normal, Variant::Normal, Variant::AnyFloatControls]);
        let length = generator.pick(&[2, 4, 12, 80]);
        let ops = generator.block(variant, length);
        let mut improved = ops.clone();
        passes::share_translations(&mut improved, guest.address_width);
        passes::drop_dead_flags(&mut improved);
        assert_eq!(validate(&ops).and(validate(&improved)), Ok(()), "{}", Listing(&ops));

        let rng = &mut generator.rng;
        let mut before = State::default();
        let like = if guest.float.boxes_narrow_values { Arch::Riscv64 } else { Arch::Aarch64 };
        FrontEnd::of(like).load(&values::registers(rng, like, 0), &mut before);
        before[Reg::FLAGS] = rng.u64(..64);
        before[Reg::FLOAT_CONTROL] = rng.u64(..) & guest.float.unusual_controls & if rng.u8(..4) == 0 { !4 } else { 0 };
        for reg in POINTERS {
            before[reg] = DATA + rng.u64(200..DATA_SIZE - PAGE_SIZE);
        }
        let bytes: Vec<_> = (0..DATA_SIZE / 8).flat_map(|_| rng.u64(..).to_le_bytes()).collect();
        let mut memory = machine.memory.clone();
        for memory in [&mut memory, &mut machine.memory] {
            memory.poke(machine.space, DATA, &bytes).unwrap();
        }

        let mut ours = before.clone();
        let registers = &mut machine.registers;
        let job = Job { registers, memory: &mut memory, space: machine.space, budget: 100, probes: Probes::default() };
        let (at, retired) = translator.run_block(job, &improved, variant, &mut ours);
        let mut theirs = before.clone();
        let their_at = interpret(&cpu, &ops, retired, &mut theirs, &mut machine);
        let flags = if generator.is_arm_like { Flags::ALL - Flags::P - Flags::A } else { Flags::ALL };
        for (ours, theirs) in describe(&ours, at, flags).iter().zip(describe(&theirs, their_at, flags)) {
            assert_eq!(*ours, theirs, "{arch} {variant:?}, after {retired}:\n{}{before:x?}", Listing(&improved));
        }
        assert_eq!(memory.first_difference(&machine.memory, machine.space), None, "{}", Listing(&improved));
        total += retired;
    }
    assert!(total > 10 * u64::from(blocks), "the blocks don't get far: {total}");
}

#[test]
fn translated_code_agrees_with_the_interpreter() {
    for arch in Arch::ALL {
        compare(arch, Features::detect().unwrap(), 2500);
    }
}

#[test]
fn so_it_does_on_a_host_without_optional_features() {
    for arch in Arch::ALL {
        compare(arch, Features::default(), 500);
    }
}
