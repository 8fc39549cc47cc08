//! The S, D and Q registers, which are views of one register file (A2.6.2). Vector `n` of the state is Qn.

use super::WORD;
use crate::{
    guest::Bits,
    ir::{Builder, Op, Reg, Size, Source, Vreg, Width},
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
        Vreg((self.start() / 16) as u8)
    }

    /// Within its vector.
    pub fn index(self) -> u8 {
        (self.start() % 16) as u8 / self.size.bytes()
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
        b.insert_lane(self.size, self.vector(), self.index(), value.into(), 0);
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

    /// The same for `count` registers from this one on, a whole vector at a time where it can.
    pub fn transfer_run(self, b: &mut Builder, is_load: bool, count: u32) {
        let per_vector = 16 / u32::from(self.size.bytes());
        let mut done = 0;
        while done < count {
            let lane = self.plus(done);
            let offset = (lane.start() - self.start()) as u8;
            if lane.index() != 0 || count - done < per_vector {
                lane.transfer(b, is_load, offset);
                done += 1;
                continue;
            }
            b.push(match is_load {
                true => Op::LoadVector { dst: lane.vector(), bytes: 16, offset },
                false => Op::StoreVector { src: lane.vector().into(), bytes: 16, offset },
            });
            done += per_vector;
        }
    }
}
