//! Reads `trapbox.toml` into tests with keys and values, each with its line.

use std::{collections::BTreeMap, path::Path};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::Error;

/// The format's version. A file without a `version` key has version 1.
const VERSION: &str = "1";
const LARGEST_FILE: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(String),
    Flag(bool),
    List(Vec<String>),
    Table(Vec<(String, Value)>),
}

#[derive(Clone, Debug)]
pub(super) struct Key {
    pub line: usize,
    pub value: Value,
}

/// Keys are spelled with hyphens here, however the file has them.
#[derive(Debug, Default)]
pub(super) struct Section {
    pub line: usize,
    pub keys: BTreeMap<String, Key>,
}

#[derive(Debug, Default)]
pub(super) struct Manifest {
    pub defaults: Section,
    pub tests: Vec<Section>,
}

/// Something wrong on a line of the file.
#[derive(Debug)]
pub(super) struct Mistake {
    pub line: usize,
    pub message: String,
}

impl Mistake {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    pub fn unknown_key<'a>(line: usize, key: &str, known: impl Iterator<Item = &'a str>) -> Self {
        // Comparing takes memory for each pair of letters.
        let key = &key[..key.floor_char_boundary(100)];
        let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(key, known)).unwrap_or_default();
        Self::new(line, format!("unknown key `{key}`; the nearest is `{nearest}`"))
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error::invalid(format!("{}:{}: {}", path.display(), self.line, self.message))
    }
}

pub(super) fn read(path: &Path) -> Result<Manifest, Error> {
    let bytes = super::read_regular(path, LARGEST_FILE).map_err(|error| Error::reading(path, &error))?;
    let text = std::str::from_utf8(&bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
        Mistake::new(line, "this is not UTF-8, which TOML requires: save the file as UTF-8")
    });
    text.and_then(parse).map_err(|mistake| mistake.in_file(path))
}

pub(super) fn parse(text: &str) -> Result<Manifest, Mistake> {
    // Line ends inside a multi-line string must not depend on the editor either.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    let document = DeTable::parse(&text).map_err(|error| {
        let line = error.span().map_or(1, |span| lines.at(span.start));
        let has_odd_space = text.lines().nth(line - 1).is_some_and(|line| line.contains('\u{a0}'));
        let hint =
            if has_odd_space { "; the line has a no-break space, which TOML doesn't take for a blank" } else { "" };
        Mistake::new(line, format!("{}{hint}", error.message()))
    })?;
    let mut manifest = Manifest::default();
    for (key, value) in document.get_ref() {
        let line = lines.at(key.span().start);
        match (key.get_ref().as_ref(), value.get_ref()) {
            ("version", DeValue::Integer(version)) if version.as_str() == VERSION => {}
            ("version", _) => return Err(Mistake::new(line, format!("this trapbox reads only `version = {VERSION}`"))),
            ("defaults", _) => manifest.defaults = lines.section(value)?,
            ("test", DeValue::Array(tests)) => {
                manifest.tests = tests.iter().map(|test| lines.section(test)).collect::<Result<_, _>>()?;
            }
            ("test", _) => return Err(Mistake::new(line, "start each test with `[[test]]`, in double brackets")),
            (other, DeValue::Table(_) | DeValue::Array(_)) if !["arch", "cpu", "seed"].contains(&other) => {
                return Err(Mistake::unknown_key(line, other, ["version", "defaults", "test"].into_iter()));
            }
            (other, _) => {
                return Err(Mistake::new(line, format!("`{other}` must come after `[defaults]` or `[[test]]`")));
            }
        }
    }
    Ok(manifest)
}

/// The offsets of the line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }

    fn section(&self, table: &Spanned<DeValue<'_>>) -> Result<Section, Mistake> {
        let line = self.at(table.span().start);
        let table = table.get_ref().as_table().ok_or_else(|| Mistake::new(line, "expected a table of keys"))?;
        let mut keys = BTreeMap::new();
        for (key, value) in table {
            let (name, line) = (key.get_ref().replace('_', "-"), self.at(key.span().start));
            if keys.insert(name.clone(), Key { line, value: self.value(value)? }).is_some() {
                return Err(Mistake::new(line, format!("`{name}` is given twice")));
            }
        }
        Ok(Section { line, keys })
    }

    fn value(&self, value: &Spanned<DeValue<'_>>) -> Result<Value, Mistake> {
        Ok(match value.get_ref() {
            DeValue::Boolean(flag) => Value::Flag(*flag),
            DeValue::Array(items) => Value::List(items.iter().map(|item| self.text(item)).collect::<Result<_, _>>()?),
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| Ok((key.get_ref().to_string(), self.value(value)?)));
                Value::Table(entries.collect::<Result<_, _>>()?)
            }
            _ => Value::Text(self.text(value)?),
        })
    }

    /// As the command line would have it.
    fn text(&self, value: &Spanned<DeValue<'_>>) -> Result<String, Mistake> {
        let text = match value.get_ref() {
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(number) if number.radix() == 16 => Some(format!("0x{}", number.as_str())),
            DeValue::Integer(number) => {
                i128::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string())
            }
            DeValue::Float(number) => Some(number.as_str().to_owned()),
            _ => None,
        };
        text.ok_or_else(|| Mistake::new(self.at(value.span().start), "expected a string or a number here"))
    }
}
