//! What a guest can multiply is bounded, and costs the host little below its limit.

use std::process::Command;

use super::{answers, folder_with, run_tool, tool};
use crate::support::{Arch, Finished, Run, build, finish};

/// Runs the guest that asks for many of something, while the host allows trapbox 1 GiB in all.
fn ask_for(options: &str, what: &str) -> Finished {
    let script = format!("ulimit -v 1048576; exec \"$0\" run --max-memory 64M {options} \"$1\" {what}");
    let (program, folder) = (build(Arch::Aarch64, "files/greed.c", &["-static", "-w"]), folder_with(&[]));
    finish(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_trapbox")]).arg(program).current_dir(&folder))
}

#[test]
fn little_is_kept_for_what_holds_little() {
    for what in ["pipes 1200", "sockets 18000", "depth 10000", "sparse 1000", "misses 50000"] {
        assert_eq!(ask_for("", what).assert_success().stdout, "ok\n", "{what}");
    }
}

#[test]
fn a_trillion_paths_through_nested_epolls_are_not_walked() {
    assert_eq!(ask_for("", "tangle 256").assert_success().stdout, "ok\n");
}

#[test]
fn folders_on_a_writable_mount_nest_deeply() {
    assert_eq!(ask_for("--mount .:rw", "depth 600").assert_success().stdout, "ok\n");
}

#[test]
fn descriptors_in_flight_count_as_open() {
    let run = ask_for("--max-descriptors 100", "knots 200");
    assert!(run.status == 124 && run.stderr.contains("100 open files"), "{run:?}");
}

#[test]
fn a_process_that_runs_out_of_descriptors_gets_emfile() {
    let folder = folder_with(&[]);
    assert_eq!(answers(folder.path(), "", "exhaust"), "EMFILE 65536 EMFILE");
    // The child's files are more than the user allows the whole sandbox.
    let run = run_tool(folder.path(), "--max-descriptors 100", "exhaust");
    assert_eq!((run.status, run.stdout.as_str()), (124, "EMFILE 100\n"));
}

#[test]
fn terminals_run_out() {
    assert_eq!(ask_for("", "terminals 300").assert_success().stdout, "ENOSPC\n");
}

#[test]
fn hoarding_ends_in_a_report() {
    let folder = folder_with(&[]);
    let run = Run::of("run", &[tool().to_str().unwrap(), "hoard"], folder.path());
    assert_eq!(run.status, 124);
    assert!(run.report.text().contains("in pipes, sockets"), "{}", run.report.text());
}
