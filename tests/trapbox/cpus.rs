//! Alignment, and what `--cpu` promises. Expected values are from the manuals and Linux's arch/arm/mm/alignment.c.

use std::{path::PathBuf, process::Command};

use trapbox::Cause;

use crate::{
    call::call,
    support::{Arch, Run, build, finish, run, trapbox},
};

const SIGILL: i32 = 132;
const SIGBUS: i32 = 135;
const SIGSEGV: i32 = 139;

fn accesses(arch: Arch) -> PathBuf {
    build(arch, "cpus/accesses.c", &["-O1", "-static"])
}

fn access(arch: Arch, options: &[&str], arguments: &str) -> Run {
    run(options, &accesses(arch), &arguments.split(' ').collect::<Vec<_>>())
}

#[test]
fn misaligned_accesses_fault_by_default() {
    let cases: [(Arch, &[&str], i32); 4] = [
        (Arch::Aarch64, &["sp 0", "ldar 4", "stlr 2", "stxr 4", "exclusive 4"], SIGBUS),
        (Arch::Arm, &["vldr 2", "vld1 8", "vldr-taken 1", "vldr-computed 0", "vstr-computed 0"], SIGBUS),
        (Arch::Riscv64, &["sc 4"], SIGBUS),
        (Arch::X86_64, &["movaps 8", "paddd 0"], SIGSEGV),
    ];
    for (arch, all, status) in cases {
        for arguments in all {
            let run = access(arch, &[], arguments);
            assert_eq!((run.status, run.fault().cause), (status, Cause::Misaligned), "{arguments}");
        }
    }
}

#[test]
fn accesses_that_hardware_allows_run_without_a_note() {
    let cases: [(Arch, &[&str]); 3] = [
        (Arch::Aarch64, &["ldar 8", "stlr 4"]),
        (Arch::Arm, &["ldrd 4", "vldr 4", "vld1 16", "vldr-skipped 1", "vldr-computed 3", "vstr-computed 2"]),
        (Arch::X86_64, &["movaps 16", "paddd 8", "movups 1"]),
    ];
    for (arch, all) in cases {
        for arguments in all {
            assert_eq!(access(arch, &[], arguments).assert_success().report.notes, [""; 0], "{arguments}");
        }
    }
    access(Arch::X86_64, &["--no-check", "align"], "movaps 8").assert_success();
}

#[test]
fn linux_fixes_up_arms_transfers_of_several_words() {
    for (arguments, output) in [("ldrd 1", "8070605 00010203040506070809"), ("stm 1", "8 00000000000000000009")] {
        let run = access(Arch::Arm, &[], arguments).assert_success();
        assert_eq!(run.stdout, output);
        let note = &run.report.notes[0];
        assert!(note.starts_with(&format!("`{}", &arguments[..3])) && note.contains("Linux fixes that up"), "{note}");
    }
}

#[test]
fn lse2_allows_an_atomic_anywhere_within_16_bytes() {
    for (arguments, output) in [
        ("ldar 1", "807060504030201 00010203040506070809"),
        ("stlr 3", "0 00010200000000070809"),
        ("exclusive 1", "807060504030203 00030203040506070809"),
        ("ldadd 1", "807060504030202 00030203040506070809"),
    ] {
        assert_eq!(access(Arch::Aarch64, &["--cpu", "max"], arguments).assert_success().stdout, output);
        assert_eq!(access(Arch::Aarch64, &["--cpu", "neoverse-n1"], arguments).status, SIGBUS);
    }
    for arguments in ["ldar 9", "stlr 13", "exclusive 12", "ldadd 15"] {
        assert_eq!(access(Arch::Aarch64, &["--cpu", "max"], arguments).status, SIGBUS, "{arguments}");
    }
}

#[test]
fn a_failing_store_conditional_needs_permission_to_write() {
    assert_eq!(access(Arch::Riscv64, &[], "sc 0").assert_success().stdout, "1 00010203040506070809");
    let run = access(Arch::Riscv64, &[], "sc read-only");
    assert_eq!((run.status, run.fault().cause), (SIGSEGV, Cause::Protection));
}

