//! SVE's contiguous loads and stores: `[x0]`, `[x0, #8]`, `[x0, x1, lsl #2]` and `[x0, #-1, mul vl]`.

use super::Operand;

/// In bytes.
const LONGEST_VECTOR: u64 = 256;
const MOST_REGISTERS: u64 = 4;

pub(super) fn operand(text: &str, value: impl Fn(&str) -> Option<u64>) -> Option<Operand> {
    let is_store = text.starts_with("st");
    // `ldnf` never faults.
    if !is_store && !text.starts_with("ld") || text.starts_with("ldnf") {
        return None;
    }
    let terms: Vec<_> = text.rsplit_once('[')?.1.strip_suffix(']')?.split(", ").collect();
    let integer = |name: &str| match name {
        "xzr" => Some(0),
        _ => value(name).filter(|_| name == "sp" || name.starts_with('x')),
    };
    let (offset, vectors) = match terms[1..] {
        [] => (0, 0),
        [count, "mul vl"] => (0, immediate(count)?),
        [term] => (integer(term).or_else(|| Some(immediate(term)? as u64))?, 0),
        [index, shift] => (integer(index)?.wrapping_shl(immediate(shift.strip_prefix("lsl ")?)? as u32), 0),
        _ => return None,
    };
    let (above, below) = (MOST_REGISTERS.saturating_add_signed(vectors), vectors.min(0).unsigned_abs());
    let address = integer(terms[0])?.wrapping_add(offset);
    Some(Operand::scalable(is_store, address, above * LONGEST_VECTOR, below * LONGEST_VECTOR))
}

fn immediate(term: &str) -> Option<i64> {
    let number = term.strip_prefix('#')?;
    if number.contains("0x") { i64::from_str_radix(&number.replace("0x", ""), 16).ok() } else { number.parse().ok() }
}
