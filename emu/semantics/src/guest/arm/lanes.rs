//! The S, D and Q registers, which are views of one register file (A2.6.2).
//!
//! Dn is the low half of the state's vector `n`, whose upper half may hold anything. So VFP and the many NEON
//! instructions on D registers are single operations, and neighbouring registers don't wait for each other.
//! A Q register is joined in the vector of its first D register before it is read, and its upper half is split off
//! after it is written. A block remembers which are still whole.

use super::WORD;
use crate::{
    guest::Bits,
    ir::{Builder, Float, LaneOp, Op, Reg, Size, Source, Vector, Vreg, Width},
};

pub const T: [Vreg; 5] = Vreg::TEMPORARIES;

/// One of the three places where an instruction names a register: four bits, and one more elsewhere.
#[derive(Clone, Copy)]
pub struct RegisterField {
    low: u32,
    extra: u32,
}

pub const VD: RegisterField = RegisterField { low: 12, extra: 22 };
pub const VN: RegisterField = RegisterField { low: 16, extra: 7 };
pub const VM: RegisterField = RegisterField { low: 0, extra: 5 };

impl RegisterField {
    /// The extra bit is the highest of a D register's number, and the lowest of an S register's.
    pub fn read(self, word: u32, size: Size) -> Lane {
        let (four, extra) = (word.bits(self.low + 3, self.low), word.bits(self.extra, self.extra));
        Lane { size, number: if size == Size::B64 { extra << 4 | four } else { four << 1 | extra } }
    }

    pub fn double(self, word: u32) -> Lane {
        self.read(word, Size::B64)
    }

    /// `word` with another register here.
    pub fn replace(self, word: u32, Lane { size, number }: Lane) -> u32 {
        let (four, extra) = if size == Size::B64 { (number & 15, number >> 4) } else { (number >> 1, number & 1) };
        word & !(15 << self.low | 1 << self.extra) | four << self.low | extra << self.extra
    }
}

/// A part of the register file, numbered from its start: at 32 bits an S register, and at 64 a D register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lane {
    pub size: Size,
    pub number: u32,
}

impl Lane {
    /// Where it starts in the register file.
    pub fn start(self) -> u32 {
        self.number * u32::from(self.size.bytes())
    }

    pub fn vector(self) -> Vreg {
        Vreg((self.start() / 8) as u8)
    }

    /// Within its vector.
    pub fn index(self) -> u8 {
        (self.start() % 8) as u8 / self.size.bytes()
    }

    /// Whether a Q register starts here.
    pub fn starts_quad(self) -> bool {
        self.start().is_multiple_of(16)
    }

    pub fn plus(self, count: u32) -> Self {
        Self { number: self.number + count, ..self }
    }

    /// A smaller lane within this one.
    pub fn element(self, size: Size, index: u32) -> Self {
        Self { size, number: self.start() / u32::from(size.bytes()) + index }
    }

    /// A vector that has it in every lane.
    pub fn broadcast(self, b: &mut Builder, dst: Vreg) -> Source {
        b.shuffle(self.size, dst, [self.vector().into(); 2], |_| Some(self.index()));
        dst.into()
    }

    /// A vector that starts with it, and goes on with anything.
    pub fn read(self, b: &mut Builder, spare: Vreg) -> Source {
        if self.index() == 0 { self.vector().into() } else { self.broadcast(b, spare) }
    }

    /// Takes the first lane of `value`.
    pub fn write(self, b: &mut Builder, value: impl Into<Source>) {
        match self.size {
            Size::B64 => set_vector(b, self.vector(), value.into()),
            size => b.insert_lane(size, self.vector(), self.index(), value.into(), 0),
        }
    }

    pub fn read_into(self, b: &mut Builder, dst: Reg, signed: bool) {
        let width = if self.size == Size::B64 { Width::Full } else { WORD };
        b.push(Op::FromVector { dst, src: self.vector(), size: self.size, lane: self.index(), signed, width });
    }

    pub fn write_from(self, b: &mut Builder, src: Reg) {
        b.push(Op::ToVector { dst: T[0], src, size: self.size });
        self.write(b, T[0]);
    }

