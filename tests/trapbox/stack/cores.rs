//! `trapbox explain`, on cores that gdb writes of programs that run on the host.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use trapbox::{Cause, Report};

use super::{names, shapes};
use crate::support::{Arch, Finished, build, finish, run, trapbox};

fn host() -> Arch {
    Arch::host().unwrap()
}

/// Lets the program run into its first signal.
pub fn gdb_core(program: &Path, shape: &str, folder: &TempDir) -> PathBuf {
    let core = folder.path().join(shape);
    let mut gdb = Command::new("gdb-multiarch");
    gdb.args([
        "-q",
        "-batch",
        "-nx",
        "-readnever",
        "-ex",
        "run",
        "-ex",
        &format!("gcore {}", core.display()),
        "--args",
    ]);
    finish(gdb.arg(program).arg(shape)).assert_success();
    core
}

pub fn try_explain(core: &Path, program: &Path) -> Finished {
    finish(trapbox().args(["explain", "--format", "json", "--exe"]).arg(program).arg(core))
}

#[track_caller]
pub fn explain(core: &Path, program: &Path) -> Report {
    Report::from_json(&try_explain(core, program).assert_success().stdout).unwrap()
}

/// The report must be that of a live run, as far as a core can tell.
#[track_caller]
pub fn assert_as_live(report: &Report, program: &Path, shape: &str) {
    let essence = |report: &Report| {
        let fault = report.fault.as_ref().map(|fault| (fault.cause, fault.address, fault.summary.clone()));
        let lines: Vec<_> = report.frames.iter().filter(|frame| !frame.system).map(|frame| frame.line).collect();
        (report.exit_status(), fault, names(&report.frames), lines)
    };
    assert_eq!(
        essence(report),
        essence(&run(&[], program, &[shape]).report),
        "{shape}@{}: {:?}",
        report.arch,
        report.notes
    );
}

#[test]
fn a_core_gives_the_report_of_a_live_run() {
    let (folder, program) = (TempDir::new().unwrap(), shapes(host(), &[]));
    for shape in ["in_libc", "null_call", "aborts"] {
        assert_as_live(&explain(&gdb_core(&program, shape, &folder), &program), &program, shape);
    }
}

#[test]
fn every_thread_has_the_stack_that_eu_stack_finds() {
    let (folder, program) = (TempDir::new().unwrap(), shapes(host(), &[]));
    let core = gdb_core(&program, "in_thread", &folder);
    let report = explain(&core, &program);
    assert_eq!(report.text().matches("\n  thread ").count(), 2, "{}", report.text());
    assert_eq!((names(&report.frames).as_str(), report.fault.unwrap().cause), ("poke leaf worker", Cause::Unmapped));

    let judged = finish(Command::new("eu-stack").arg("-q").arg("--core").arg(&core).arg("-e").arg(&program)).stdout;
    let hex = |line: &str| u64::from_str_radix(line.split_once(" 0x")?.1.trim(), 16).ok();
    let expected: Vec<Vec<_>> =
        judged.split("TID").skip(1).map(|thread| thread.lines().filter_map(hex).collect()).collect();
    let pcs =
        |thread: &trapbox::report::Thread| thread.frames.iter().filter(|it| !it.inlined).map(|it| it.pc.0).collect();
    let found: Vec<Vec<u64>> = report.threads.iter().map(pcs).collect();
    assert_eq!((expected.len(), &found[0]), (2, &expected[0]));
    // The host may stop the main thread inside `clone`, which has no table there, and then eu-stack gives up.
    let gave_up = expected[1].len() == 1 && found[1].starts_with(&expected[1]);
    assert!(gave_up || found[1] == expected[1], "{found:x?} {expected:x?}");
}

