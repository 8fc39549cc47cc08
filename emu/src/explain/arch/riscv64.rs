//! The vector loads and stores of consecutive elements, such as `vle32.v v1, (a0)`.

use super::Operand;

/// Eight registers of 1024 bits.
const LONGEST_GROUP: u64 = 1024;

pub(super) fn operand(text: &str, value: impl Fn(&str) -> Option<u64>) -> Option<Operand> {
    let is_store = text.starts_with("vs");
    // A stride or a vector of indices would follow the base.
    let base = text.trim_end_matches(", v0.t").rsplit_once('(')?.1.strip_suffix(')')?;
    (is_store || text.starts_with("vl")).then_some(Operand::scalable(is_store, value(base)?, LONGEST_GROUP, 0))
}