/// `trapbox WORDS`, on a guest that makes no odd access.
fn command(arch: Arch, words: &str) -> Command {
    let mut command = trapbox();
    command.args(words.split(' ')).arg(accesses(arch));
    if words.starts_with("run") {
        command.args(["none", "0"]);
    }
    command
}

#[test]
fn an_extension_that_is_named_and_cannot_run_is_refused() {
    for (arch, cpu, extension) in [(Arch::Aarch64, "neoverse-n1,+sme", "sme"), (Arch::Riscv64, "rv64gc_zknd", "zknd")] {
        let refused = finish(&mut command(arch, &format!("run --cpu {cpu}")));
        assert_eq!((refused.status, refused.stdout.as_str()), (125, ""));
        assert!(refused.stderr.contains(&format!("asks for {extension},")), "{}", refused.stderr);
        assert_ne!(finish(&mut command(arch, &format!("scan --cpu {cpu}"))).status, 125);
    }
}

#[test]
fn a_call_runs_with_a_note_on_such_an_extension() {
    let called = call(&["--arch", "riscv64", "--cpu", "rv64gc_zknd", "--words", "00008067"]).assert_success();
    assert!(called.report.notes[0].ends_with("hidden from the guest: zknd"), "{:?}", called.report.notes);
}

#[test]
fn max_lacks_what_cannot_run() {
    let vectors = [(Arch::Riscv64, "0c007057"), (Arch::Aarch64, "2518e3e0"), (Arch::X86_64, "c5 f8 77")];
    for (arch, instruction) in vectors {
        let called = call(&["--arch", arch.name(), "--cpu", "max", "--words", instruction]);
        assert_eq!((called.status, called.fault().cause), (SIGILL, Cause::MissingExtension), "{arch}");
        assert_eq!(called.report.notes, [""; 0]);
    }
}

#[test]
fn one_line_names_what_a_profile_has_and_cannot_run() {
    let stderr = |cpu| finish(&mut command(Arch::Aarch64, &format!("run --cpu {cpu}"))).assert_success().stderr;
    let line = stderr("neoverse-n2");
    assert!(line.lines().count() == 1 && line.contains("not emulated") && line.contains(" memtag"), "{line}");
    assert_eq!(["max", "neoverse-n1"].map(stderr), ["", ""]);
}

#[test]
fn run_reads_qemu_cpu_unless_it_has_an_option() {
    let with = |words, cpu| finish(command(Arch::Arm, words).env("QEMU_CPU", cpu));
    // The guest is Thumb-2.
    assert_eq!(with("run", "arm1176").status, SIGILL);
    with("run --cpu cortex-a9", "arm1176").assert_success();
    with("run", "").assert_success();
    let unknown = with("run", "cortex-a99");
    assert!(unknown.status == 125 && unknown.stderr.contains("QEMU_CPU: unknown arm CPU"), "{}", unknown.stderr);
}

#[test]
fn a_manifest_ignores_qemu_cpu() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(accesses(Arch::Arm), folder.path().join("program")).unwrap();
    let manifest = "[[test]]\nname = \"plain\"\nrun = \"program\"\nargs = [\"none\", \"0\"]\n";
    std::fs::write(folder.path().join("trapbox.toml"), manifest).unwrap();
    finish(trapbox().args(["test", "--update"]).current_dir(&folder)).assert_success();
    finish(trapbox().arg("test").current_dir(&folder).env("QEMU_CPU", "arm1176")).assert_success();
}

#[test]
fn cpuinfo_names_the_model_and_the_paging_mode() {
    let cpuinfo = |arch, options: &[&str]| {
        run(options, &build(arch, "files/tool.c", &["-O1"]), &["read", "/proc/cpuinfo"]).assert_success().stdout
    };
    assert!(cpuinfo(Arch::Riscv64, &[]).contains(": sv39\n"));
    assert!(cpuinfo(Arch::Riscv64, &["--va-bits", "48"]).contains(": sv48\n"));
    assert!(cpuinfo(Arch::Arm, &["--cpu", "cortex-a7"]).contains("CPU part\t: 0xc07\n"));
}