#[test]
fn the_wrong_files_are_refused_with_the_reason() {
    let (folder, program) = (TempDir::new().unwrap(), shapes(host(), &[]));
    let core = gdb_core(&program, "chain", &folder);
    let cut = folder.path().join("cut");
    fs::write(&cut, &fs::read(&core).unwrap()[..5000]).unwrap();
    let cases = [
        (&core, shapes(host(), &["-static"]), 126, "is not the program that this core is of"),
        (&core, shapes(Arch::Riscv64, &[]), 126, "the file is for riscv64"),
        (&program, program.clone(), 126, "not a core file"),
        (&cut, program.clone(), 126, "truncated"),
        (&folder.path().join("absent"), program.clone(), 127, "can't read"),
    ];
    for (core, program, status, message) in cases {
        let finished = try_explain(core, &program);
        assert!(finished.status == status && finished.stderr.contains(message), "{message}: {finished:?}");
    }
}

#[test]
fn an_overwritten_return_address_is_named_and_is_not_the_end_of_the_stack() {
    let (folder, program) = (tempfile::tempdir().unwrap(), build(host(), "stack/smash.c", &["-fno-stack-protector"]));
    let fault = explain(&gdb_core(&program, "65", &folder), &program).fault.unwrap();
    assert_eq!((fault.cause, fault.address.map(|address| address.0)), (Cause::BadJump, Some(0x4141_4141_4141_4141)));
    assert!(fault.hint.contains("return address"), "{}", fault.hint);
    let wiped = explain(&gdb_core(&program, "0", &folder), &program);
    assert_eq!(wiped.unwind_end.as_deref(), Some("bad-return-address"));
}

/// `use_library.c` and, in a folder that it finds by its run path, a library of less than a page.
pub fn program_with_small_library(arch: Arch, folder: &Path) -> PathBuf {
    let flags = ["-shared", "-fPIC", "-DVERSION=1", "-Wl,-z,noseparate-code,-soname,libsmall.so.1"];
    let library = build(arch, "stack/library.c", &flags);
    let program = build(arch, "stack/use_library.c", &[library.to_str().unwrap(), "-Wl,-rpath,$ORIGIN/built"]);
    fs::create_dir(folder.join("built")).unwrap();
    fs::copy(library, folder.join("built/libsmall.so.1")).unwrap();
    fs::copy(program, folder.join("program")).unwrap();
    folder.join("program")
}

/// Moves the library of [`program_with_small_library`] away, and then says where it is.
#[track_caller]
pub fn assert_library_is_named_and_found(core: &Path, program: &Path) {
    const STACK: &str = "callback folded private_helper exported main";
    assert_eq!(names(&explain(core, program).frames), STACK);
    let elsewhere = TempDir::new().unwrap();
    let library = program.with_file_name("built/libsmall.so.1");
    fs::copy(&library, elsewhere.path().join("libsmall.so.1.2")).unwrap();
    fs::remove_file(library).unwrap();

    let report = explain(core, program);
    assert_eq!(report.frames[1].module.as_deref(), Some("libsmall.so.1"), "{}", report.text());
    assert!(report.notes.iter().any(|note| note.contains("libsmall.so.1 was not found")), "{:?}", report.notes);

    let mut command = trapbox();
    command.args(["explain", "--format", "json", "--library-path"]).arg(elsewhere.path());
    let finished = finish(command.arg("--exe").arg(program).arg(core)).assert_success();
    assert_eq!(names(&Report::from_json(&finished.stdout).unwrap().frames), STACK);
}

#[test]
fn a_small_library_is_accepted_and_a_missing_one_keeps_its_name() {
    for arch in Arch::ALL {
        let folder = TempDir::new().unwrap();
        let (program, core) = (program_with_small_library(arch, folder.path()), folder.path().join("dump"));
        assert_eq!(finish(trapbox().args(["run", "--core"]).arg(&core).arg(&program)).status, 139);
        assert_library_is_named_and_found(&core, &program);
    }
    let folder = TempDir::new().unwrap();
    let program = program_with_small_library(host(), folder.path());
    assert_library_is_named_and_found(&gdb_core(&program, "dump", &folder), &program);
}
