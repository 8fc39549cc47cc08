//! What the guest sees of the host.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    time::{Duration, SystemTime},
};

use super::{answers, folder_with, run_tool, tool};
use crate::support::{Arch, Run, build, finish, trapbox};

#[test]
fn numbers_times_and_order_do_not_come_from_the_host() {
    let first = folder_with(&[("b", ""), ("a", ""), ("c", "")]);
    let second = folder_with(&[("in/deeper/c", ""), ("in/deeper/a", ""), ("in/deeper/b", "")]);
    let commands = "list . stat b stat c";
    let seen = answers(first.path(), "", commands);
    assert_eq!(seen, answers(&second.path().join("in/deeper"), "", commands));
    assert!(seen.starts_with("a b c ") && seen.ends_with(" 1000 1577836800"), "{seen}");
}

#[test]
fn a_report_does_not_depend_on_where_the_folder_is() {
    let folder = folder_with(&[("a/x", ""), ("a/much/longer/way/down/from/the/top/x", "")]);
    for arch in Arch::ALL {
        let program = build(arch, "files/tool.c", &["-w"]);
        let [near, far] = ["a", "a/much/longer/way/down/from/the/top"].map(|name| {
            let place = folder.path().join(name);
            fs::copy(&program, place.join("tool")).unwrap();
            let absolute = place.join("tool").into_os_string().into_string().unwrap();
            ["./tool", &absolute].map(|path| Run::of("run", &[path, "crash"], &place).report)
        });
        assert_eq!(near[0].json(), far[0].json(), "{arch}");
        // The C library reads through `argv[0]`, so a longer one takes more instructions. Nothing moves, though.
        assert_eq!(near[1].frames, far[1].frames, "{arch}");
    }
}

#[test]
fn the_sysroot_is_the_root_and_keeps_its_times() {
    let root = folder_with(&[("etc/motd", "hello"), ("etc/group", ""), ("tmp/hidden", ""), ("work/file", "mine")]);
    let motd = File::options().write(true).open(root.path().join("etc/motd")).unwrap();
    motd.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(12_345)).unwrap();
    symlink("/etc/motd", root.path().join("work/absolute")).unwrap();
    assert!(answers(root.path(), "-L .", "read /etc/group").contains("user:x:1000"));
    let work = root.path().join("work").canonicalize().unwrap();
    let seen = answers(&work, "-L ..", "pwd read file read absolute read /tmp/hidden read /work/file stat /etc/motd");
    assert!(
        seen.starts_with(&format!("{} mine hello ENOENT mine ", work.display())) && seen.ends_with(" 12345"),
        "{seen}"
    );
}

#[test]
fn a_program_in_the_sysroot_has_its_guest_path() {
    let root = folder_with(&[("usr/bin/other", "")]);
    fs::copy(tool(), root.path().join("usr/bin/tool")).unwrap();
    symlink("/usr/bin", root.path().join("bin")).unwrap();
    let elsewhere = folder_with(&[]);
    for (program, name) in [
        (root.path().join("usr/bin/tool"), "/usr/bin/tool"),
        (root.path().join("bin/tool"), "/bin/tool"),
        ("/bin/tool".into(), "/bin/tool"),
    ] {
        let mut command = trapbox();
        command.env("QEMU_LD_PREFIX", root.path()).arg("run").arg(program).args(["read", "/proc/self/cmdline"]);
        assert_eq!(finish(command.current_dir(&elsewhere)).assert_success().stdout, format!("{name}\n"));
    }
}

#[test]
fn the_programs_folder_shows_around_the_current_one() {
    let folder = folder_with(&[("beside", "near"), ("a/between", "middle"), ("a/b/here", "inner")]);
    fs::copy(tool(), folder.path().join("tool")).unwrap();
    let mut command = trapbox();
    command.args("run ../../tool read here read ../between read ../../beside".split(' '));
    assert_eq!(finish(command.current_dir(folder.path().join("a/b"))).stdout, "inner\nmiddle\nnear\n");
}

#[test]
fn a_cross_libc_answers_for_the_usual_folders() {
    let seen = answers(
        folder_with(&[]).path(),
        "",
        "open /lib/libc.so.6 open /lib64/libc.so.6 open /usr/lib/libc.so.6 read /etc/hosts",
    );
    assert!(seen.starts_with("ok ok ok 127.0.0.1 localhost"), "{seen}");
}

#[test]
fn a_bad_folder_is_named() {
    let folder = folder_with(&[("file", "")]);
    for (options, words) in [
        ("-L absent", "can't use absent as the sysroot"),
        ("-L file", "can't use file as the sysroot"),
        ("--mount absent", "can't use absent as a mount"),
        ("--mount .:/proc/here", "/proc and /sys are trapbox's own"),
        ("--mount .:/", "--sysroot"),
    ] {
        let run = run_tool(folder.path(), options, "pwd");
        assert!(run.status == 125 && run.stderr.contains(words), "{options}: {run:?}");
    }
}
