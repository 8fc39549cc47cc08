//! Calls that are made by setting a return address and jumping.

use trapbox::{Cause, Report};

use super::names;
use crate::support::{Arch, Run, build};

/// `pointer` is what the innermost function stores through.
fn call(arch: Arch, variant: &str, symbol: &str, pointer: &str, options: &[&str]) -> Report {
    let object = build(arch, "stack/jumps.S", &["-c", variant]);
    let arguments = [&["jumps.o", "--symbol", symbol, "--arg", pointer], options].concat();
    Run::of("call", &arguments, object.parent().unwrap()).report
}

const CHAIN: &str = "store distant distant distant direct indirect";

#[test]
fn they_stay_on_the_stack_with_tables_or_without() {
    for arch in Arch::ALL {
        for variant in ["-DRIGHT", "-DNO_TABLES"] {
            let report = call(arch, variant, "indirect", "0", &[]);
            assert_eq!((names(&report.frames).as_str(), &report.notes[..]), (CHAIN, &[][..]), "{arch} {variant}");
        }
        let report = call(arch, "-DRIGHT", "indirect", "buf:4", &["--check", "cfi"]);
        assert_eq!((report.exit_status(), &report.notes[..]), (0, &[][..]), "{}", report.text());
    }
}

#[test]
fn a_wrong_table_among_them_is_still_blamed() {
    for arch in Arch::ALL {
        let report = call(arch, "-DWRONG", "indirect", "0", &[]);
        assert_eq!(names(&report.frames), CHAIN, "{arch}");
        assert!(report.notes[0].contains("the unwind table for distant"), "{}", report.text());
        let report = call(arch, "-DWRONG", "indirect", "buf:4", &["--check", "cfi"]);
        assert_eq!((names(&report.frames).as_str(), report.fault.unwrap().cause), ("direct indirect", Cause::Cfi));
    }
}

#[test]
fn tables_settle_what_the_record_can_only_guess() {
    for (symbol, stack) in [("unseen", "store unseen"), ("no_call", "no_call")] {
        let report = call(Arch::Aarch64, "-DRIGHT", symbol, "0", &[]);
        assert_eq!((names(&report.frames).as_str(), &report.notes[..]), (stack, &[][..]));
        let report = call(Arch::Aarch64, "-DRIGHT", symbol, "buf:4", &["--check", "cfi"]);
        assert_eq!(report.exit_status(), 0, "{}", report.text());
    }
}
