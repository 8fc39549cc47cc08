//! `/tmp/perf-PID.map`, in which a JIT names its code for profilers: `START SIZE name`, in hex, one to a line.

use std::{ops::Range, rc::Rc};

use trapbox_loader::AddressMap;

const MOST_LINES: usize = 1 << 20;
const LONGEST_LINE: usize = 1024;

/// A JIT reuses addresses and never takes a line back, so the last one that fits counts.
pub(crate) struct PerfMap(AddressMap<Rc<str>>);

impl PerfMap {
    pub fn parse(text: &[u8]) -> Self {
        let newest: Vec<_> = text.rsplit(|&byte| byte == b'\n').take(MOST_LINES).collect();
        let lines = newest.iter().rev().map(|line| String::from_utf8_lossy(&line[..line.len().min(LONGEST_LINE)]));
        Self(lines.filter_map(|line| parse_line(&line)).collect())
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        self.0.get(address).map(|name| &**name)
    }
}

fn parse_line(line: &str) -> Option<(Range<u64>, Rc<str>)> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.trim_start().split_once([' ', '\t'])?;
        Some((u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()?, rest))
    }
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    Some((start..start.checked_add(size)?, name.trim().into()))
}

#[cfg(test)]
mod tests {
    use super::PerfMap;

    #[test]
    fn the_last_line_that_fits_names_an_address() {
        let map = PerfMap::parse(b"1000 100 old\nnonsense\n0x1080 10 LazyCompile:*f a.js:1\r\nffffffffffffffff 2 x\n");
        assert_eq!(map.name_at(0x1000), Some("old"));
        assert_eq!(map.name_at(0x108f), Some("LazyCompile:*f a.js:1"));
        assert_eq!(map.name_at(0x1100), None);
    }
}
