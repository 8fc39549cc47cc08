//! Guest text stays text: no name or output can steer a terminal or reorder a line.

use std::{borrow::Cow, fmt::Write};

use serde::Serialize;

fn is_unsafe(character: char) -> bool {
    const BIDI_AND_SEPARATORS: [std::ops::RangeInclusive<char>; 4] =
        ['\u{200e}'..='\u{200f}', '\u{2028}'..='\u{202e}', '\u{2066}'..='\u{2069}', '\u{fffe}'..='\u{ffff}'];
    character.is_control() || BIDI_AND_SEPARATORS.iter().any(|range| range.contains(&character))
}

/// Escapes control characters, line breaks among them. Tabs stay.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let needs_escape = |character| character != '\t' && is_unsafe(character);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Pretty JSON that is also safe to print: JSON itself asks only for the C0 controls to be escaped.
pub(crate) fn json(value: &impl Serialize) -> String {
    escape_json(&serde_json::to_string_pretty(value).expect("reports have only string keys"))
}

/// The same on one line.
pub(crate) fn json_line(value: &impl Serialize) -> String {
    escape_json(&serde_json::to_string(value).expect("traces have only string keys"))
}

fn escape_json(plain: &str) -> String {
    let mut escaped = String::with_capacity(plain.len() + 1);
    for character in plain.chars() {
        if character != '\n' && is_unsafe(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\n\u{9b}\u{202e}é";

    #[test]
    fn control_characters_are_escaped_and_letters_kept() {
        assert_eq!(printable(HOSTILE), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn json_is_printable_and_loses_nothing() {
        let text = json(&HOSTILE);
        assert!(!text.trim_end().contains(is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), HOSTILE);
    }
}
