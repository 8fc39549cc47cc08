//! Lines that start with an address: the listings of objdump, llvm-objdump and gdb, and hex dumps.

use trapbox_machine::Arch;

use super::{Pasted, Position, Reading, Unit, hole, in_memory_order, is_hex, little_endian};
use crate::Error;

/// The longest run of zeros that a `...` may stand for.
const LONGEST_GAP: u64 = 1 << 16;

struct Row<'a> {
    address: u64,
    /// Hex digits, or a hole with its braces.
    groups: Vec<&'a str>,
    /// What the layout of the line says about the order of bytes in a group.
    unit: Option<Unit>,
    rest: &'a str,
}

/// `None` where the text is no listing.
pub fn parse(text: &str, reading: Reading) -> Result<Option<Pasted>, Error> {
    let is_dump = text.contains("Contents of section") || text.lines().any(|line| line.trim_end().ends_with('|'));
    if !text.lines().any(|line| row(line, is_dump).is_some_and(|row| !row.groups.is_empty())) {
        return Ok(None);
    }
    let (mut pasted, mut start, mut elided) = (Pasted::default(), None, None);
    for (index, line) in text.lines().enumerate() {
        let at = Position(index + 1, line.chars().take_while(|letter| letter.is_whitespace()).count() + 1);
        let Some(row) = row(line, is_dump) else {
            match line.trim() {
                "..." => elided = Some(at),
                "*" if is_dump => return Err(at.error("the dump leaves out repeated lines: make it with -v")),
                line if line.starts_with("0x") || (!is_dump && line.len() > 1 && line.split(' ').all(is_hex)) => {
                    return Err(at.error("this line has no address, and the others have"));
                }
                line => line.split_whitespace().map_while(hole).for_each(|name| pasted.add_hole(name, reading.arch)),
            }
            continue;
        };
        if let Some(relocation) = row.rest.split_whitespace().find(|word| word.starts_with("R_")) {
            let why = format!("{relocation} is not applied in these bytes: give the object file to `trapbox call`");
            return Err(at.error(why));
        }
        if row.groups.is_empty() {
            return Err(at.error("this line shows no bytes"));
        }
        if start.is_none() && reading.arch == Arch::Arm && !reading.thumb && row.is_thumb() {
            return Err(at.error("this is Thumb code: add --thumb"));
        }
        let expected = start.get_or_insert(row.address).wrapping_add(pasted.bytes.len() as u64);
        match (row.address.wrapping_sub(expected), elided.take()) {
            (0, _) => {}
            (gap @ ..LONGEST_GAP, Some(_)) => pasted.bytes.resize(pasted.bytes.len() + gap as usize, 0),
            _ => {
                return Err(
                    at.error(format!("this line is at {:#x}, but the one before ends at {expected:#x}", row.address))
                );
            }
        }
        for group in row.groups {
            match (hole(group), row.unit.unwrap_or(reading.unit)) {
                (Some(name), _) => pasted.add_hole(name, reading.arch),
                (None, Unit::Bytes) => pasted.bytes.extend(in_memory_order(group)),
                (None, Unit::Words) => pasted.bytes.extend(little_endian(group)),
            }
        }
    }
    // Zeros that are left out at the end need no filling in: the rest of the page is zeros too.
    Ok(Some(pasted))
}

impl Row<'_> {
    fn is_thumb(&self) -> bool {
        self.unit == Some(Unit::Words) && self.groups[0].len() == 4
    }
}

/// Splits off the address, with gdb's `<symbol+4>` and the colon.
fn address(line: &str, is_dump: bool) -> Option<(u64, &str)> {
    let line = line.trim_start().trim_start_matches("=>").trim_start();
    let line = line.strip_prefix("0x").unwrap_or(line);
    let (digits, rest) = line.split_at(line.find(|digit: char| !digit.is_ascii_hexdigit())?);
    let rest = match rest.strip_prefix(" <") {
        // Nothing follows the colon of a heading such as `0000 <main>:`.
        Some(symbol) => symbol.split_once(">:").filter(|(_, rest)| !rest.trim().is_empty())?.1,
        None => rest.strip_prefix(':').or(is_dump.then_some(rest))?,
    };
    let is_heading = rest.trim_start().starts_with("file format");
    (rest.starts_with(char::is_whitespace) && !is_heading).then_some((u64::from_str_radix(digits, 16).ok()?, rest))
}

fn row(line: &str, is_dump: bool) -> Option<Row<'_>> {
    let (address, mut rest) = address(line, is_dump)?;
    let (mut groups, mut width, mut prefixed) = (Vec::new(), None, false);
    loop {
        let trimmed = rest.trim_start();
        let gap = &rest[..rest.len() - trimmed.len()];
        let (word, after) = trimmed.split_at(trimmed.find(char::is_whitespace).unwrap_or(trimmed.len()));
        let digits = word.strip_prefix("0x").unwrap_or(word);
        prefixed |= groups.is_empty() && digits != word;
        // `hexdump -C` leaves a wider gap after eight bytes. Elsewhere that is where the bytes end.
        let goes_on = groups.is_empty()
            || prefixed
            || gap.chars().count() == 1 && gap != "\t"
            || (width, groups.len()) == (Some(2), 8);
        let is_group =
            is_hex(digits) && digits.len().is_multiple_of(2) && digits.len() <= *width.get_or_insert(digits.len());
        // Without tabs, only its width tells a group from a mnemonic such as `dc` or `fadd`.
        let is_mnemonic = Some(digits.len()) != width && !after.is_empty() && !after.starts_with("  ");
        match hole(word) {
            Some(_) if goes_on => groups.push(word),
            None if goes_on && is_group && !is_mnemonic => groups.push(digits),
            _ => break,
        }
        rest = after;
    }
    let is_xxd = line.find(": ") == Some(8) && line.starts_with('0') && !line.contains('\t') && width == Some(4);
    let unit = match () {
        () if is_dump || is_xxd => Some(Unit::Bytes),
        () if prefixed
            || line.contains('\t')
            || rest.trim_start().starts_with(|it: char| it.is_alphabetic() || it == '.') =>
        {
            Some(Unit::Words)
        }
        () => None,
    };
    Some(Row { address, groups, unit, rest: if is_dump || is_xxd { "" } else { rest } })
}
