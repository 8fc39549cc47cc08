//! Makes `docs/syscalls.md` from the table.

use std::{fs, path::Path};

use trapbox_machine::Arch;

use super::{NUMBERS, Row, SUBJECTS};

const INTRODUCTION: &str = "\
# Syscalls

These are the syscalls that trapbox implements, with their numbers. An empty cell means that the architecture has no
such syscall. A remark tells of a difference from Linux, and also holds for the variants in the rows below it.
[linux.md](linux.md) describes the kernel as a whole.

This page is made from the syscall table: `UPDATE_DOCS=1 cargo test --release -p trapbox-linux manual`.
";

fn line(row: &Row) -> String {
    let numbers = Arch::ALL.map(|arch| row.sysno.number(arch).map(|number| number.to_string()).unwrap_or_default());
    format!("| `{}` | {} | {} |\n", row.sysno.name(), numbers.join(" | "), row.remark)
}

fn page() -> String {
    let head = format!("| Syscall | {} | Remark |\n|---|--:|--:|--:|--:|---|\n", Arch::ALL.map(Arch::name).join(" | "));
    let mut page = INTRODUCTION.to_owned();
    for subject in SUBJECTS {
        page += &format!("\n## {}\n\n{head}{}", subject.title, subject.rows.iter().map(line).collect::<String>());
    }
    let missing: Vec<_> =
        NUMBERS.iter().filter(|(sysno, ..)| sysno.row().is_none()).map(|(_, name, _)| format!("`{name}`")).collect();
    let lines: Vec<_> = missing.chunks(6).map(|names| names.join(", ")).collect();
    page + "\n## Not implemented\n\nThese fail with `ENOSYS`, and the report has a note for each that was called.\n\n"
        + &lines.join(",\n")
        + ".\n"
}

#[test]
fn the_manual_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/syscalls.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page()).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page(),
        "docs/syscalls.md is out of date: run again with UPDATE_DOCS=1"
    );
}
