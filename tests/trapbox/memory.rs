//! trapbox's own memory: under the host's caps, and in a replay.

use std::{path::PathBuf, process::Command};

use trapbox::Report;

use crate::support::{Arch, Finished, build, finish, run, with_trapbox_on_path};

pub fn appetite(arch: Arch) -> PathBuf {
    build(arch, "suite/appetite.c", &["-O1", "-w"])
}

fn run_capped(cap: &str, options: &str, arch: Arch, arguments: &str) -> Finished {
    let script = format!("ulimit {cap}; exec trapbox run {options} \"$0\" {arguments}");
    finish(with_trapbox_on_path(Command::new("bash").args(["-c", &script]).arg(appetite(arch))))
}

#[test]
fn much_code_under_a_cap_ends_as_a_limit_or_an_error() {
    for (cap, arch) in [("-v 150000", Arch::Aarch64), ("-d 60000", Arch::Aarch64), ("-d 40000", Arch::X86_64)] {
        let Finished { status, stderr, .. } = run_capped(cap, "", arch, "code 3000000");
        assert!(matches!(status, 124 | 125) && stderr.contains("ulimit"), "{cap} {arch}: {status} {stderr}");
    }
}

#[test]
fn a_deep_stack_under_a_cap_gets_its_report_or_an_error() {
    for cap in ["-v 200000", "-d 40000", "-d 100000"] {
        let Finished { status, stderr, .. } = run_capped(cap, "", Arch::Aarch64, "stack");
        let is_reported = status == 139 && stderr.contains("stack overflow");
        assert!(is_reported || status == 125 && stderr.contains("ulimit"), "{cap}: {status} {stderr}");
    }
}

#[test]
fn a_replay_that_has_no_room_says_so() {
    let cases = [
        ("-v unlimited", "--max-memory 160M", None),
        ("-v unlimited", "--max-memory 96M", Some("past --max-memory")),
        ("-d 250000", "", Some("the host has no memory left for a replay")),
    ];
    for (cap, options, why) in cases {
        let run = run_capped(cap, &format!("--format json {options}"), Arch::Aarch64, "data 70");
        let report = Report::from_json(&run.stderr).unwrap_or_else(|_| panic!("{cap}: {run:?}"));
        assert_eq!(report.fault.unwrap().origin.is_some(), why.is_none(), "{cap} {options}");
        assert!(why.is_none_or(|why| report.notes.concat().contains(why)), "{:?}", report.notes);
    }
}

#[test]
fn crashed_children_are_kept_for_diagnosis_only_while_they_fit_the_limit() {
    for (limit, diagnosed) in [("256M", 3), ("32M", 1)] {
        let report = run(&["--max-memory", limit], &appetite(Arch::Aarch64), &["children", "20"]).report;
        assert_eq!(report.children.len(), diagnosed);
        assert_eq!(report.notes.concat().contains("2 more children crashed"), diagnosed == 1);
    }
}
