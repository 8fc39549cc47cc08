//! From tests to cases. A case is a command line, so keys mean just what the options of the same name do.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
};

use trapbox_isa::Cpu;
use trapbox_machine::Arch;

use super::{
    invocation::Grammar,
    manifest::{Key, Manifest, Mistake, Section, Value},
};
use crate::{Error, Outcome, ground::names, report::printable};

/// Keys that are no option.
const OWN_KEYS: [&str; 8] = ["name", "run", "args", "files", "stdin", "arch", "cpu", "seed"];
/// Other spellings: lists read better in the plural.
const SYNONYMS: [(&str, &str); 8] = [
    ("arg", "args"),
    ("file", "files"),
    ("stubs", "stub"),
    ("mounts", "mount"),
    ("sections", "section"),
    ("registers", "register"),
    ("checks", "check"),
    ("seeds", "seed"),
];
/// What a call calls.
const CODE: [&str; 4] = ["symbol", "hex", "words", "raw"];
/// A list for these is one text.
const JOINED: [&str; 2] = ["hex", "words"];
const DEFAULT_MAX_INSTRUCTIONS: &str = "1000000000";
/// The keys that set limits, each with how the units of its limits begin.
const LIMITS: [(&str, &str); 4] = [
    ("max-instructions", "instructions"),
    ("max-memory", "bytes of memory"),
    ("max-processes", "processes"),
    ("max-descriptors", "open files"),
];
const MOST_CASES: usize = 100_000;
/// Each case has a copy of its values, however many share them in the file.
const MOST_BYTES: usize = 256 << 20;
/// The name and the CPU become parts of a file name.
const LONGEST_NAME: usize = 150;
const LONGEST_CPU: usize = 200;

/// One test on one architecture, CPU and seed.
#[derive(Debug)]
pub(crate) struct Case {
    pub name: String,
    pub variant: String,
    pub(super) arch: Option<Arch>,
    /// What follows `trapbox`.
    pub(super) command: Vec<String>,
    pub(super) stdin: String,
    /// Those of [`LIMITS`] that the manifest sets, by key.
    limits: Vec<&'static str>,
}

impl Case {
    pub fn id(&self) -> String {
        format!("{}@{}", self.name, self.variant)
    }

    /// A run that a limit has cut short is a result only where the case asks for that limit.
    pub(super) fn check_is_result(&self, outcome: &Outcome) -> Result<(), Error> {
        let Outcome::Limit { limit, unit } = outcome else { return Ok(()) };
        let advice = match LIMITS.iter().find(|(_, start)| unit.starts_with(start)) {
            Some((key, _)) if self.limits.contains(key) => return Ok(()),
            Some((key, _)) => format!("\nhelp: set `{key}` in the test: higher to let it finish, or to pin the limit"),
            None => String::new(),
        };
        Err(Error::invalid(format!(
            "no snapshot is written: the guest reached the limit of {limit} {unit}, which the test doesn't ask for{advice}"
        )))
    }
}

pub(super) fn expand(manifest: &Manifest) -> Result<Vec<Case>, Mistake> {
    let mut grammar = Grammar::new();
    let defaults = checked_keys(&manifest.defaults, &grammar)?;
    let (room, mut tests, mut count) = (Cell::new(MOST_BYTES), Vec::new(), 0);
    for section in &manifest.tests {
        let test = Test::new(section, &defaults, &grammar, &room)?;
        let variants = test.variants(MOST_CASES - count)?;
        count += variants.len();
        tests.push((test, variants));
    }
    let (mut cases, mut lines_by_id) = (Vec::new(), HashMap::new());
    for (test, variants) in tests {
        for variant in variants {
            let case = test.case(&variant, &mut grammar)?;
            if let Some(first) = lines_by_id.insert(case.id().to_lowercase(), test.line) {
                return Err(Mistake::new(test.line, format!("the test on line {first} also makes `{}`", case.id())));
            }
            cases.push(case);
        }
    }
    Ok(cases)
}

type Keys<'a> = BTreeMap<&'a str, &'a Key>;

