//! What people type, paste and store.

use std::path::Path;

use trapbox_isa::Cpu;
use trapbox_machine::Arch;

use super::{assert_printable, files, folder_with};
use crate::{
    Arg, Code, Report,
    commands::suite::{self, Suite},
    ground::symbols::jit::perf_map::PerfMap,
    report::printable,
};

/// A byte that picks the architecture, `--hex` or `--words`, and Thumb; then the text.
pub fn paste(input: &[u8]) -> bool {
    let Some((&choice, text)) = input.split_first() else { return false };
    let (arch, text) = (Arch::ALL[usize::from(choice % 4)], String::from_utf8_lossy(text));
    let code = if choice & 4 == 0 { Code::hex(text) } else { Code::words(text) };
    let code = if choice & 8 != 0 && arch == Arch::Arm { code.thumb() } else { code };
    let pasted = code.read(arch).map_err(|error| error.to_string());
    match &pasted {
        Ok(pasted) => {
            assert!(!pasted.bytes.is_empty());
            assert!(pasted.holes.iter().all(|(offset, _)| offset + arch.word_size() <= pasted.bytes.len()));
        }
        Err(why) => assert!(why.starts_with("line ") || why.starts_with("there are no bytes"), "{why}"),
    }
    pasted.is_ok()
}

/// A manifest and a stored snapshot. No case is run, as a manifest may mount anything.
pub fn manifest(input: &[u8]) -> bool {
    let [manifest, snapshot] = files(input);
    let (_folder, [path, _]) = folder_with([("trapbox.toml", manifest), ("snapshots/old.snap", snapshot)]);
    suite::diff(&path, &String::from_utf8_lossy(snapshot), &String::from_utf8_lossy(manifest));
    let place = format!("{}:", path.display());
    let opened = Suite::open(&path).inspect_err(|error| assert!(error.to_string().starts_with(&place), "{error}"));
    let Ok(suite) = opened else { return false };
    for case in &suite.cases {
        let (id, command) = (case.id(), case.reproduction(Path::new(".")));
        assert!(printable(&id) == id && !id.contains('/'), "{id:?}");
        assert_eq!(printable(&command), command);
    }
    suite.unused_snapshots().is_ok_and(|unused| unused.len() <= 1)
}

/// A letter, and then a perf map, a CPU, an argument, a name to demangle or a JSON report.
pub fn text(input: &[u8]) -> bool {
    let Some((&kind, bytes)) = input.split_first() else { return false };
    let text = String::from_utf8_lossy(bytes);
    match kind {
        b'p' => PerfMap::parse(bytes).name_at(0x1080).is_some(),
        b'c' => Arch::ALL.into_iter().filter_map(|arch| Cpu::parse(arch, &text).ok()).any(|cpu| {
            assert_printable(cpu.name());
            assert_eq!(Cpu::parse(cpu.arch(), cpu.name()).as_ref(), Ok(&cpu));
            true
        }),
        b'a' => text.parse::<Arg>().is_ok(),
        b'd' => trapbox_loader::demangle(&text) != text,
        b'j' => Report::from_json(&text).map(|report| (report.text(), report.snapshot())).is_ok(),
        _ => false,
    }
}
