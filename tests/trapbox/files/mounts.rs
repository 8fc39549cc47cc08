//! `--mount`.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use super::{answers, folder_with, run_tool, tool, tool_command};
use crate::support::finish;

#[test]
fn only_a_writable_mount_changes_the_host() {
    let folder = folder_with(&[("work/x", ""), ("data/a", "old"), ("out/inner/b", "old"), ("single", "old")]);
    let options =
        "--mount ../data:/data --mount ../out:/out:rw --mount ../out/inner:/out/inner --mount ../single:/single:rw";
    let commands = "write /data/a new write /out/a new write /out/inner/b new write /single new rename /data/a /out/c remove /single";
    let run = run_tool(&folder.path().join("work"), options, commands);
    assert_eq!(run.stdout, "ok\nok\nok\nok\nEXDEV\nEBUSY\n");
    assert!(run.stderr.contains("/data/a, /out/inner/b;") && run.stderr.contains("/data:/data:rw"), "{}", run.stderr);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(["data/a", "out/a", "out/inner/b", "single"].map(read), ["old", "new", "old", "new"]);
}

#[test]
fn a_mount_inside_a_writable_one_cant_be_moved_away_with_its_parent() {
    let folder = folder_with(&[("a/b/kept/file", "old"), ("c/single", "old"), ("free/file", "")]);
    let commands = "rename a moved rename a/b moved rename c moved rename free moved";
    let run = run_tool(folder.path(), "--mount .:rw --mount a/b/kept --mount c/single", commands);
    assert_eq!(run.stdout, "EBUSY\nEBUSY\nEBUSY\nok\n");
    assert!(["a/b/kept/file", "c/single", "moved/file"].iter().all(|name| folder.path().join(name).exists()));
}

#[test]
fn a_write_reaches_the_host_while_the_guest_runs() {
    let folder = folder_with(&[]);
    let mut command = tool_command(folder.path(), "--mount .:rw", "write log early input");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), "early");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_replay_sees_the_files_as_they_were_and_changes_nothing() {
    let folder = folder_with(&[
        ("cut", "before"),
        ("patched", "abcdef"),
        ("deleted", "still"),
        ("moved", "m"),
        ("mapped", "abc"),
    ]);
    let commands = "read cut write cut after read patched overwrite patched XY read patched open deleted remove deleted \
                    reread rename moved there read there mkdir new list . map mapped crash";
    let run = run_tool(folder.path(), "--mount .:rw --format json", commands);
    assert_eq!(
        run.stdout,
        "before\nok\nabcdef\nok\nXYcdef\nok\nok\nstill\nok\nm\nok\ncut mapped new patched there \nok\n"
    );
    // Where a replay goes astray, the report says so in its notes.
    assert_eq!(trapbox::Report::from_json(&run.stderr).unwrap().notes, [""; 0]);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(["cut", "patched", "there", "mapped"].map(read), ["after", "XYcdef", "m", "#bc"]);
}

#[test]
fn nothing_on_the_host_becomes_set_user_id_or_writable_by_all() {
    let folder = folder_with(&[("file", "")]);
    assert_eq!(answers(folder.path(), "--mount .:rw", "chmod file 6777"), "ok");
    assert_eq!(folder.path().join("file").metadata().unwrap().permissions().mode() & 0o7777, 0o775);
}

#[test]
fn a_set_user_id_file_that_is_written_no_longer_is_one() {
    let folder = folder_with(&[("file", "old")]);
    fs::set_permissions(folder.path().join("file"), fs::Permissions::from_mode(0o4755)).unwrap();
    assert_eq!(answers(folder.path(), "--mount .:rw", "map file"), "ok");
    assert_eq!(folder.path().join("file").metadata().unwrap().permissions().mode() & 0o7777, 0o755);
}

#[test]
fn nothing_is_lost_in_a_folder_that_only_leads_to_a_mount() {
    let folder = folder_with(&[("data/file", "")]);
    assert_eq!(answers(folder.path(), "--mount .:rw --mount data:way/to/data", "write way/to/new text"), "EACCES");
}

/// Runs the tool under a limit of the host's shell, with SIGXFSZ ignored.
fn with_host_limit(limit: &str, folder: &std::path::Path, commands: &str) -> crate::support::Finished {
    let script = format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" run --mount .:rw \"$1\" {commands}");
    finish(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_trapbox")]).arg(tool()).current_dir(folder))
}

#[test]
fn a_write_that_the_host_refuses_is_an_error() {
    let folder = folder_with(&[("mapped", "abc")]);
    assert_eq!(with_host_limit("-f 0", folder.path(), "write file text read file").stdout, "EFBIG\n\n");
    let run = with_host_limit("-f 0", folder.path(), "map mapped");
    assert!(run.status == 125 && run.stderr.contains("mapped\" to the host: File too large"), "{run:?}");
}

#[test]
fn a_write_that_the_host_cuts_short_is_short_for_the_guest() {
    let folder = folder_with(&[]);
    let run = with_host_limit("-f 1", folder.path(), &format!("write file {} read file", "x".repeat(2000)));
    let kept = fs::read_to_string(folder.path().join("file")).unwrap();
    assert!((1..2000).contains(&kept.len()));
    assert_eq!(run.stdout, format!("ok\n{kept}\n"));
}

#[test]
fn open_files_cost_the_host_few_descriptors() {
    let folder = folder_with(&[]);
    (0..300).for_each(|number| fs::write(folder.path().join(number.to_string()), "x").unwrap());
    assert_eq!(with_host_limit("-n 16", folder.path(), "hold 300").assert_success().stdout, "ok\n");
}
