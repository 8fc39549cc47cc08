//! A scan as text, JSON or a snapshot.

use std::collections::BTreeSet;

use serde::Serialize;
use trapbox_scan::{Finding, Scan};

use crate::{
    Error, ErrorKind,
    report::{self, Style, printable},
};

const SCHEMA: u32 = 1;
const SNAPSHOT_VERSION: u32 = 1;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as "3 instructions (avx, avx2)".
fn summary(findings: &[Finding]) -> String {
    let extensions = Vec::from_iter(findings.iter().map(|finding| finding.extension).collect::<BTreeSet<_>>());
    format!(
        "{} ({})",
        counted(findings.iter().map(|finding| finding.count).sum(), "instruction"),
        extensions.join(", ")
    )
}

pub(crate) fn json(scan: &Scan) -> String {
    #[derive(Serialize)]
    struct Versioned<'a> {
        schema: u32,
        #[serde(flatten)]
        scan: &'a Scan,
    }
    report::json(&Versioned { schema: SCHEMA, scan })
}

pub(crate) fn text(scan: &Scan, style: Style) -> String {
    let mut lines = Vec::new();
    for in_file in scan.findings.chunk_by(|a, b| a.file == b.file) {
        lines.push(printable(&in_file[0].file).into_owned());
        let name = |finding: &Finding| printable(finding.function.as_deref().unwrap_or("?")).into_owned();
        let width = in_file.iter().map(|finding| name(finding).len().min(40)).max().unwrap_or(0);
        lines.extend(in_file.iter().map(|finding| {
            let Finding { extension, count, address, instruction, .. } = finding;
            format!("  {:width$}  {extension:8} {count:>4}  {address}  {instruction}", name(finding))
        }));
        lines.push(String::new());
    }
    let cpus = scan.cpus.join(" or ");
    lines.push(if scan.has_findings() {
        format!("{}: {cpus} lacks {}", style.paint(Style::ERROR, "error"), summary(&scan.findings))
    } else {
        format!("ok: found no unguarded instruction that {} lacks", if cpus.is_empty() { "the CPU" } else { &cpus })
    });
    for (findings, why) in [(&scan.chosen_at_run_time, "chosen at run time"), (&scan.allowed, "on the allow list")] {
        lines.extend((!findings.is_empty()).then(|| format!("note: {why}: {}", summary(findings))));
    }
    lines.extend(scan.notes.iter().map(|note| format!("note: {}", printable(note))));
    let flags: BTreeSet<_> = scan.findings.iter().map(|finding| &finding.flags_avoiding).collect();
    lines.extend(
        flags
            .iter()
            .map(|flags| format!("help: build with {flags}, or --allow the functions that run only after a check")),
    );
    lines.join("\n") + "\n"
}

/// Without addresses, counts, folders, and what a system library brings along.
pub(crate) fn snapshot(scan: &Scan) -> String {
    let mut lines = BTreeSet::new();
    for (findings, status) in [(&scan.findings, "missing"), (&scan.allowed, "allowed")] {
        lines.extend(findings.iter().map(|Finding { file, function, extension, .. }| {
            let (file, function) = (file.rsplit('/').next().unwrap_or(file), function.as_deref().unwrap_or("?"));
            format!("{status} {extension}: {} in {}\n", printable(function), printable(file))
        }));
    }
    format!("trapbox scan snapshot {SNAPSHOT_VERSION}\ncpu: {}\n{}", scan.cpus.join(", "), String::from_iter(lines))
}

#[doc(hidden)]
impl From<trapbox_scan::Error> for Error {
    fn from(error: trapbox_scan::Error) -> Self {
        match &error {
            trapbox_scan::Error::Unreadable { path, error } => Self::reading(path, error),
            trapbox_scan::Error::Unusable { .. } => Self::new(ErrorKind::NotLoadable, error),
            trapbox_scan::Error::WrongCpu { .. } => Self::invalid(error),
        }
    }
}
