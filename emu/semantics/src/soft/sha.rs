//! Steps of SHA-1 and SHA-256, as FIPS 180-4 defines them. The first word of anything is in the lowest lane.

use crate::ir::{LaneOp, Sha1Function};

pub fn choose(x: u64, y: u64, z: u64) -> u64 {
    (y ^ z) & x ^ z
}

pub fn majority(x: u64, y: u64, z: u64) -> u64 {
    x & y | (x | y) & z
}

fn of_words(function: fn(u64, u64, u64) -> u64, x: u32, y: u32, z: u32) -> u32 {
    function(x.into(), y.into(), z.into()) as u32
}

fn sum<const N: usize>(terms: [u32; N]) -> u32 {
    terms.into_iter().fold(0, u32::wrapping_add)
}

/// `None` for an operation that is no such step.
pub fn step(op: LaneOp, operands: [u128; 3]) -> Option<u128> {
    let [old, left, right] = operands.map(|vector| [0, 32, 64, 96].map(|shift| (vector >> shift) as u32));
    let words = match op {
        LaneOp::Sha1Rounds(function) => sha1_rounds(function, old, left[0], right),
        LaneOp::Sha256Rounds { upper: false } => sha256_rounds(old, left, right).0,
        LaneOp::Sha256Rounds { upper: true } => sha256_rounds(left, old, right).1,
        LaneOp::Sha256Schedule { late: false } => {
            let sigmas = [left[1], left[2], left[3], right[0]].map(|x| x.rotate_right(7) ^ x.rotate_right(18) ^ x >> 3);
            std::array::from_fn(|lane| left[lane].wrapping_add(sigmas[lane]))
        }
        LaneOp::Sha256Schedule { late: true } => {
            let next = |word: u32, x: u32| word.wrapping_add(x.rotate_right(17) ^ x.rotate_right(19) ^ x >> 10);
            let [first, second] = [next(left[0], right[2]), next(left[1], right[3])];
            [first, second, next(left[2], first), next(left[3], second)]
        }
        _ => return None,
    };
    Some(words.iter().rev().fold(0, |vector, &word| vector << 32 | u128::from(word)))
}

fn sha1_rounds(function: Sha1Function, state: [u32; 4], e: u32, schedule: [u32; 4]) -> [u32; 4] {
    let function = match function {
        Sha1Function::Choose => choose,
        Sha1Function::Parity => |x, y, z| x ^ y ^ z,
        Sha1Function::Majority => majority,
    };
    let round = |([a, b, c, d], e): ([u32; 4], u32), w| {
        ([sum([a.rotate_left(5), of_words(function, b, c, d), e, w]), a, b.rotate_left(30), c], d)
    };
    schedule.into_iter().fold((state, e), round).0
}

fn sha256_rounds(low: [u32; 4], high: [u32; 4], schedule: [u32; 4]) -> ([u32; 4], [u32; 4]) {
    let sigma = |x: u32, amounts: [u32; 3]| amounts.into_iter().fold(0, |all, amount| all ^ x.rotate_right(amount));
    schedule.into_iter().fold((low, high), |([a, b, c, d], [e, f, g, h]), w| {
        let t = sum([h, sigma(e, [6, 11, 25]), of_words(choose, e, f, g), w]);
        ([sum([t, sigma(a, [2, 13, 22]), of_words(majority, a, b, c)]), a, b, c], [sum([d, t]), e, f, g])
    })
}
