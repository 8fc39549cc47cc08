//! Machine code as people paste it: bare hex, source code in several languages, and listings.

mod listing;
mod scanner;
#[cfg(test)]
mod tests;

use scanner::{Item, Number, Radix, Source};

use trapbox_machine::Arch;

use crate::Error;

/// What the numbers in a text stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Bytes in memory order.
    Bytes,
    /// Instructions, as a listing prints them.
    Words,
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub unit: Unit,
    pub arch: Arch,
    pub thumb: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Pasted {
    pub bytes: Vec<u8>,
    /// Where the address of each `{NAME}` goes.
    pub holes: Vec<(usize, String)>,
}

/// Line and column, from 1.
#[derive(Clone, Copy, Debug)]
struct Position(usize, usize);

impl Position {
    fn error(self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("line {}, column {}: {why}", self.0, self.1))
    }
}

impl Pasted {
    fn add_hole(&mut self, name: &str, arch: Arch) {
        self.holes.push((self.bytes.len(), name.to_owned()));
        self.bytes.resize(self.bytes.len() + arch.word_size(), 0);
    }
}

pub(crate) fn parse(text: &str, reading: Reading) -> Result<Pasted, Error> {
    // An x86 listing prints bytes.
    let reading = if reading.arch == Arch::X86_64 { Reading { unit: Unit::Bytes, ..reading } } else { reading };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let pasted = match listing::parse(&text, reading)? {
        Some(pasted) => pasted,
        None => assemble(&scanner::scan(&text, reading.arch)?, reading)?,
    };
    if pasted.bytes.is_empty() {
        return Err(Error::invalid("there are no bytes in the text"));
    }
    Ok(pasted)
}

fn assemble(source: &Source, reading: Reading) -> Result<Pasted, Error> {
    let mut pasted = Pasted::default();
    let undeclared = || source.numbers().filter(|number| number.size.is_none());
    if let Some(first) = undeclared().next()
        && reading.unit == Unit::Words
        && undeclared().all(|number| number.digits.len() <= 2)
    {
        return Err(first.at.error("these look like bytes, not instructions: use --hex"));
    }
    let bare_is_hex = source.bare_is_hex();
    for item in &source.items {
        match item {
            Item::Hole(name) => pasted.add_hole(name, reading.arch),
            Item::Byte(byte) => pasted.bytes.push(*byte),
            Item::Number(number) => pasted.bytes.extend(bytes_of(&in_hex(number, bare_is_hex)?, reading)?),
        }
    }
    Ok(pasted)
}

/// Settles the base of a number that has no prefix.
fn in_hex(number: &Number, bare_is_hex: bool) -> Result<Number, Error> {
    let digits = &number.digits;
    let all_decimal = digits.bytes().all(|digit| digit.is_ascii_digit());
    match number.radix {
        Radix::Hex => Ok(number.clone()),
        _ if !all_decimal || digits.trim_start_matches('0').len() <= 1 => Ok(number.clone()),
        Radix::Unknown if bare_is_hex => Ok(number.clone()),
        Radix::Decimal
            if let Ok(value) = digits.parse::<u64>()
                && !digits.starts_with('0') =>
        {
            Ok(Number { digits: format!("{value:x}"), radix: Radix::Hex, ..number.clone() })
        }
        _ => Err(number.at.error(format!("{digits} could be hex or not: write 0x{digits} if it is, else convert it"))),
    }
}

fn bytes_of(number: &Number, reading: Reading) -> Result<Vec<u8>, Error> {
    let (digits, prefixed) = (number.digits.as_str(), number.radix == Radix::Hex);
    let size = match (number.size, reading.unit) {
        (Some(size), _) => size,
        (None, Unit::Words) => word_size(number, reading).map_err(|why| number.at.error(format!("{digits} {why}")))?,
        (None, Unit::Bytes) if digits.len() <= 2 => 1,
        (None, Unit::Bytes) if digits.len() % 2 == 1 => {
            return Err(number.at.error(format!("{digits} has an odd number of digits, and a byte takes two")));
        }
        (None, Unit::Bytes) if prefixed && digits.len() <= 16 => {
            let other = if reading.arch == Arch::X86_64 { "split it into bytes" } else { "use --words" };
            return Err(number.at.error(format!(
                "0x{digits} is more than a byte: if its bytes are in memory order drop the prefix, else {other}"
            )));
        }
        (None, Unit::Bytes) => return Ok(in_memory_order(digits)),
    };
    let mut bytes = little_endian(digits);
    if bytes.iter().skip(size).any(|&byte| byte != 0) {
        return Err(number.at.error(format!("0x{digits} doesn't fit in {} bits", 8 * size)));
    }
    bytes.resize(size, 0);
    // A wide Thumb instruction is written with its first halfword first.
    if reading.thumb && number.size.is_none() && size == 4 && bytes[3] >= 0xe8 {
        bytes.rotate_left(2);
    }
    Ok(bytes)
}

/// How many bytes an instruction or a literal takes, where no type says.
fn word_size(number: &Number, reading: Reading) -> Result<usize, &'static str> {
    let (digits, prefixed) = (number.digits.as_str(), number.radix == Radix::Hex);
    let is_riscv = reading.arch == Arch::Riscv64;
    let starts_long_instruction = little_endian(digits)[0] & 3 == 3;
    match digits.len() {
        8 => Ok(4),
        16 => Ok(8),
        9.. => Err("is neither 32 nor 64 bits: put a space between instructions, and 16 digits in a 64-bit literal"),
        5.. if prefixed => Ok(4),
        5.. => Err("is short of 8 digits: add the leading zeros"),
        4 if reading.thumb || (is_riscv && !starts_long_instruction) => Ok(2),
        _ if is_riscv && prefixed && starts_long_instruction && !digits.starts_with('0') => Ok(4),
        _ if is_riscv || reading.thumb => {
            Err("could be 16 or 32 bits: write 4 digits for a short instruction, 8 for a long one")
        }
        _ if prefixed && (digits.len() < 4 || reading.arch != Arch::Arm) => Ok(4),
        _ if digits == "0" => Ok(4),
        _ if reading.arch == Arch::Arm => {
            Err("is short of 8 digits: add --thumb if it is Thumb code, else the leading zeros")
        }
        _ => Err("is short of 8 digits: add the leading zeros"),
    }
}

fn little_endian(digits: &str) -> Vec<u8> {
    let value = |digit: &u8| char::from(*digit).to_digit(16).unwrap_or(0) as u8;
    digits.as_bytes().rchunks(2).map(|pair| pair.iter().fold(0, |byte, digit| byte << 4 | value(digit))).collect()
}

fn in_memory_order(digits: &str) -> Vec<u8> {
    little_endian(digits).into_iter().rev().collect()
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The name in a `{NAME}` at the start of `text`.
pub(crate) fn hole(text: &str) -> Option<&str> {
    let is_part = |letter: char| letter.is_alphanumeric() || "_.$@:".contains(letter);
    let inner = text.strip_prefix('{')?;
    let (name, rest) = inner.split_at(inner.find(|letter| !is_part(letter))?);
    (rest.starts_with('}') && name.starts_with(|first: char| !first.is_ascii_digit())).then_some(name)
}
