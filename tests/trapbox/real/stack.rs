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
        cores::{assert_as_live, assert_library_is_named_and_found, explain, program_with_small_library},
        shapes,
    },
    support::{Arch, build, finish, qemu, trapbox},
};

/// qemu writes no cores for riscv64.
const DUMPED: [Arch; 3] = [Arch::Aarch64, Arch::Arm, Arch::X86_64];

fn qemu_core(arch: Arch, program: &Path, shape: &str) -> (TempDir, PathBuf) {
    core_under(&qemu(arch), program, shape)
}

fn core_under(qemu: &Command, program: &Path, shape: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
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
fn a_library_that_only_the_dynamic_loader_lists_is_not_taken_for_generated_code() {
    for arch in DUMPED {
        let folder = TempDir::new().unwrap();
        let program = program_with_small_library(arch, folder.path());
        let (_folder, core) = qemu_core(arch, &program, "");
        assert_library_is_named_and_found(&core, &program);
    }
}

#[test]
fn a_sigill_from_the_field_names_its_extension() {
    let flags = ["-march=armv8.1-a", "-DINSTRUCTION=\"ldaddal w1, w0, [sp]\""];
    let program = build(Arch::Aarch64, "faults/one_instruction.c", &flags);
    let (_folder, core) = qemu_core(Arch::Aarch64, &program, "");
    let fault = explain(&core, &program).fault.unwrap();
    assert_eq!((fault.cause, fault.extension.as_deref()), (Cause::MissingExtension, Some("lse")));
    // The user may name a CPU that has it, which then is no way out.
    let text = finish(trapbox().args(["explain", "--cpu", "neoverse-n1", "--exe"]).arg(&program).arg(&core)).stdout;
    assert!(text.contains("neoverse-n1 has lse, but the machine refused") && !text.contains("--cpu"), "{text}");
}

#[test]
fn a_fault_in_a_vector_instruction_has_its_cause() {
    let cases = [
        (Arch::X86_64, "xor %%eax, %%eax; vmovdqu 64(%%rax), %%ymm0", Cause::Unmapped, "load from 0x40,"),
        (Arch::X86_64, "vmovdqu %%ymm0, probe(%%rip)", Cause::Protection, "store to"),
        (Arch::X86_64, "vmovaps %%ymm0, -65(%%rsp)", Cause::Misaligned, "`vmovaps` needs an aligned address"),
        (Arch::Aarch64, "ptrue p0.s; mov x0, 8; st1w {z0.s}, p0, [x0, x0, lsl 2]", Cause::Unmapped, "store to 0x28,"),
    ];
    for (arch, code, cause, summary) in cases {
        let march = if arch == Arch::X86_64 { "-mavx" } else { "-march=armv8.2-a+sve" };
        let program = build(arch, "faults/one_instruction.c", &[march, &format!("-DINSTRUCTION=\"{code}\"")]);
        let (_folder, core) = core_under(qemu(arch).env("QEMU_CPU", "max"), &program, "");
        let report = explain(&core, &program);
        let fault = report.fault.as_ref().unwrap_or_else(|| panic!("{}", report.text()));
        assert!(fault.cause == cause && fault.summary.starts_with(summary), "{}", report.text());
    }
}
