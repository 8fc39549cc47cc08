//! Generated code in whole programs: its history, and the checks on it.

use trapbox::{Cause, report::PageAction};

use crate::support::{Arch, Run, assert_snapshot, build, run};

const INCOHERENT: [Arch; 3] = [Arch::Riscv64, Arch::Aarch64, Arch::Arm];

fn thunk(arch: Arch, options: &[&str], mistake: &str) -> Run {
    run(options, &build(arch, "jit/thunk.c", &[]), &[mistake])
}

fn rewrite(arch: Arch, options: &[&str], args: &[&str]) -> Run {
    run(options, &build(arch, "jit/rewrite.c", &[]), args)
}

fn blame(run: &Run) -> (Cause, Option<&str>) {
    (run.fault().cause, run.fault().origin.as_ref().and_then(|origin| origin.function.as_deref()))
}

#[test]
fn a_correct_thunk_passes_every_check() {
    for arch in Arch::ALL {
        assert_eq!(thunk(arch, &["--check", "align,abi,wx"], "protect-once").assert_success().stdout, "1 2 3\n");
    }
}

#[test]
fn a_failed_mprotect_is_in_the_pages_history() {
    for arch in Arch::ALL {
        let run = thunk(arch, &[], "noexec");
        let history = &run.fault().history;
        let actions: Vec<_> = history.iter().map(|event| event.action).take(3).collect();
        assert_eq!(actions, [PageAction::Map, PageAction::Write, PageAction::Protect], "{arch}");
        assert_eq!(history[2].error.as_deref(), Some("EINVAL: the address is not page-aligned"));
        assert_eq!(history[2].by.as_ref().unwrap().to_string(), "main at thunk.c:46");
        assert_snapshot("jit", "noexec", arch, &run.report.snapshot());
    }
}

#[test]
fn swapped_bytes_blame_the_store() {
    for arch in Arch::ALL {
        let run = thunk(arch, &[], "swapped");
        assert_eq!(blame(&run), (Cause::ByteOrder, Some("emit")), "{arch}");
        assert!(run.fault().related_code.iter().any(|line| line.comment.iter().any(|text| text.starts_with('['))));
    }
}

#[test]
fn a_load_that_misses_its_literal_is_told_by_how_much() {
    for arch in Arch::ALL {
        let run = thunk(arch, &[], "offset");
        assert!(run.fault().details.contains(&"a pointer to compare lies 8 bytes further on".to_owned()), "{arch}");
        assert_snapshot("jit", "offset", arch, &run.report.snapshot());
    }
}

#[test]
fn rewritten_code_is_stale_however_it_was_reached() {
    for arch in INCOHERENT {
        for way in ["plain", "flip", "dual"] {
            assert_eq!(blame(&rewrite(arch, &[], &[way])), (Cause::StaleCode, Some("emit")), "{way}@{arch}");
        }
        assert_eq!(rewrite(arch, &["--no-check", "stale-code"], &["plain"]).stdout, "11 12\n");
    }
}

#[test]
fn rewritten_code_runs_once_flushed() {
    for way in ["plain", "flip", "dual"] {
        for arch in INCOHERENT {
            assert_eq!(rewrite(arch, &[], &[way, "flush"]).assert_success().stdout, "11 12\n", "{way}@{arch}");
        }
        assert_eq!(rewrite(Arch::X86_64, &[], &[way]).assert_success().stdout, "11 12\n", "{way}");
    }
}

#[test]
fn data_beside_code_and_unchanged_bytes_need_no_flush() {
    for arch in Arch::ALL {
        for way in ["data", "same"] {
            assert_eq!(rewrite(arch, &[], &[way]).assert_success().stdout, "11 11\n", "{way}@{arch}");
        }
    }
}

#[test]
fn wx_stops_at_the_call_that_asks_for_both() {
    for arch in Arch::ALL {
        let run = rewrite(arch, &["--check", "wx"], &["plain", "flush"]);
        assert_eq!((run.status, run.fault().cause), (123, Cause::Wx));
        assert!(run.functions().contains(&"main"));
        rewrite(arch, &["--check", "wx"], &["dual", "flush"]).assert_success();
    }
}
