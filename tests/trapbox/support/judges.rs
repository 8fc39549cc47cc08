//! Independent sources of expected values.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{Arch, finish, project_root};

fn fetch(name: &str) -> PathBuf {
    finish(Command::new(project_root().join("scripts/debian-root")).arg(name)).assert_success().stdout.trim().into()
}

/// A Debian 13 root with real programs in `usr/bin`. Only for tests under `real`.
pub fn debian_root(arch: Arch) -> PathBuf {
    fetch(arch.name())
}

/// qemu-user 10, with the model nearest to trapbox's default CPU. Only for tests under `real`.
pub fn qemu(arch: Arch) -> Command {
    let model = match arch {
        Arch::Riscv64 => "sifive-u54",
        Arch::Aarch64 => "cortex-a72",
        Arch::Arm => "cortex-a15",
        Arch::X86_64 => "Nehalem",
    };
    let mut command = super::command(fetch("qemu").join(format!("qemu-{arch}")));
    command.env("QEMU_CPU", model).env("QEMU_LD_PREFIX", Path::new("/usr").join(arch.triple()));
    command
}

/// Runs a guest on the host itself where it can, and else under qemu-user.
pub fn real_linux(arch: Arch, program: &Path) -> Command {
    if Arch::host() == Some(arch) {
        return super::command(program);
    }
    let mut command = qemu(arch);
    command.arg(program);
    command
}
