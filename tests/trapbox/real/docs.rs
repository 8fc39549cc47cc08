//! Runs the commands that the manual shows in `console` blocks, and compares their output with what it shows.
//!
//! Numbers and spacing may differ, and a line `...` stands for any lines. `UPDATE_DOCS=1` rewrites what differs.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use crate::support::{finish, project_root, with_trapbox_on_path};

#[test]
fn the_manuals_commands_do_what_it_shows() {
    let pages = fs::read_dir(project_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let only = std::env::var("DOCS_PAGE").unwrap_or_default();
    let pages = pages.chain([project_root().join("README.md")]).filter(|page| page.to_string_lossy().contains(&only));
    let differences: Vec<_> = pages.flat_map(|page| check_page(&page)).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn check_page(page: &Path) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for name in ["guests", "examples", "scripts"] {
        symlink(project_root().join(name), folder.path().join(name)).unwrap();
    }
    let text = fs::read_to_string(page).unwrap();
    let (mut lines, mut in_console) = (text.lines().peekable(), false);
    let (mut rewritten, mut differences) = (Vec::new(), Vec::new());
    while let Some(line) = lines.next() {
        rewritten.push(line.to_owned());
        in_console = if line.starts_with("```") { line == "```console" } else { in_console };
        let Some(mut command) = line.strip_prefix("$ ").filter(|_| in_console).map(str::to_owned) else { continue };
        let is_here_document = command.contains("<<'END'");
        while command.ends_with('\\') || is_here_document && !command.ends_with("\nEND") {
            let more = lines.next().unwrap();
            rewritten.push(more.to_owned());
            command = format!("{command}\n{more}");
        }
        let shown: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|line| !line.starts_with("$ ") && *line != "```")).collect();
        let output = run(&command, folder.path());
        let printed: Vec<_> = output.lines().map(str::trim_end).collect();
        let is_right = matches(&shown, &printed);
        rewritten.extend(if is_right { shown } else { printed }.into_iter().map(str::to_owned));
        differences.extend((!is_right).then(|| format!("{}: `{command}` prints\n{output}", page.display())));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() && !differences.is_empty() {
        fs::write(page, rewritten.join("\n") + "\n").unwrap();
    }
    differences
}

fn run(command: &str, folder: &Path) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("exec 2>&1\n{command}")]).current_dir(folder);
    finish(with_trapbox_on_path(&mut bash)).stdout
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([gap, rest @ ..], _) if gap.trim() == "..." => (0..=printed.len()).any(|skip| matches(rest, &printed[skip..])),
        ([line, shown @ ..], [other, printed @ ..]) => words(line).eq(words(other)) && matches(shown, printed),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

/// Those that are not numbers.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_number = |word: &str| word.trim_start_matches("0x").chars().all(|digit| digit.is_ascii_hexdigit());
    line.split(|character: char| !character.is_alphanumeric()).filter(move |word| !is_number(word))
}
