//! `trapbox scan` and `trapbox cpus`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Arch, assert_snapshot, build, finish, tool, trapbox};

/// The oldest profile that the toolchain's libc runs on, and what `dispatch.c` uses beyond it.
const CASES: [(Arch, &str, &str); 4] = [
    (Arch::Riscv64, "rv64gc", "zba"),
    (Arch::Aarch64, "cortex-a53", "lse"),
    (Arch::Arm, "armv7-a", "neon"),
    (Arch::X86_64, "x86-64-v1", "avx2"),
];

fn scan(cpu: &str, options: &[&str], file: &Path) -> (i32, Value) {
    let finished = finish(trapbox().args(["scan", "--format", "json", "--cpu", cpu]).args(options).arg(file));
    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let brief = |finding: &Value| json!([finding["function"], finding["extension"], finding["count"]]);
    (finished.status, report["findings"].as_array().unwrap().iter().map(brief).collect())
}

#[test]
fn an_unused_entry_into_a_variants_body_is_no_finding() {
    let library = build(Arch::X86_64, "scan/sibling.s", &["-shared", "-nostdlib", "-g0", "-Wa,--noexecstack"]);
    assert_eq!(scan("x86-64-v1", &[], &library), (1, json!([["caller", "avx2", 1]])));
}

#[test]
fn only_unguarded_code_is_found_in_each_kind_of_file() {
    let folder = tempfile::tempdir().unwrap();
    for (arch, cpu, extension) in CASES {
        let [program, alone, library, object] =
            [&[][..], &["-static"], &["-shared", "-fPIC"], &["-c"]].map(|flags| build(arch, "scan/dispatch.c", flags));
        let archive = folder.path().join(format!("{arch}.a"));
        finish(tool(arch, "ar").arg("rc").arg(&archive).arg(&object)).assert_success();
        for file in [&program, &alone, &library, &object, &archive] {
            assert_eq!(scan(cpu, &[], file), (1, json!([["unguarded", extension, 2]])), "{arch} {file:?}");
        }
        assert_eq!(scan(&format!("{cpu},+{extension}"), &[], &program), (0, json!([])), "{arch}");
        let stripped = build(arch, "scan/dispatch.c", &["-shared", "-fPIC", "-s", "-fasynchronous-unwind-tables"]);
        assert_eq!(
            scan(cpu, &[], &stripped).1.as_array().unwrap().iter().filter(|row| row[0] == "unguarded").count(),
            1
        );
    }
}

#[test]
fn the_allow_list_takes_functions_and_extensions() {
    let (program, list) = (build(Arch::Aarch64, "scan/dispatch.c", &[]), tempfile::NamedTempFile::new().unwrap());
    for (pattern, status) in [("lse", 0), ("ung*", 0), ("unguarded@lse", 0), ("unguarded@sve", 1), ("main", 1)] {
        assert_eq!(scan("cortex-a53", &["--allow", pattern], &program).0, status, "{pattern}");
    }
    fs::write(&list, "# checked by its caller\nunguarded\n").unwrap();
    assert_eq!(scan("cortex-a53", &["--allow-file", list.path().to_str().unwrap()], &program).0, 0);
    let snapshot = finish(trapbox().args(["scan", "--format", "snapshot"]).arg(&program)).stdout;
    assert_snapshot("scan", "dispatch", Arch::Aarch64, &snapshot);
}

#[test]
fn bad_input_is_named() {
    let (program, broken) = (build(Arch::Aarch64, "scan/dispatch.c", &[]), tempfile::NamedTempFile::new().unwrap());
    fs::write(&broken, "!<arch>\nnot a member").unwrap();
    for (cpu, file, status, message) in [
        ("rv64gc", program.as_path(), 125, "rv64gc is a CPU for riscv64"),
        ("cortex-a53", Path::new("no-such-file"), 127, "no-such-file"),
        ("cortex-a53", broken.path(), 126, "the archive is damaged"),
    ] {
        let finished = finish(trapbox().args(["scan", "--cpu", cpu]).arg(file));
        assert!(finished.status == status && finished.stderr.contains(message), "{finished:?}");
    }
}

#[test]
fn code_that_isnt_there_does_not_pass() {
    let (folder, program) = (tempfile::tempdir().unwrap(), build(Arch::Aarch64, "scan/dispatch.c", &[]));
    let [cut, debug, empty] = ["cut", "debug", "empty.a"].map(|name| folder.path().join(name));
    fs::write(&cut, &fs::read(&program).unwrap()[..1500]).unwrap();
    fs::write(&empty, "!<arch>\n").unwrap();
    finish(tool(Arch::Aarch64, "objcopy").arg("--only-keep-debug").arg(&program).arg(&debug)).assert_success();
    let intermediate = build(Arch::Aarch64, "scan/dispatch.c", &["-c", "-flto"]);
    for (file, status, message) in [
        (cut, 126, "truncated"),
        (debug, 126, "debug file"),
        (intermediate, 126, "-fno-lto"),
        (empty, 0, "has no code"),
    ] {
        let finished = finish(trapbox().args(["scan", "--cpu", "cortex-a53"]).arg(file));
        assert!(finished.status == status && format!("{finished:?}").contains(message), "{finished:?}");
    }
}

#[test]
fn cpus_lists_profiles_and_their_gaps() {
    let listing: Value = serde_json::from_str(&finish(trapbox().args(["cpus", "--format", "json"])).stdout).unwrap();
    let cpus = listing["cpus"].as_array().unwrap();
    let defaults: Vec<_> = cpus.iter().filter(|cpu| cpu["default"] == true).map(|cpu| &cpu["name"]).collect();
    assert_eq!(defaults, ["rv64gc", "cortex-a72", "cortex-a15", "x86-64-v2"]);
    let text = finish(trapbox().args(["cpus", "--arch", "x86_64", "--cpu", "x86-64-v3,-fma"])).stdout;
    assert!(text.contains("not emulated: avx f16c avx2\n"), "{text}");
}

#[test]
fn lse_passes_behind_any_check_that_falls_back_on_exclusives() {
    let bad = ["polarity", "register", "no_fallback", "way_around", "after_the_join", "unguarded"];
    let expected: Value = bad.iter().map(|name| json!([format!("bad_{name}"), "lse", 1])).collect();
    for flags in [&["-c"][..], &["-shared", "-nostdlib"]] {
        assert_eq!(scan("cortex-a53", &[], &build(Arch::Aarch64, "scan/guards.S", flags)), (1, expected.clone()));
    }
}
