//! The arguments of calls, and their spelling on the command line.

use std::str::FromStr;

use trapbox_machine::Arch;

use super::paste::{self, Reading, Unit};
use crate::{Error, ground::names};

/// An argument of a call, or what a stub returns.
///
/// Integers, floats, strings and byte slices convert into it, and it parses from the spelling of `--arg`. An `i64`
/// becomes a `long long`. A `u64` becomes a word, since addresses have that type: on arm, [`Arg::U64`] is not the same.
///
/// ```
/// use trapbox::Arg;
///
/// assert_eq!("f64:1.5".parse::<Arg>()?, Arg::from(1.5));
/// assert_eq!("hex:00ff".parse::<Arg>()?, Arg::Bytes(vec![0, 255]));
/// # Ok::<(), trapbox::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Arg {
    /// A `long` or a pointer, signed or not, or any narrower integer. On arm it has to fit in 32 bits.
    Word(i128),
    /// A `signed char`.
    I8(i8),
    /// An `unsigned char` or a `bool`.
    U8(u8),
    /// A `short`.
    I16(i16),
    /// An `unsigned short`.
    U16(u16),
    /// An `int`.
    I32(i32),
    /// An `unsigned`, which riscv64 extends as if it had a sign.
    U32(u32),
    /// A `long long`. On arm it takes a pair of registers.
    I64(i64),
    /// An `unsigned long long`.
    U64(u64),
    /// A `float`.
    F32(f32),
    /// A `double`.
    F64(f64),
    /// A pointer to a copy of this text, with a NUL after it.
    Str(String),
    /// A pointer to a copy of these bytes. The report shows them afterwards.
    Bytes(Vec<u8>),
    /// A pointer to this many zeros. The report shows them afterwards.
    Buffer(usize),
    /// The address of a symbol or a stub.
    Symbol(String),
    /// No value, but the `...` of a variadic function: the arguments after it are passed as those of `printf` are.
    Ellipsis,
    /// For a stub, no value in particular; `()` converts into it. The stub returns 0, unless it replaces a function that
    /// never writes the result register, in which a compiler may then keep something else.
    Void,
}

macro_rules! arg_from {
    ($($source:ty: |$value:ident| $arg:expr;)*) => {$(
        impl From<$source> for Arg {
            fn from($value: $source) -> Self {
                $arg
            }
        }
    )*};
}

arg_from! {
    (): |_value| Self::Void;
    bool: |value| Self::Word(value.into());
    i8: |value| Self::Word(value.into());
    u8: |value| Self::Word(value.into());
    i16: |value| Self::Word(value.into());
    u16: |value| Self::Word(value.into());
    i32: |value| Self::Word(value.into());
    u32: |value| Self::U32(value);
    i64: |value| Self::I64(value);
    u64: |value| Self::Word(value.into());
    isize: |value| Self::Word(value as i128);
    usize: |value| Self::Word(value as i128);
    f32: |value| Self::F32(value);
    f64: |value| Self::F64(value);
    &str: |value| Self::Str(value.to_owned());
    String: |value| Self::Str(value);
    &[u8]: |value| Self::Bytes(value.to_vec());
    Vec<u8>: |value| Self::Bytes(value);
}

