//! Writes that stay in memory.

use std::fs;

use super::{folder_with, run_tool, survey, tool};
use crate::support::{finish, trapbox};

#[test]
fn one_line_names_what_was_dropped_and_the_status_is_125() {
    let folder = folder_with(&[("kept", "old"), ("gone", "x")]);
    let before = survey(folder.path());
    let commands = "write kept new read kept remove gone write /tmp/private x write \x1b[1m x";
    let run = run_tool(folder.path(), "", commands);
    assert_eq!((run.status, run.stdout.as_str()), (125, "ok\nnew\nok\nok\nok\n"));
    assert_eq!(
        run.stderr,
        "trapbox: dropped the guest's changes to \\u{1b}[1m, gone, kept; to keep them, add --mount .:rw, \
         or to run without them, --discard-writes\n"
    );
    assert_eq!(run_tool(folder.path(), "--discard-writes", commands).assert_success().stderr, "");
    assert_eq!(survey(folder.path()), before);
}

#[test]
fn every_kind_of_change_counts() {
    let folder = folder_with(&[("work/file", "old"), ("work/sub/inner", ""), ("data/file", "")]);
    for commands in [
        "append file more",
        "map file",
        "remove sub/inner",
        "rename file other",
        "rename file /tmp/away",
        "rename sub moved",
        "write /tmp/made x rename /tmp/made file",
        "link file other",
        "symlink file other",
        "mkdir new",
        "chmod file 700",
        "touch file",
        "write /data/file x",
        "write ../beside x",
    ] {
        let run = run_tool(&folder.path().join("work"), "--mount ../data:/data", commands);
        assert!(run.status == 125 && run.stdout.lines().all(|line| line == "ok"), "{commands}: {run:?}");
    }
}

#[test]
fn scratch_and_what_was_undone_do_not_count() {
    let folder = folder_with(&[("file", "#"), ("sub/__pycache__/old.pyc", "")]);
    for commands in [
        "write /tmp/a x write /dev/shm/a x write /lib/a x write /a x",
        "mkdir __pycache__ write __pycache__/a.pyc x write sub/__pycache__/old.pyc x",
        "write passing x remove passing",
        "rename file other rename other file",
        "map file",
    ] {
        let run = run_tool(folder.path(), "", commands).assert_success();
        assert!(run.stderr.is_empty() && run.stdout.lines().all(|line| line == "ok"), "{commands}: {run:?}");
    }
}

#[test]
fn the_current_folder_counts_where_the_sysroot_holds_it() {
    assert_eq!(run_tool(&crate::support::project_root().join("guests"), "-L /", "write made x").status, 125);
}

#[test]
fn a_failure_keeps_its_own_status() {
    let folder = folder_with(&[]);
    assert_eq!(run_tool(folder.path(), "", "write made x crash").status, 139);
    assert_eq!(run_tool(folder.path(), "", "write made x unknown").status, 2);
}

#[test]
fn a_report_says_why_the_status_is_125() {
    let folder = folder_with(&[]);
    assert_eq!(run_tool(folder.path(), "--format json --report out", "write made x").status, 125);
    assert!(fs::read_to_string(folder.path().join("out")).unwrap().contains("dropped the guest's changes to made"));
}

#[test]
fn manifests_seeds_and_the_api_judge_the_guest_alone() {
    let manifest = format!("[[test]]\nname = 'w'\nrun = {:?}\nargs = ['write', 'made', 'x']\n", tool());
    let folder = folder_with(&[("trapbox.toml", &manifest)]);
    finish(trapbox().args(["test", "--update"]).current_dir(&folder)).assert_success();
    assert!(fs::read_to_string(folder.path().join("snapshots/w@default.snap")).unwrap().contains("outcome: exit 0"));
    run_tool(folder.path(), "--seeds 0..2", "write made x").assert_success();
    let builder = trapbox::Sandbox::builder().current_dir(folder.path()).args(["write", "made", "x"]);
    let report = builder.clone().program(tool()).unwrap().run().unwrap();
    assert!(report.exit_status() == 0 && report.notes[0].starts_with("dropped the guest's changes to made"));
    assert_eq!(builder.discard_writes().program(tool()).unwrap().run().unwrap().notes, [""; 0]);
}
