//! Real Debian programs give the same output as under qemu-user.

use std::fs;

use crate::support::{Arch, Run, debian_root, finish, qemu};

const COMMANDS: [&[&str]; 10] = [
    &["lua5.4", "-e", "local s=0 for i=1,1e4 do s=s+math.sin(i)%7/2 end print(s, ('x'):rep(3))"],
    &[
        "sqlite3",
        ":memory:",
        "with recursive n(i) as (values(1) union all select i+1 from n where i<999) select sum(i*i), avg(i) from n",
    ],
    &["xz", "-T1", "-1", "-c", "text"],
    &["perl", "-ne", "$count{$_}++ for split; END { print map \"$_ $count{$_}\\n\", sort keys %count }", "text"],
    &["busybox", "awk", "{ total += $2 * 1.5 } END { print total, NR }", "text"],
    &["sort", "-k2nr", "text"],
    &["sha512sum", "text"],
    &["openssl", "dgst", "-sha256", "text"],
    &["pcre2grep", "-o", "(?<=line )\\d*7\\b", "text"],
    &["python3", "-B", "-c", "import json, decimal; print(json.dumps({'a': 1 / 3}), decimal.Decimal(2).sqrt())"],
];

fn agree_with_qemu(arch: Arch) {
    let (root, folder) = (debian_root(arch), tempfile::tempdir().unwrap());
    let text: String = (0..500).map(|line| format!("line {}\n", line * 7919 % 1009)).collect();
    fs::write(folder.path().join("text"), text).unwrap();
    for command in COMMANDS {
        let program = root.join("usr/bin").join(command[0]);
        let line = [&["-L", root.to_str().unwrap(), program.to_str().unwrap()], &command[1..]].concat();
        let expected = finish(qemu(arch).args(&line).env("LC_ALL", "C").current_dir(&folder)).assert_success();
        assert_eq!(Run::of("run", &line, folder.path()).assert_success().stdout, expected.stdout, "{}", command[0]);
    }
}

#[test]
fn riscv64() {
    agree_with_qemu(Arch::Riscv64);
}

#[test]
fn aarch64() {
    agree_with_qemu(Arch::Aarch64);
}

#[test]
fn arm() {
    agree_with_qemu(Arch::Arm);
}

#[test]
fn x86_64() {
    agree_with_qemu(Arch::X86_64);
}
