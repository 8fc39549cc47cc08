//! Cores that qemu-user writes, and stacks in Debian's programs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use trapbox::Cause;

use crate::{
    stack::{
        cores::{assert_as_live, explain},
        shapes,
    },
    support::{Arch, build, debian_root, finish, qemu, trapbox},
};

/// qemu writes no cores for riscv64.
const DUMPED: [Arch; 3] = [Arch::Aarch64, Arch::Arm, Arch::X86_64];

fn qemu_core(arch: Arch, program: &Path, shape: &str) -> (TempDir, PathBuf) {
    let (folder, qemu) = (TempDir::new().unwrap(), qemu(arch));
    let mut shell = Command::new("bash");
    shell.envs(qemu.get_envs().filter_map(|(key, value)| Some((key, value?)))).current_dir(&folder);
    finish(shell.args(["-c", "ulimit -S -c 40000; exec \"$@\"", "-"]).arg(qemu.get_program()).arg(program).arg(shape));
    let mut files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap());
    let core = files.find(|entry| entry.file_name().to_string_lossy().starts_with("qemu_")).unwrap().path();
    (folder, core)
}

#[test]
fn qemus_cores_give_the_report_of_a_live_run() {
    for arch in DUMPED {
        for (flags, shape) in
            [(&[][..], "in_libc"), (&[], "in_thread"), (&[], "null_call"), (&["-static"], "in_handler")]
        {
            let program = shapes(arch, flags);
            let (_folder, core) = qemu_core(arch, &program, shape);
            assert_as_live(&explain(&core, &program), &program, shape);
        }
    }
}

#[test]
fn qemus_cores_give_the_stack_that_gdb_finds() {
    for arch in DUMPED {
        let program = shapes(arch, &["-static"]);
        let (_folder, core) = qemu_core(arch, &program, "chain");
        let mut gdb = Command::new("gdb-multiarch");
        gdb.args(["-q", "-batch", "-nx", "-ex", "frame apply all -q p/x $pc"]).arg(&program).arg(&core);
        let judged = finish(&mut gdb).assert_success().stdout;
        let expected: Vec<_> =
            judged.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once("= ")?.1)).collect();
        let found: Vec<_> = explain(&core, &program).frames.iter().take(6).map(|frame| frame.pc.to_string()).collect();
        assert_eq!(found, expected, "{arch}");
    }
}

#[test]
fn a_sigill_from_the_field_names_its_extension() {
    let flags = ["-march=armv8.1-a", "-DINSTRUCTION=\"ldaddal w1, w0, [sp]\""];
    let program = build(Arch::Aarch64, "faults/one_instruction.c", &flags);
    let (_folder, core) = qemu_core(Arch::Aarch64, &program, "");
    let fault = explain(&core, &program).fault.unwrap();
    assert_eq!((fault.cause, fault.extension.as_deref()), (Cause::MissingExtension, Some("lse")));
}

#[test]
fn unwinding_agrees_with_the_record_in_a_real_program() {
    for arch in Arch::ALL {
        let root = debian_root(arch);
        let mut command = trapbox();
        command.args(["audit-stacks", "--points", "200", "-L"]).arg(&root).arg(root.join("usr/bin/sqlite3"));
        let text = finish(command.args([":memory:", "select hex(randomblob(99)) like '%a%'"])).assert_success().stdout;
        let audit: serde_json::Value = serde_json::from_str(&text).unwrap();
        let (whole, wrong) = (&audit["unrecorded"]["whole"], &audit["tables"]["wrong"]);
        assert!(whole.as_u64() >= Some(180) && wrong.as_object().unwrap().is_empty(), "{arch}: {text}");
    }
}
