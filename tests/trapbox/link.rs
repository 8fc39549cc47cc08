//! The in-memory linker, through `trapbox call`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use trapbox::Cause;

use crate::{
    call::{call, refusal},
    support::{Arch, build, build_with, finish, tool},
};

/// What the same sources print when ld links them: `real::link` checks that.
pub const C_OUTPUT: &str = "constructor 200\nconstructor 300\nconstructor\ndata 40 30 4\nweak 2 -1\njumps 59 11 77\n\
    aligned 0 0\npointers 1 1\nregistry 7\ntls 137 131 0\nhelpers 20 24 5 2.25\nADDED=yes 1 1.710\natexit\n\
    destructor\ndestructor 300\ndestructor 200\n";
pub const CXX_OUTPUT: &str =
    "+global\n4 1 7PolygonILi4EE\n41 46\n+local\n-local\n+thread\ncaught negative in thread\n-thread\n-global\n";

/// `first` and `second` in the language of `ending`.
pub fn objects(arch: Arch, compiler: &str, ending: &str, flags: &[&str]) -> [PathBuf; 2] {
    ["first", "second"].map(|name| {
        let mut command = if compiler == "gcc" { tool(arch, "gcc") } else { Command::new("clang") };
        command.args((compiler == "clang").then(|| format!("--target={}", arch.triple())));
        build_with(command, &format!("link/{name}.{ending}"), &[&["-c"], flags].concat())
    })
}

pub fn exercise(objects: &[PathBuf; 2], options: &[&str]) -> String {
    let files = objects.each_ref().map(|path| path.to_str().unwrap());
    call(&[&files, options, &["--symbol", "exercise", "--returns", "i32"]].concat()).assert_success().stdout
}

#[test]
fn c_objects_run_as_if_ld_had_linked_them() {
    for arch in Arch::ALL {
        assert_eq!(exercise(&objects(arch, "gcc", "c", &["-fPIC"]), &[]), C_OUTPUT, "{arch}");
        assert_eq!(exercise(&objects(arch, "clang", "c", &["-fno-pic"]), &[]), C_OUTPUT, "{arch}");
    }
}

#[test]
fn cxx_objects_share_comdat_groups_and_throw() {
    for arch in Arch::ALL {
        assert_eq!(exercise(&objects(arch, "gcc", "cc", &["-O1"]), &[]), CXX_OUTPUT, "{arch}");
    }
}

#[test]
fn far_branches_get_veneers() {
    for arch in Arch::ALL {
        let object = build(arch, "link/far.c", &["-c", "-fno-inline"]);
        let place = if arch == Arch::Arm { ".text.far=0x30000000" } else { ".text.far=0x2000000000" };
        let run = call(&[object.to_str().unwrap(), "--symbol", "near_start", "--arg", "4", "--section", place]);
        assert_eq!(run.assert_success().report.returned(), Some(109), "{arch}");
    }
}

#[test]
fn an_overflow_names_relocation_place_and_distance() {
    for (arch, relocation) in [
        (Arch::Riscv64, "R_RISCV_PCREL_HI20"),
        (Arch::Aarch64, "R_AARCH64_ADR_PREL_PG_HI21"),
        (Arch::X86_64, "R_X86_64_PC32"),
    ] {
        let object = build(arch, "link/far.c", &["-c"]);
        let message =
            refusal(&[object.to_str().unwrap(), "--symbol", "read_far", "--section", ".far_data=0x2000000000"], 126);
        for part in [relocation, "far.o:(.text+0x", "in read_far", "the distance is 0x1fffb"] {
            assert!(message.contains(part), "{arch}: {message}");
        }
    }
}

