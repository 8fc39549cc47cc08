//! Which NaN a dot product returns, where it has several to choose from.

use iced_x86::{OpKind, Register};

use super::*;

/// Erases a lane of the destination where both machines give one of the NaNs that went into it, made quiet.
pub fn other_operand(difference: &mut Difference) {
    let is_double = difference.is("dppd");
    if !is_double && !difference.is("dpps") {
        return;
    }
    let (width, quiet_bit): (u32, u64) = if is_double { (64, 1 << 51) } else { (32, 1 << 22) };
    let instruction = difference.as_x86();
    let first_word = |register: Register| VECTORS.start + 2 * register.number();
    let vector = |words: &[u64], register| {
        u128::from(words[first_word(register)]) | u128::from(words[first_word(register) + 1]) << 64
    };
    let destination = instruction.op0_register();
    let source = match instruction.op1_kind() {
        OpKind::Register => vector(&difference.case.state, instruction.op1_register()),
        _ => in_memory(difference),
    };
    let operands = [vector(&difference.case.state, destination), source];
    let (count, mask) = (128 / width, u64::MAX >> (64 - width));
    let lane = |vector: u128, number: u32| (vector >> (number * width)) as u64 & mask;
    let is_nan =
        |bits: u64| if is_double { f64::from_bits(bits).is_nan() } else { f32::from_bits(bits as u32).is_nan() };
    // A product or a sum on the way may be invalid, which gives the default NaN.
    let default_nan = mask & !(quiet_bit - 1);
    let inputs = operands.iter().flat_map(|&it| (0..count).map(move |n| lane(it, n))).chain([default_nan]);
    let choices: Vec<u64> = inputs.filter(|&bits| is_nan(bits)).map(|bits| bits | quiet_bit).collect();
    for number in 0..count {
        let results = [difference.ours, difference.theirs].map(|outcome| lane(vector(&outcome, destination), number));
        if results.iter().all(|result| choices.contains(result)) {
            let position = number * width;
            difference.erase(first_word(destination) + position as usize / 64, mask << (position % 64));
        }
    }
}

/// The source operand, with zeros for what lies outside the data pages.
fn in_memory(difference: &Difference) -> u128 {
    let value = |register: Register, _, _| {
        Some(if register.is_gpr() { difference.case.state[register.full_register().number()] } else { 0 })
    };
    let offset = difference.as_x86().virtual_address(1, 0, value).unwrap_or(0).wrapping_sub(DATA) as usize;
    u128::from_le_bytes(std::array::from_fn(|n| difference.image.get(offset.wrapping_add(n)).copied().unwrap_or(0)))
}