    /// Loads or stores it, at an offset in the latest location.
    pub fn transfer(self, b: &mut Builder, is_load: bool, offset: u8) {
        let bytes = self.size.bytes();
        if is_load {
            b.push(Op::LoadVector { dst: T[0], bytes, offset });
            self.write(b, T[0]);
        } else {
            let src = self.read(b, T[0]);
            b.push(Op::StoreVector { src, bytes, offset });
        }
    }

    /// The same for `count` registers from this one on, in as few pieces as it can.
    pub fn transfer_run(self, b: &mut Builder, is_load: bool, count: u32) {
        let end = self.plus(count).start();
        let mut start = self.start();
        while start < end {
            let offset = (start - self.start()) as u8;
            let fits = |bytes| start.is_multiple_of(bytes) && start + bytes <= end;
            let double = Lane { size: Size::B64, number: start / 8 };
            start += if fits(16) && is_load {
                b.push(Op::LoadVector { dst: double.vector(), bytes: 16, offset });
                double.split_quad(b);
                16
            } else if fits(16) && double.is_whole_quad(b) {
                b.push(Op::StoreVector { src: double.vector().into(), bytes: 16, offset });
                16
            } else {
                let lane = if fits(8) { double } else { Lane { size: Size::B32, number: start / 4 } };
                lane.transfer(b, is_load, offset);
                lane.size.bytes().into()
            };
        }
    }

    /// The Q register that starts with this D register.
    pub fn read_quad(self, b: &mut Builder) -> Source {
        if !self.is_whole_quad(b) {
            b.push(Op::Vector(self.joining()));
        }
        self.vector().into()
    }

    pub fn write_quad(self, b: &mut Builder, value: impl Into<Source>) {
        set_vector(b, self.vector(), value.into());
        self.split_quad(b);
    }

    /// Follows an operation that has written a whole Q register to this one's vector.
    pub fn split_quad(self, b: &mut Builder) {
        b.push(Op::Vector(self.splitting()));
    }

    fn joining(self) -> Vector {
        let [low, high] = [self, self.plus(1)].map(Self::vector);
        shuffle_of_halves(low, [low, high], [0, 2])
    }

    fn splitting(self) -> Vector {
        let [low, high] = [self, self.plus(1)].map(Self::vector);
        shuffle_of_halves(high, [low, low], [1, 1])
    }

    /// Whether the block has joined or split the Q register, and has changed neither half since.
    fn is_whole_quad(self, b: &Builder) -> bool {
        let halves = [self, self.plus(1)].map(Self::vector);
        let may_change_it = |op: &&Op| match op {
            Op::Join | Op::Call(_) => true,
            _ => op.vector_destination().is_some_and(|dst| halves.contains(&dst)),
        };
        let Some(Op::Vector(latest)) = b.ops.iter().rev().find(may_change_it) else { return false };
        let parts = |vector: &Vector| (vector.op, vector.bytes, vector.dst, vector.left, vector.right);
        [self.joining(), self.splitting()].iter().any(|known| parts(known) == parts(latest))
    }
}

/// Each half of the result is one of the four that the operands have.
fn shuffle_of_halves(dst: Vreg, [left, right]: [Vreg; 2], halves: [u8; 2]) -> Vector {
    let op = LaneOp::Shuffle(std::array::from_fn(|byte| 8 * halves[byte / 8] + byte as u8 % 8));
    Vector { op, size: Size::B64, bytes: 16, dst, left: left.into(), right: right.into() }
}

/// An operation that has just put the value in a temporary writes it to `dst` instead.
fn set_vector(b: &mut Builder, dst: Vreg, value: Source) {
    let computed = match b.ops.last_mut() {
        // This one reads its destination too.
        Some(Op::Vector(Vector { op: LaneOp::DoublingMulAccumulate { .. }, .. })) => None,
        Some(Op::Vector(Vector { dst, .. }) | Op::Float(Float { dst, .. })) => Some(dst),
        Some(Op::LoadVector { dst, .. } | Op::ToVector { dst, .. }) => Some(dst),
        _ => None,
    };
    match computed {
        Some(temporary) if temporary.temporary().is_some() && value == (*temporary).into() => *temporary = dst,
        _ => b.copy_vector(16, dst, value),
    }
}
