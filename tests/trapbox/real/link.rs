//! The in-memory linker against ld and qemu-user, over compilers and their options.

use crate::{
    link::{C_OUTPUT, CXX_OUTPUT, exercise, objects},
    support::{Arch, build, debian_root, finish, guest_source, real_linux, tool},
};

fn variants(arch: Arch, compiler: &str) -> Vec<&'static str> {
    let own: &[&str] = match (arch, compiler) {
        (Arch::Riscv64, "gcc") => &["-fno-pic -mcmodel=medany -msave-restore"],
        (Arch::Aarch64, "gcc") => &["-fpic -mtls-dialect=trad", "-fPIC -mcmodel=tiny", "-fno-pic -mcmodel=large"],
        (Arch::Arm, "gcc") => &["-marm -fno-pic", "-marm -fPIC -mtls-dialect=gnu2", "-fPIC -mtls-dialect=gnu2"],
        (Arch::Arm, _) => &["-mthumb -fno-pic"],
        (Arch::X86_64, "gcc") => &["-fPIC -mtls-dialect=gnu2 -fno-plt"],
        _ => &[],
    };
    [&["-O0", "-O2", "-fPIC", "-Os -fno-pic -ffunction-sections -fdata-sections"], own].concat()
}

fn agrees_with_ld(arch: Arch) {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    for compiler in ["gcc", "clang"] {
        for flags in variants(arch, compiler) {
            // C++ is slow to compile, and adds no relocation that depends on the other options.
            let languages = if matches!(flags, "-O0" | "-fPIC") { 2 } else { 1 };
            for (ending, expected) in [("c", C_OUTPUT), ("cc", CXX_OUTPUT)].into_iter().take(languages) {
                let case = format!("{arch} {compiler} {flags} {ending}");
                let objects = objects(arch, compiler, ending, &flags.split(' ').collect::<Vec<_>>());
                let mut ld = tool(arch, "gcc");
                ld.arg(guest_source("link/main.c")).args(&objects).args(["-no-pie", "-lm", "-lstdc++", "-o"]);
                finish(ld.arg(&program)).assert_success();
                assert_eq!(finish(&mut real_linux(arch, &program)).assert_success().stdout, expected, "{case}");
                assert_eq!(exercise(&objects, &[]), expected, "{case}");
            }
        }
    }
    let root = debian_root(arch);
    assert_eq!(exercise(&objects(arch, "gcc", "c", &["-O2"]), &["-L", root.to_str().unwrap()]), C_OUTPUT);
}

#[test]
fn ld_gives_the_relocations_of_assembly_the_same_values() {
    for arch in [Arch::Aarch64, Arch::Arm] {
        let program = build(arch, "link/rare.S", &[guest_source("link/main.c").to_str().unwrap(), "-no-pie"]);
        finish(&mut real_linux(arch, &program)).assert_success();
    }
}

#[test]
fn riscv64_agrees_with_ld() {
    agrees_with_ld(Arch::Riscv64);
}

#[test]
fn aarch64_agrees_with_ld() {
    agrees_with_ld(Arch::Aarch64);
}

#[test]
fn arm_agrees_with_ld() {
    agrees_with_ld(Arch::Arm);
}

#[test]
fn x86_64_agrees_with_ld() {
    agrees_with_ld(Arch::X86_64);
    // ld itself refuses an ifunc in this code model.
    assert_eq!(exercise(&objects(Arch::X86_64, "gcc", "c", &["-fPIC", "-mcmodel=large"]), &[]), C_OUTPUT);
}
