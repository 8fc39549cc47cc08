//! Emulated instructions against qemu-user, and Debian's programs and libraries on every profile.

use std::path::Path;

use crate::support::{Arch, build, debian_root, finish, qemu, run, trapbox};

fn emulates_as_qemu_does(arch: Arch, cpu: &str) {
    let [program, reference] =
        [&["-O1"][..], &["-O1", "-DREFERENCE"]].map(|flags| build(arch, "cpus/emulated.c", flags));
    let mut judge = qemu(arch);
    judge.args(["-cpu", "max", "-L"]).arg(debian_root(arch)).arg(reference);
    let expected = finish(&mut judge).assert_success().stdout;
    let output = run(&["--cpu", cpu], &program, &[]).assert_success().stdout;
    let wrong: Vec<_> = output.lines().zip(expected.lines()).filter(|(ours, theirs)| ours != theirs).collect();
    assert!(wrong.is_empty() && output.len() == expected.len(), "{wrong:#?}");
}

#[test]
fn emulated_riscv64_instructions() {
    emulates_as_qemu_does(Arch::Riscv64, "max");
}

#[test]
fn emulated_aarch64_instructions() {
    emulates_as_qemu_does(Arch::Aarch64, "max");
}

#[test]
fn emulated_x86_64_instructions() {
    emulates_as_qemu_does(Arch::X86_64, "x86-64-v3,+adx");
}

#[test]
fn models_identify_themselves_as_under_qemu() {
    let aarch64 = "cortex-a35 cortex-a55 cortex-a57 cortex-a76 cortex-a710 neoverse-n1 neoverse-n2 neoverse-v1 a64fx";
    let x86_64 = "core2duo Penryn Westmere SandyBridge IvyBridge Broadwell Skylake-Client Skylake-Server";
    for (arch, models) in [(Arch::Aarch64, aarch64), (Arch::X86_64, x86_64)] {
        let program = build(arch, "cpus/identity.c", &["-O1"]);
        for model in models.split(' ') {
            let expected = finish(qemu(arch).env("QEMU_CPU", model).arg(&program)).assert_success().stdout;
            assert_eq!(run(&["--cpu", model], &program, &[]).assert_success().stdout, expected, "{model}");
        }
    }
}

/// Each port's baseline comes first.
const SUPPORTED: [(Arch, &[&str]); 4] = [
    (Arch::Riscv64, &["rv64gc", "rva22", "rva23"]),
    (Arch::Aarch64, &["cortex-a53,-crypto", "neoverse-n1", "max"]),
    (Arch::Arm, &["armv7-a", "cortex-a9", "max"]),
    (Arch::X86_64, &["x86-64-v1", "x86-64-v3", "x86-64-v4", "max"]),
];

#[test]
fn debian_runs_on_every_profile_of_its_port() {
    let commands: [(&str, &[&str], &str); 4] = [
        (
            "lua5.4",
            &["-e", "print(pcall(error, 42), math.exp(1) // 1, ('ab'):rep(99):find('ba'))"],
            "false\t2.0\t2\t3\n",
        ),
        ("sqlite3", &[":memory:", "select 7 / 2, upper('a')"], "3|A\n"),
        ("perl", &["-e", "print 2 ** 0.5 * 1000 % 1000"], "414"),
        ("openssl", &["dgst", "-sha256", "-r", "/dev/null"], "e3b0c44298fc1c149afbf4c8996fb924"),
    ];
    for (arch, cpus) in SUPPORTED {
        let root = debian_root(arch);
        for (cpu, (name, arguments, expected)) in cpus.iter().flat_map(|cpu| commands.map(|command| (cpu, command))) {
            let options = ["--cpu", cpu, "-L", root.to_str().unwrap()];
            let output = run(&options, &root.join("usr/bin").join(name), arguments).assert_success().stdout;
            assert!(output.starts_with(expected), "{name} on {cpu}: {output}");
        }
    }
}

#[test]
fn scan_passes_stripped_libc_and_lua_on_their_baseline() {
    // On arm a stripped file hides which code an ifunc picks.
    for (arch, cpus) in SUPPORTED.into_iter().filter(|(arch, _)| *arch != Arch::Arm) {
        let folder = debian_root(arch).join(Path::new("usr/lib").join(arch.triple()));
        let files = ["libc.so.6", "../../bin/lua5.4"].map(|name| folder.join(name));
        finish(trapbox().args(["scan", "--cpu", cpus[0]]).args(files)).assert_success();
    }
}