#[test]
fn what_cannot_be_linked_is_named() {
    let [object, foreign] = [Arch::Aarch64, Arch::Arm].map(|arch| build(arch, "call/functions.c", &["-c"]));
    let (object, foreign) = (object.to_str().unwrap(), foreign.to_str().unwrap());
    for (options, wanted) in [
        (&[][..], "undefined symbol `report`: R_AARCH64_"),
        (&[object], "is defined twice"),
        (&[foreign], "is for arm, not for aarch64"),
        (&["--stub", "report", "--section", ".nothing=0x8000000"], "the objects have .bss, "),
        (&["--stub", "report", "--section", ".text=0x400800"], "share a page"),
    ] {
        let message = refusal(&[&[object, "--symbol", "compute"], options].concat(), 126);
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn relocations_of_assembly_give_the_right_values() {
    for arch in [Arch::Aarch64, Arch::Arm] {
        let object = build(arch, "link/rare.S", &["-c"]);
        assert_eq!(call(&[object.to_str().unwrap(), "--symbol", "exercise"]).report.returned(), Some(0), "{arch}");
    }
}

fn mixed(arch: Arch, flag: &str) -> String {
    build(arch, "link/mixed.c", &["-c", "-fPIC", flag]).display().to_string()
}

#[test]
fn sections_are_joined_and_protected_as_ld_does_it() {
    for arch in Arch::ALL {
        let (first, second) = (mixed(arch, "-DFIRST"), mixed(arch, "-DSECOND"));
        assert_eq!(call(&[&first, &second, "--symbol", "sum"]).report.returned(), Some(7), "{arch}");
        // The second file's thread-local variable brings in the dynamic loader.
        for files in [&[&*first][..], &[&first, &second]] {
            assert_eq!(call(&[files, &["--symbol", "overwrite"]].concat()).fault().cause, Cause::Protection, "{arch}");
        }
    }
}

#[test]
fn a_variable_is_thread_local_in_every_file_or_in_none() {
    for arch in Arch::ALL {
        for (flag, wanted) in [("-DAS_GLOBAL", "the symbol is thread-local"), ("-DAS_LOCAL", "but the symbol is not")] {
            let message = refusal(&[&mixed(arch, flag), &mixed(arch, "-DSECOND"), "--symbol", "get"], 126);
            assert!(message.contains(wanted), "{arch}: {message}");
        }
    }
}

#[test]
fn files_that_pass_floats_differently_get_a_note() {
    let soft = build(Arch::Riscv64, "link/far.c", &["-c", "-mabi=lp64"]);
    let run = call(&[soft.to_str().unwrap(), &mixed(Arch::Riscv64, "-DFIRST"), "--symbol", "near_end"]);
    assert!(run.report.notes[0].contains("far.o is soft-float and "), "{:?}", run.report.notes);
}

fn archive(folder: &Path, mode: &str, members: &[PathBuf]) -> PathBuf {
    let path = folder.join(format!("lib{mode}.a"));
    finish(tool(Arch::Riscv64, "ar").arg(mode).arg(&path).args(members)).assert_success();
    path
}

#[test]
fn a_member_that_initialises_a_common_symbol_leaves_its_archive() {
    let folder = tempfile::tempdir().unwrap();
    let library = archive(folder.path(), "rcs", &[mixed(Arch::Riscv64, "-DSECOND").into()]);
    let run = call(&[&mixed(Arch::Riscv64, "-DFIRST"), library.to_str().unwrap(), "--symbol", "read_tentative"]);
    assert_eq!(run.report.returned(), Some(40));
}

#[test]
fn the_large_data_of_the_medium_code_model_comes_last() {
    let large = build(Arch::X86_64, "link/mixed.c", &["-c", "-DLARGE", "-mcmodel=medium"]);
    let run = call(&[large.to_str().unwrap(), &mixed(Arch::X86_64, "-DSECOND"), "--symbol", "get"]);
    assert_eq!(run.report.returned(), Some(41));
}

#[test]
fn only_the_members_that_are_needed_leave_an_archive() {
    let folder = tempfile::tempdir().unwrap();
    // The first member has an undefined symbol.
    let members = ["call/functions.c", "link/far.c"].map(|source| build(Arch::Riscv64, source, &["-c"]));
    for mode in ["rcs", "rcS"] {
        let path = archive(folder.path(), mode, &members);
        let run = call(&[path.to_str().unwrap(), "--symbol", "near_start", "--arg", "1"]);
        assert_eq!(run.assert_success().report.returned(), Some(103));
    }
}