/// A whole number from -2^(bits-1) to 2^bits - 1.
fn integer(text: &str, bits: u32) -> Result<i128, String> {
    let plain = text.trim().replace('_', "").replace('\u{2212}', "-").to_ascii_lowercase();
    let (sign, magnitude) = plain.strip_prefix('-').map_or((1, plain.trim_start_matches('+')), |rest| (-1, rest));
    let prefixes = [("0x", 16), ("16r", 16), ("0o", 8), ("0b", 2)];
    let prefixed = prefixes.into_iter().find_map(|(prefix, radix)| Some((magnitude.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((magnitude, 10));
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(match plain.parse::<f64>() {
            Ok(_) => format!("say which kind of float it is, as f64:{plain} or f32:{plain}"),
            Err(_) => {
                "write it like 42, -1, 0x2a, i64:1, f32:1.5, f64:1.5, str:text, hex:00ff, buf:16 or {NAME}".into()
            }
        });
    }
    if prefixed.is_none() && digits.starts_with('0') && digits.parse::<u8>().ok().is_none_or(|it| it > 7) {
        return Err("a leading zero could mean octal or hex: drop it, or write 0o or 0x".into());
    }
    let value = i128::from_str_radix(digits, radix).ok().map(|value| sign * value);
    value.filter(|&value| fits(value, bits)).ok_or_else(|| format!("it doesn't fit in {bits} bits"))
}

pub(crate) fn fits(value: i128, bits: u32) -> bool {
    (-(1 << (bits - 1))..1 << bits).contains(&value)
}

fn float<T: FromStr>(text: &str) -> Result<T, String> {
    text.trim().replace('\u{2212}', "-").parse().map_err(|_| "write a float like 1.5, -2e-3, inf or nan".to_owned())
}

fn parse_arg(text: &str) -> Result<Arg, String> {
    if let Some(name) = paste::hole(text.trim()).filter(|name| name.len() + 2 == text.trim().len()) {
        return Ok(Arg::Symbol(name.to_owned()));
    }
    let (kind, value) = text.split_once(':').unwrap_or(("", text));
    Ok(match kind.trim().to_ascii_lowercase().as_str() {
        "" if value.trim() == "..." => Arg::Ellipsis,
        "i8" => Arg::I8(integer(value, 8)? as i8),
        "u8" => Arg::U8(integer(value, 8)? as u8),
        "i16" => Arg::I16(integer(value, 16)? as i16),
        "u16" => Arg::U16(integer(value, 16)? as u16),
        "i32" => Arg::I32(integer(value, 32)? as i32),
        "u32" => Arg::U32(integer(value, 32)? as u32),
        "i64" => Arg::I64(integer(value, 64)? as i64),
        "u64" => Arg::U64(integer(value, 64)? as u64),
        "f32" => Arg::F32(float(value)?),
        "f64" => Arg::F64(float(value)?),
        "str" => Arg::Str(value.to_owned()),
        "hex" if value.is_empty() => Arg::Bytes(Vec::new()),
        "hex" => {
            let reading = Reading { unit: Unit::Bytes, arch: Arch::X86_64, thumb: false };
            let pasted = paste::parse(value, reading).map_err(|error| error.to_string())?;
            if !pasted.holes.is_empty() {
                return Err("only code may hold a {NAME}".into());
            }
            Arg::Bytes(pasted.bytes)
        }
        "buf" => {
            Arg::Buffer(names::count(value).or_else(|_| names::size(value)).map_err(|error| error.to_string())? as usize)
        }
        _ => Arg::Word(integer(text, 64)?),
    })
}

impl FromStr for Arg {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_arg(text).map_err(|why| Error::invalid(format!("{text:?} is not a value: {why}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_parse_as_people_write_them() {
        for (text, wanted) in [
            ("42", Arg::Word(42)),
            (" -0x2A", Arg::Word(-42)),
            ("16r2a", Arg::Word(42)),
            ("18_446_744_073_709_551_615", Arg::Word(u64::MAX.into())),
            ("u32:-1", Arg::U32(u32::MAX)),
            ("i8:0xff", Arg::I8(-1)),
            ("u64:0x100000000", Arg::U64(1 << 32)),
            ("F32:-1.5", Arg::F32(-1.5)),
            ("str: a:b", Arg::Str(" a:b".into())),
            ("hex:0x00, 0xFF", Arg::Bytes(vec![0, 255])),
            ("buf:4K", Arg::Buffer(4096)),
            ("{compare}", Arg::Symbol("compare".into())),
            ("...", Arg::Ellipsis),
        ] {
            assert_eq!(text.parse::<Arg>().unwrap(), wanted, "{text}");
        }
    }

    #[test]
    fn a_doubtful_value_is_refused_with_the_way_out() {
        for (text, advice) in [
            ("1.5", "f64:1.5"),
            ("010", "octal"),
            ("hello", "str:text"),
            ("i32:0x100000000", "32 bits"),
            ("-9223372036854775809", "64 bits"),
            ("f64:1,5", "1.5"),
            ("hex:123", "odd number"),
        ] {
            let error = text.parse::<Arg>().unwrap_err().to_string();
            assert!(error.contains(advice), "{text}: {error}");
        }
    }
}