fn checked_keys<'a>(section: &'a Section, grammar: &Grammar) -> Result<Keys<'a>, Mistake> {
    let known = || OWN_KEYS.into_iter().chain(grammar.options("run")).chain(grammar.options("call"));
    let mut keys = Keys::new();
    for (name, key) in &section.keys {
        let name = SYNONYMS.iter().find(|(other, _)| other == name).map_or(name.as_str(), |(_, usual)| usual);
        if !known().any(|known| known == name) {
            return Err(Mistake::unknown_key(key.line, name, known()));
        } else if keys.insert(name, key).is_some() {
            return Err(Mistake::new(key.line, format!("`{name}` is given twice")));
        }
    }
    Ok(keys)
}

struct Variant {
    arch: Option<Arch>,
    cpu: Option<String>,
    seed: Option<u64>,
}

impl Variant {
    fn name(&self) -> String {
        let cpu = self.cpu.as_ref().map(|cpu| cpu.replace(|it: char| it.is_whitespace() || it == '/', ""));
        let parts = [self.arch.map(|arch| arch.to_string()), cpu, self.seed.map(|seed| format!("seed{seed}"))];
        parts.into_iter().flatten().reduce(|all, part| format!("{all}-{part}")).unwrap_or("default".to_owned())
    }
}

struct Test<'a> {
    line: usize,
    subcommand: &'static str,
    keys: Keys<'a>,
    /// What is left of [`MOST_BYTES`].
    room: &'a Cell<usize>,
}

impl<'a> Test<'a> {
    fn new(
        section: &'a Section,
        defaults: &Keys<'a>,
        grammar: &Grammar,
        room: &'a Cell<usize>,
    ) -> Result<Self, Mistake> {
        let own = checked_keys(section, grammar)?;
        let has_code = |keys: &Keys<'_>| CODE.iter().any(|name| keys.contains_key(name));
        let subcommand = match () {
            () if own.contains_key("run") || !has_code(&own) && defaults.contains_key("run") => "run",
            () if has_code(&own) || has_code(defaults) => "call",
            () => {
                return Err(Mistake::new(
                    section.line,
                    "a test needs `run`, or one of `symbol`, `hex`, `words` and `raw`",
                ));
            }
        };
        let fits = |name: &str| match name {
            "run" => subcommand == "run",
            "files" => subcommand == "call",
            _ => OWN_KEYS.contains(&name) || grammar.options(subcommand).any(|option| option == name),
        };
        if let Some((name, key)) = own.iter().find(|(name, _)| !fits(name)) {
            let other = if subcommand == "run" {
                "calls, and this test runs a program"
            } else {
                "programs, and this test is a call"
            };
            return Err(Mistake::new(key.line, format!("`{name}` is for {other}")));
        }
        let shared = defaults.iter().filter(|(name, _)| fits(name) && **name != "name");
        let keys = shared.map(|(name, key)| (*name, *key)).chain(own).collect();
        Ok(Self { line: section.line, subcommand, keys, room })
    }

    fn line_of(&self, name: &str) -> usize {
        self.keys.get(name).map_or(self.line, |key| key.line)
    }

