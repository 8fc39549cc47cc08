//! Finds the numbers, string bytes and holes among punctuation, comments and declarations.

use trapbox_machine::Arch;

use super::{Position, hole, is_hex};
use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Radix {
    Hex,
    /// No prefix, in a language where that means decimal.
    Decimal,
    Unknown,
}

#[derive(Clone)]
pub struct Number {
    pub at: Position,
    /// Hex digits only, and at least one.
    pub digits: String,
    pub radix: Radix,
    /// In bytes, where a type or a directive says.
    pub size: Option<usize>,
}

pub enum Item {
    Number(Number),
    Byte(u8),
    Hole(String),
}

#[derive(Default)]
pub struct Source {
    pub items: Vec<Item>,
    has_brackets: bool,
    /// Whether it has the look of a language in which a bare number is decimal.
    has_syntax: bool,
}

impl Source {
    pub fn numbers(&self) -> impl Iterator<Item = &Number> {
        self.items.iter().filter_map(|item| if let Item::Number(number) = item { Some(number) } else { None })
    }

    /// Beside prefixed numbers, or in a list such as `[72, 137]`, a bare number may well be decimal, unless
    /// another has a letter or a leading zero.
    pub fn bare_is_hex(&self) -> bool {
        let is_hex = |digits: &str| digits.len() > 1 && digits.starts_with('0') || digits.contains(char::is_alphabetic);
        let has_prefixes = self.numbers().any(|number| number.radix == Radix::Hex);
        self.numbers().any(|number| number.radix == Radix::Unknown && is_hex(&number.digits))
            || !(self.has_syntax && (self.has_brackets || has_prefixes))
    }
}

struct Scanner<'a> {
    rest: &'a str,
    at: Position,
    arch: Arch,
    /// There, double quotes hold comments.
    is_smalltalk: bool,
    /// What a number without a prefix is, at this point.
    bare: Radix,
    size: Option<usize>,
    /// The quote that is open around bare hex.
    quote: Option<char>,
    source: Source,
}

pub fn scan(text: &str, arch: Arch) -> Result<Source, Error> {
    let is_smalltalk = ["16r", "16R", "#[", "#("].iter().any(|mark| text.contains(mark)) && !text.contains('\\');
    let (at, source) = (Position(1, 1), Source { has_syntax: is_smalltalk || text.contains(','), ..Source::default() });
    let mut scanner =
        Scanner { rest: text, at, arch, is_smalltalk, bare: Radix::Unknown, size: None, quote: None, source };
    while scanner.skip_blanks()? {
        if !scanner.skip_declaration()? {
            scanner.item()?;
        }
    }
    Ok(scanner.source)
}

fn is_word_part(letter: char) -> bool {
    letter.is_alphanumeric() || "_.$".contains(letter)
}

fn type_size(name: &str) -> Option<usize> {
    match name.trim_end_matches("_t").trim_start_matches("uint").trim_start_matches("int").trim_start_matches('u') {
        "8" | "char" | "byte" => Some(1),
        "16" | "short" => Some(2),
        "32" => Some(4),
        "64" => Some(8),
        _ => None,
    }
}

fn directive_size(name: &str, arch: Arch) -> Option<usize> {
    match name {
        ".byte" => Some(1),
        ".word" if arch == Arch::X86_64 => Some(2),
        ".2byte" | ".short" | ".hword" | ".half" | ".inst.n" => Some(2),
        ".4byte" | ".word" | ".long" | ".int" | ".inst" => Some(4),
        ".8byte" | ".quad" | ".dword" | ".xword" => Some(8),
        _ => None,
    }
}

