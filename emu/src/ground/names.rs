//! Reading the names, numbers and ranges that users type.

use std::ops::Range;

use crate::Error;

/// The choice with this name. `what` is the kind of thing, for the message.
pub(crate) fn choose<T: Copy>(what: &str, name: &str, choices: &[(T, &str)]) -> Result<T, Error> {
    let found = choices.iter().find(|(_, known)| known.eq_ignore_ascii_case(name.trim()));
    found.map(|(choice, _)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(_, name)| *name).collect();
        Error::invalid(format!("unknown {what} {name:?}: use one of {}", names.join(", ")))
    })
}

/// A size in bytes, such as `4096`, `64K`, `512MiB` or `1.5g`. Units are powers of 1024.
pub(crate) fn size(text: &str) -> Result<u64, Error> {
    let lower = text.trim().to_ascii_lowercase();
    let unit_start = lower.find(|character: char| character.is_ascii_alphabetic()).unwrap_or(lower.len());
    let (digits, unit) = lower.split_at(unit_start);
    let power =
        ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches("ib").trim_end_matches('b'));
    let bytes = digits.trim().replace('_', "").parse::<f64>().ok().zip(power);
    match bytes.map(|(number, power)| number * 1024_f64.powi(power as i32)) {
        Some(bytes) if (0.0..u64::MAX as f64).contains(&bytes) => Ok(bytes as u64),
        Some(bytes) if bytes > 0.0 => Err(Error::invalid(format!("{text:?} is too large: a size must fit 64 bits"))),
        _ => Err(Error::invalid(format!("{text:?} is not a size: write it like 4096, 64K, 512M or 8G"))),
    }
}

/// A whole number, such as `5000000`, `5_000_000`, `5e6` or `0x4c4b40`.
pub(crate) fn count(text: &str) -> Result<u64, Error> {
    let plain = text.trim().replace('_', "").to_ascii_lowercase();
    let number = match (plain.strip_prefix("0x"), plain.split_once('e')) {
        (Some(hex), _) => u64::from_str_radix(hex, 16).ok(),
        (None, Some((digits, power))) => {
            let scale = power.parse().ok().and_then(|power| 10_u64.checked_pow(power));
            digits.parse::<u64>().ok().zip(scale).and_then(|(digits, scale)| digits.checked_mul(scale))
        }
        (None, None) => plain.parse().ok(),
    };
    number.ok_or_else(|| Error::invalid(format!("{text:?} is not a whole number below 2^64")))
}

/// `A..B` leaves B out, and `A..=B` doesn't.
pub(crate) fn range(text: &str) -> Result<Range<u64>, Error> {
    let (start, end) = text.split_once("..").ok_or_else(|| Error::invalid("write a range like 0..100"))?;
    let end = match end.strip_prefix('=') {
        Some(last) => count(last)?.saturating_add(1),
        None => count(end)?,
    };
    let range = count(start)?..end;
    if range.is_empty() { Err(Error::invalid("the range is empty: A..B leaves B out")) } else { Ok(range) }
}

/// The same, where either end may be left out.
pub(crate) fn open_range(text: &str) -> Result<Range<u64>, Error> {
    let start = if text.starts_with("..") { "0" } else { "" };
    let end = if text.ends_with("..") { u64::MAX.to_string() } else { String::new() };
    range(&format!("{start}{text}{end}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units_as_people_write_them() {
        let sizes = ["4096", "4K", "4 KiB", "4kb", "0.5M"].map(|text| size(text).ok());
        assert_eq!(sizes, [Some(4096), Some(4096), Some(4096), Some(4096), Some(1 << 19)]);
        assert!(["", "K", "-1", "4X", "1e99", "99999999999T"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn counts_take_separators_and_powers() {
        assert_eq!(["5_000", "5e3", "0x1388"].map(|text| count(text).ok()), [Some(5000); 3]);
        assert!(["", "-1", "1.5", "1e20"].iter().all(|text| count(text).is_err()));
    }
}
