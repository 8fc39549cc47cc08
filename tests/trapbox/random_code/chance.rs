//! Seeded operands, most of them at the edges of their types.

use trapbox_machine::Random;

pub struct Chance(Random);

impl Chance {
    pub fn new(seed: u64) -> Self {
        Self(Random(seed))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.bits()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn integer(&mut self, width: u32) -> u64 {
        let sign = 1 << self.pick(&[7, 15, 31, width - 1, width - 1]).min(width - 1);
        let value: u64 = match self.below(8) {
            0 => self.pick(&[0, 0, 1, u64::MAX]),
            1 => self.below(70) as u64,
            2 => (self.below(70) as u64).wrapping_neg(),
            3 => self.pick(&[sign, sign - 1, sign + 1, sign.wrapping_neg(), sign | (sign - 1)]),
            4 => 1 << self.below(width as usize),
            _ => self.bits(),
        };
        value & u64::MAX >> (64 - width)
    }

    /// The exponent and the fraction of a float: zeros, denormals, infinities, NaNs, ties and the limits of integers.
    fn float_parts(&mut self, exponent_bits: u32, fraction_bits: u32) -> (u64, u64) {
        let (highest, bias, top) = ((1 << exponent_bits) - 1, (1 << (exponent_bits - 1)) - 1, 1 << (fraction_bits - 1));
        let exponent: u64 = match self.below(8) {
            0 => 0,
            1 => highest,
            2 => self.pick(&[1, 2, highest - 1, highest - 2]),
            3 => bias + self.pick(&[14, 15, 16, 23, 30, 31, 32, 52, 62, 63, 64]),
            4 => self.bits(),
            _ => bias - 3 + self.below(8) as u64,
        };
        let fraction =
            if self.one_in(2) { self.pick(&[0, 0, 0, 1, top, top >> 1, top | 1, u64::MAX]) } else { self.bits() };
        (exponent & highest, fraction & (top | (top - 1)))
    }

    pub fn float(&mut self, width: u32) -> u64 {
        let exponent_bits = [5, 8, 11][width.ilog2() as usize - 4];
        let fraction_bits = width - 1 - exponent_bits;
        let (exponent, fraction) = self.float_parts(exponent_bits, fraction_bits);
        (self.bits() & 1) << (width - 1) | exponent << fraction_bits | fraction
    }

    /// The two words of an x87 value.
    pub fn extended(&mut self) -> [u64; 2] {
        let (exponent, fraction) = self.float_parts(15, 63);
        [u64::from(exponent != 0) << 63 | fraction, (self.bits() & 1) << 15 | exponent]
    }

    pub fn lane_kind(&mut self) -> Lanes {
        let (width, is_float) = self.pick(&[(8, false), (16, false), (32, false), (64, false), (16, true)]);
        if self.one_in(2) { Lanes { width, is_float } } else { Lanes { width: self.pick(&[32, 64]), is_float: true } }
    }

    pub fn lanes(&mut self, Lanes { width, is_float }: Lanes) -> u64 {
        let lane = |chance: &mut Self| if is_float { chance.float(width) } else { chance.integer(width) };
        (0..64 / width).fold(0, |word, index| word | lane(self) << (index * width))
    }
}

#[derive(Clone, Copy)]
pub struct Lanes {
    width: u32,
    is_float: bool,
}