impl<'a> Scanner<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        for letter in taken.chars() {
            self.at = if letter == '\n' { Position(self.at.0 + 1, 1) } else { Position(self.at.0, self.at.1 + 1) };
        }
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()))
    }

    fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.rest.starts_with(start))
    }

    /// Skips white space and comments. Returns whether anything is left.
    fn skip_blanks(&mut self) -> Result<bool, Error> {
        loop {
            self.take_while(|letter| letter.is_whitespace() || letter == '\u{200b}');
            let (opening, closing) = match self.rest {
                rest if rest.starts_with("/*") => ("/*", "*/"),
                rest if rest.starts_with('"') && self.is_smalltalk => ("\"", "\""),
                _ if self.starts_with_any(&["//", "#", ";", "@", "```", "\\\n"])
                    && !self.starts_with_any(&["#[", "#("]) =>
                {
                    self.take_while(|letter| letter != '\n');
                    continue;
                }
                rest => return Ok(!rest.is_empty()),
            };
            let length =
                self.rest[opening.len()..].find(closing).ok_or_else(|| self.at.error("this comment has no end"))?;
            self.take(opening.len() + length + closing.len());
        }
    }

    /// Skips the likes of `static const uint32_t code[] =`, and the length that `xxd -i` declares after its array.
    fn skip_declaration(&mut self) -> Result<bool, Error> {
        let is_part = |letter: char| letter.is_alphanumeric() || " \t_[]<>:;*&+.".contains(letter);
        if self.at.1 > 1 && !self.source.items.is_empty()
            || !self.rest.starts_with(|it: char| it.is_alphabetic() || it == '_')
        {
            return Ok(false);
        }
        let (head, tail) = self.rest.split_at(self.rest.find(|letter| !is_part(letter)).unwrap_or(self.rest.len()));
        // In `c3 ; x = 1` the semicolon starts a comment.
        if !tail.starts_with('=') || head.split('[').next().is_some_and(|start| start.contains(';')) {
            return Ok(false);
        }
        if head.trim_end().ends_with("_len") && !self.source.items.is_empty() {
            self.take_while(|letter| letter != '\n');
            return Ok(true);
        }
        if !self.source.items.is_empty() && !head.ends_with('+') {
            return Err(self.at.error("a second declaration starts here: paste only one"));
        }
        self.size = head.split(|letter| !is_word_part(letter)).find_map(type_size);
        self.bare = Radix::Decimal;
        self.take(head.len() + 1);
        Ok(true)
    }

    fn item(&mut self) -> Result<(), Error> {
        if let Some(name) = hole(self.rest) {
            self.source.items.push(Item::Hole(name.to_owned()));
            self.take(name.len() + 2);
            return Ok(());
        }
        let Some(first) = self.rest.chars().next() else { return Ok(()) };
        match first {
            '\\' => return self.escape(),
            '"' | '\'' => return self.string(first),
            _ if is_word_part(first) => return self.word(),
            '#' => self.bare = Radix::Decimal,
            '[' | '{' | '(' => self.source.has_brackets = true,
            ']' | '}' | ')' | ',' | ':' | '&' | '+' | '`' | '‘' | '’' | '“' | '”' => {}
            _ => return Err(self.at.error(format!("{first:?} has no place among bytes"))),
        }
        self.take(first.len_utf8());
        Ok(())
    }

    fn word(&mut self) -> Result<(), Error> {
        let at = self.at;
        let word = self.take_while(is_word_part).to_ascii_lowercase();
        if let Some(size) = directive_size(&word, self.arch) {
            (self.size, self.bare) = (Some(size), Radix::Decimal);
            return Ok(());
        }
        let introduces = match word.as_str() {
            "b" => self.starts_with_any(&["\"", "'"]),
            "vec" if self.rest.starts_with('!') => !self.take(1).is_empty(),
            "bytes" | "bytearray" | "bytes.fromhex" => self.rest.starts_with('('),
            _ => word == ".",
        };
        if introduces {
            return Ok(());
        }
        if self.rest.strip_prefix(';').is_some_and(|after| after.starts_with(|letter: char| letter.is_ascii_hexdigit()))
        {
            return Err(self.at.error("this `;` could start a comment or separate bytes: use `//` or `,`"));
        }
        // `0x330x05` is two numbers.
        let starts: Vec<usize> = word.match_indices("0x").map(|(start, _)| start).filter(|&start| start > 0).collect();
        let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([word.len()]).collect();
        bounds.windows(2).try_for_each(|pair| self.number(at, &word[pair[0]..pair[1]]))
    }

    fn number(&mut self, at: Position, word: &str) -> Result<(), Error> {
        let prefixed =
            ["0x", "16r", "$"].iter().find_map(|prefix| word.strip_prefix(prefix)).or(word.strip_suffix('h'));
        let bare = if self.quote.is_some() { Radix::Unknown } else { self.bare };
        let (radix, digits) = prefixed.map_or((bare, word), |digits| (Radix::Hex, digits));
        let suffix = digits.find(['u', 'l']).filter(|_| radix != Radix::Unknown).unwrap_or(digits.len());
        let (digits, suffix) = (digits[..suffix].replace('_', ""), &digits[suffix..]);
        if !is_hex(&digits) || !(type_size(suffix).is_some() || suffix.chars().all(|letter| "ul".contains(letter))) {
            let word: String = word.chars().take(40).collect();
            return Err(at.error(format!("{word:?} is not a hex number; start a comment with `//`, `#` or `;`")));
        }
        let size = if self.quote.is_some() { None } else { type_size(suffix).or(self.size) };
        self.source.items.push(Item::Number(Number { at, digits, radix, size }));
        Ok(())
    }

    /// A string with escapes holds bytes, its plain characters included. One without holds hex.
    fn string(&mut self, quote: char) -> Result<(), Error> {
        let at = self.at;
        self.take(1);
        if self.quote.take_if(|open| *open == quote).is_some() {
            return Ok(());
        }
        let content = &self.rest[..self.rest.find(quote).ok_or_else(|| at.error("this string has no end"))?];
        if !content.contains('\\') {
            if self.source.items.iter().any(|item| matches!(item, Item::Byte(_))) && hole(content).is_none() {
                return Err(at.error("this string could be text or hex: write its bytes with \\x"));
            }
            self.quote = Some(quote);
            return Ok(());
        }
        while let Some(letter) = self.rest.chars().next() {
            match letter {
                _ if letter == quote => {
                    self.take(1);
                    return Ok(());
                }
                '\\' => self.escape()?,
                '{' if hole(self.rest).is_some() => self.item()?,
                ' '..='~' => {
                    self.source.items.push(Item::Byte(letter as u8));
                    self.take(1);
                }
                _ => return Err(self.at.error(format!("{letter:?} is not one byte: write it with \\x"))),
            }
        }
        Err(at.error("this string has no end"))
    }

    fn escape(&mut self) -> Result<(), Error> {
        let at = self.at;
        self.take(1);
        let byte = match self.rest.chars().next() {
            Some('x' | 'X') => self.escaped_number(1, 2, 16),
            Some('0'..='7') => self.escaped_number(0, 3, 8),
            Some('\n') => {
                self.take_while(char::is_whitespace);
                return Ok(());
            }
            Some(letter) if let Some(index) = "abtnvfr\\'\"".find(letter) => {
                self.take(1);
                Some(b"\x07\x08\t\n\x0b\x0c\r\\'\""[index])
            }
            _ => None,
        };
        self.source
            .items
            .push(Item::Byte(byte.ok_or_else(|| at.error("this escape is no byte: write \\x and two digits"))?));
        Ok(())
    }

    fn escaped_number(&mut self, skip: usize, most: usize, radix: u32) -> Option<u8> {
        self.take(skip);
        let length = self.rest.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        u8::from_str_radix(self.take(length), radix).ok()
    }
}