    /// A table whose keys are all architectures gives each its own value.
    fn value(&self, name: &str, arch: Option<Arch>) -> Result<Option<&'a Value>, Mistake> {
        match self.keys.get(name).map(|key| &key.value) {
            Some(Value::Table(entries)) if entries.iter().all(|(key, _)| key.parse::<Arch>().is_ok()) => match arch {
                Some(arch) => {
                    Ok(entries.iter().find(|(key, _)| key.parse().ok() == Some(arch)).map(|(_, value)| value))
                }
                None if entries.is_empty() => Ok(None),
                None => Err(Mistake::new(
                    self.line_of(name),
                    format!("`{name}` differs by architecture, so the test needs `arch`"),
                )),
            },
            value => Ok(value),
        }
    }

    /// A table is a list of `KEY=VALUE`.
    fn texts(&self, name: &str, arch: Option<Arch>) -> Result<Vec<String>, Mistake> {
        let mistake = |message: &str| Mistake::new(self.line_of(name), format!("`{name}` {message}"));
        let texts = match self.value(name, arch)? {
            None => Vec::new(),
            Some(Value::Text(text)) => vec![text.clone()],
            Some(Value::List(texts)) => texts.clone(),
            Some(Value::Flag(_)) => return Err(mistake("takes a string or a number, not true or false")),
            Some(Value::Table(entries)) => {
                let pairs = entries.iter().map(|(key, value)| match value {
                    Value::Text(text) => Ok(format!("{key}={text}")),
                    _ => Err(mistake("takes a string or a number for each of its keys")),
                });
                pairs.collect::<Result<_, _>>()?
            }
        };
        let size = texts.iter().map(|text| size_of::<String>() + name.len() + text.len()).sum();
        let too_large = || mistake(&format!("takes the values of all cases past {} MiB", MOST_BYTES >> 20));
        self.room.set(self.room.get().checked_sub(size).ok_or_else(too_large)?);
        if JOINED.contains(&name) {
            return Ok(if texts.is_empty() { texts } else { vec![texts.join("\n")] });
        }
        let fill = |text: String| match arch {
            Some(arch) => Ok(text.replace("{arch}", arch.name()).replace("{triple}", arch.triple())),
            None if text.contains("{arch}") || text.contains("{triple}") => {
                Err(mistake("depends on the architecture, so the test needs `arch`"))
            }
            None => Ok(text),
        };
        texts.into_iter().map(fill).collect()
    }

    fn one(&self, name: &str, arch: Option<Arch>) -> Result<Option<String>, Mistake> {
        let mut texts = self.texts(name, arch)?;
        if texts.len() > 1 {
            return Err(Mistake::new(self.line_of(name), format!("`{name}` takes one value")));
        }
        Ok(texts.pop())
    }

    /// One `None` where the key is absent.
    fn axis<T>(
        &self,
        name: &str,
        arch: Option<Arch>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<Option<T>>, Mistake> {
        if matches!(self.value(name, arch)?, Some(Value::List(texts)) if texts.is_empty()) {
            return Err(Mistake::new(
                self.line_of(name),
                format!("`{name}` is an empty list, so the test would never run"),
            ));
        }
        let parsed: Result<Vec<_>, _> = self.texts(name, arch)?.iter().map(|text| parse(text).map(Some)).collect();
        let values = parsed.map_err(|message| Mistake::new(self.line_of(name), message))?;
        Ok(if values.is_empty() { vec![None] } else { values })
    }

    /// Each CPU goes with the architectures that have it; one that has none of them gets its default.
    fn variants(&self, most: usize) -> Result<Vec<Variant>, Mistake> {
        let archs = self.axis("arch", None, |name| name.parse::<Arch>().map_err(|error| error.to_string()))?;
        if archs.len() > Arch::ALL.len() {
            return Err(Mistake::new(self.line_of("arch"), "`arch` names an architecture twice"));
        }
        let candidates = if archs == [None] { Arch::ALL.to_vec() } else { archs.iter().flatten().copied().collect() };
        let known_cpu = |name: &str| {
            if name.len() > LONGEST_CPU {
                return Err(format!("a CPU becomes part of a file name: keep it to {LONGEST_CPU} bytes"));
            }
            match candidates.iter().map(|arch| Cpu::parse(*arch, name)).min_by_key(Result::is_err) {
                Some(Err(error)) => Err(error.to_string()),
                _ => Ok(name.to_owned()),
            }
        };
        let mut variants = Vec::new();
        for &arch in &archs {
            let mut cpus = self.axis("cpu", arch, known_cpu)?;
            cpus.retain(|cpu| arch.zip(cpu.as_ref()).is_none_or(|(arch, cpu)| Cpu::parse(arch, cpu).is_ok()));
            let seeds = self.axis("seed", arch, |text| names::count(text).map_err(|error| error.to_string()))?;
            for cpu in if cpus.is_empty() { vec![None] } else { cpus } {
                if variants.len() + seeds.len() > most {
                    return Err(Mistake::new(self.line, format!("the tests multiply to more than {MOST_CASES} cases")));
                }
                variants.extend(seeds.iter().map(|&seed| Variant { arch, cpu: cpu.clone(), seed }));
            }
        }
        Ok(variants)
    }

    fn case(&self, variant: &Variant, grammar: &mut Grammar) -> Result<Case, Mistake> {
        let arch = variant.arch;
        let (name, command) = (self.name(arch)?, self.command(variant)?);
        grammar.check(&command).map_err(|(option, message)| {
            Mistake::new(self.line_of(if option == "arg" { "args" } else { &option }), message)
        })?;
        let stdin = self.one("stdin", arch)?.unwrap_or_default();
        let is_set = |key: &&str| matches!(self.value(key, arch), Ok(Some(_)));
        let limits = LIMITS.iter().map(|(key, _)| *key).filter(is_set).collect();
        Ok(Case { name, variant: variant.name(), arch, command, stdin, limits })
    }

    fn name(&self, arch: Option<Arch>) -> Result<String, Mistake> {
        let name = self.one("name", arch)?.filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Mistake::new(self.line, "a test needs a `name`"))?;
        if name.len() > LONGEST_NAME || name.contains(['/', '\\', '@', '\t']) || printable(&name) != name {
            let rule = format!("keep it to {LONGEST_NAME} bytes, without `/`, `\\`, `@` and control characters");
            return Err(Mistake::new(self.line_of("name"), format!("a name becomes part of a file name: {rule}")));
        }
        Ok(name)
    }

    fn command(&self, variant: &Variant) -> Result<Vec<String>, Mistake> {
        let Variant { arch, ref cpu, seed } = *variant;
        let subject: &[&str] = if self.subcommand == "run" { &["run"] } else { &CODE };
        let is_absent = |name: &&str| self.value(name, arch).is_ok_and(|value| value.is_none());
        if let Some(arch) = arch.filter(|_| subject.iter().all(is_absent)) {
            let key = subject.iter().find(|name| self.keys.contains_key(**name)).unwrap_or(&subject[0]);
            return Err(Mistake::new(self.line_of(key), format!("`{key}` has no value for {arch}")));
        }
        let mut command = vec![self.subcommand.to_owned()];
        command.extend(arch.filter(|_| self.subcommand == "call").map(|arch| format!("--arch={arch}")));
        command.extend(cpu.iter().map(|cpu| format!("--cpu={cpu}")).chain(seed.map(|seed| format!("--seed={seed}"))));
        for option in self.keys.keys().filter(|name| !OWN_KEYS.contains(name)) {
            match self.value(option, arch)? {
                Some(Value::Flag(on)) => command.extend(on.then(|| format!("--{option}"))),
                _ => command.extend(self.texts(option, arch)?.iter().map(|text| format!("--{option}={text}"))),
            }
        }
        if self.value("max-instructions", arch)?.is_none() {
            command.push(format!("--max-instructions={DEFAULT_MAX_INSTRUCTIONS}"));
        }
        let args = self.texts("args", arch)?;
        let operands = if self.subcommand == "run" {
            self.one("run", arch)?.into_iter().chain(args).collect()
        } else {
            command.extend(args.iter().map(|value| format!("--arg={value}")));
            self.texts("files", arch)?
        };
        command.extend(operands.first().filter(|first| first.starts_with('-')).map(|_| "--".to_owned()));
        command.extend(operands);
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::manifest::parse, *};

    const MATRIX: &str = "[defaults]\narch = ['riscv64', 'aarch64']\nreturns = 'i32'\n\n[[test]]\nname = 'a'\n\
        run = 'p.{arch}'\nargs = ['-x', 1]\ncpu = ['cortex-a53', 'max']\nseed = [1, 2]\nenv = { A = 1 }\n";

    fn cases(text: &str) -> Result<Vec<Case>, Mistake> {
        expand(&parse(text)?)
    }

    #[test]
    fn lists_multiply_and_a_cpu_goes_with_its_architecture() {
        let cases = cases(&MATRIX.replace(", 'max'", "")).unwrap();
        let variants: Vec<_> = cases.iter().map(|case| case.variant.as_str()).collect();
        assert_eq!(
            variants,
            ["riscv64-seed1", "riscv64-seed2", "aarch64-cortex-a53-seed1", "aarch64-cortex-a53-seed2"]
        );
        assert_eq!(cases[0].command.join(" "), "run --seed=1 --env=A=1 --max-instructions=1000000000 p.riscv64 -x 1");
    }

    #[test]
    fn a_mistake_has_its_line() {
        let mistakes = [
            ("max_instrucions = 5", "unknown key `max-instrucions`; the nearest is `max-instructions`"),
            ("max-memory = 'lots'", "not a size"),
            ("cpu = 'cortex-a99'", "cortex-a99"),
            ("symbol = 'f'", "is for calls"),
            ("sysroot = '{arch}'", "needs `arch`"),
            ("seed = []", "never run"),
            ("seed =\u{a0}1", "no-break space"),
        ];
        for (line, wanted) in mistakes {
            let mistake = cases(&format!("[[test]]\nname = 'a'\nrun = 'p'\n{line}\n")).unwrap_err();
            assert!(mistake.line == 4 && mistake.message.contains(wanted), "{mistake:?}");
        }
    }
}
