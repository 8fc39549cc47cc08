//! Debian builds for the oldest CPU of each port, so what `scan` finds in its stripped programs is false.

use crate::support::{Arch, debian_root, finish, trapbox};

#[test]
fn debians_programs_need_no_more_than_their_ports_baseline() {
    for (arch, cpu) in Arch::ALL.into_iter().zip(["rv64gc", "cortex-a53", "armv7-a", "x86-64-v1"]) {
        let programs = ["rm", "date", "sort", "tar", "lua5.4", "sqlite3", "xz"];
        let programs = programs.map(|name| debian_root(arch).join("usr/bin").join(name));
        finish(trapbox().args(["scan", "--cpu", cpu]).args(programs)).assert_success();
    }
}
