//! A stripped library whose tables, names and lines are elsewhere. binutils, dwz and xz make the files.

use std::{fs, process::Command};

use tempfile::TempDir;
use trapbox::{Report, Sandbox, report::Method};

use super::{frame, names};
use crate::support::{Arch, finish, guest_source};

const WHOLE: &str = "callback folded private_helper exported main";

/// Runs a script in a folder in which `library VERSION FLAGS` builds `libx.so`, and then links `prog` to that.
fn prepare(arch: Arch, script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let prelude = r#"library() { v=$1; shift; $CROSS-gcc -O2 -g -fPIC -shared -DVERSION=$v \
        -fno-asynchronous-unwind-tables -fno-unwind-tables "$@" "$SOURCES/library.c" -o libx.so; }
        objcopy() { $CROSS-objcopy "$@"; }"#;
    let link = r#"$CROSS-gcc -O2 -g "$SOURCES/use_library.c" -o prog -L. -lx -Wl,-rpath,'$ORIGIN'"#;
    let mut shell = Command::new("bash");
    shell.args(["-ec", &format!("{prelude}\n{script}\n{link}")]).current_dir(&folder);
    finish(shell.env("CROSS", arch.triple()).env("SOURCES", guest_source("stack"))).assert_success();
    folder
}

fn crash(folder: &TempDir) -> Report {
    let builder = Sandbox::builder().current_dir(folder.path()).debug_dir(folder.path().join("store"));
    builder.program(folder.path().join("prog")).unwrap().run().unwrap()
}

#[track_caller]
fn assert_described(report: &Report) {
    assert_eq!((names(&report.frames).as_str(), &report.notes[..]), (WHOLE, &[][..]), "{}", report.arch);
    assert_eq!(frame(&report.frames, "private_helper").line, Some(7));
    assert_eq!(frame(&report.frames, "exported").method, Method::DebugFrame);
}

#[test]
fn a_prelinked_library_finds_its_compressed_debug_file() {
    let script = "library 1 -Wl,--build-id=none; mkdir .debug
        objcopy --only-keep-debug --compress-debug-sections=zlib libx.so .debug/x.debug
        library 1 -Wl,--build-id=none -Wl,-Ttext-segment=0x41230000
        objcopy --strip-all --add-gnu-debuglink=.debug/x.debug libx.so";
    Arch::ALL.into_iter().for_each(|arch| assert_described(&crash(&prepare(arch, script))));
}

#[test]
fn a_build_id_leads_into_the_debug_folder() {
    for compression in ["zstd", "zlib-gnu"] {
        let script = format!(
            "library 1 -Wl,--build-id=0xabcdef01; mkdir -p store/.build-id/ab
            objcopy --only-keep-debug --compress-debug-sections={compression} libx.so store/.build-id/ab/cdef01.debug
            objcopy --strip-all libx.so"
        );
        assert_described(&crash(&prepare(Arch::X86_64, &script)));
    }
}

#[test]
fn a_debug_file_of_another_build_is_named_and_not_used() {
    let script = "library 1; objcopy --only-keep-debug libx.so x.debug; objcopy --strip-all --add-gnu-debuglink=x.debug libx.so
        mkdir store; mv x.debug store/right; mv libx.so kept; library 2; objcopy --only-keep-debug libx.so x.debug; mv kept libx.so";
    let folder = prepare(Arch::Aarch64, script);
    let report = crash(&folder);
    assert_eq!(names(&report.frames), "callback ? exported main");
    assert!(report.notes[0].contains("x.debug is not used: its CRC does not match"), "{:?}", report.notes);

    fs::rename(folder.path().join("store/right"), folder.path().join("store/x.debug")).unwrap();
    assert_eq!(names(&crash(&folder).frames), WHOLE);
}

#[test]
fn names_that_dwz_moved_are_found() {
    for flag in ["", "--dwarf-5"] {
        let script = format!(
            "library 2; mv libx.so other.so; library 1; dwz {flag} -m shared.dwz -M shared.dwz libx.so other.so"
        );
        let folder = prepare(Arch::X86_64, &script);
        assert_described(&crash(&folder));
        fs::remove_file(folder.path().join("shared.dwz")).unwrap();
        assert!(crash(&folder).notes[0].contains("needs the dwz file shared.dwz"));
    }
}

#[test]
fn mini_debug_info_names_private_functions() {
    let script =
        "library 1; objcopy --only-keep-debug libx.so mini; objcopy -S --keep-symbol=private_helper mini; xz mini
        objcopy --strip-all --add-section .gnu_debugdata=mini.xz libx.so";
    assert_eq!(names(&crash(&prepare(Arch::Riscv64, script)).frames), "callback private_helper exported main");
}
