//! The home folder is shown only where it is mounted.

use std::{fs, os::unix::fs::symlink, path::Path};

use tempfile::TempDir;

use super::{folder_with, tool};
use crate::support::{Arch, Finished, build, finish, trapbox};

/// Its home folder is `users/me`, which has the tool in it and in `project`, and is reached by the link `home`.
fn machine() -> TempDir {
    let folder = folder_with(&[("users/me/.ssh/key", "secret"), ("users/me/project/input", "mine"), ("other/x", "")]);
    for name in ["users/me/tool", "users/me/project/tool", "users/tool"] {
        fs::copy(tool(), folder.path().join(name)).unwrap();
    }
    symlink("users/me", folder.path().join("home")).unwrap();
    folder
}

/// In `words`, `@` stands for the machine's folder.
fn trapbox_in(machine: &Path, folder: &str, words: &str) -> Finished {
    let words = words.split(' ').map(|word| word.replace('@', machine.to_str().unwrap()));
    finish(trapbox().args(words).env("HOME", machine.join("home")).current_dir(machine.join(folder)))
}

#[test]
fn neither_the_current_folder_nor_the_programs_shows_it() {
    let machine = machine();
    symlink("users/me/tool", machine.path().join("link")).unwrap();
    for (folder, program) in [
        ("users/me", "./tool"),
        ("home", "project/tool"),
        ("users", "./tool"),
        (".", "./link"),
        ("other", "../users/me/tool"),
        ("other", "@/home/tool"),
        ("users/me/project", "../tool"),
    ] {
        let run = trapbox_in(machine.path(), folder, &format!("run {program} read @/users/me/.ssh/key"));
        assert_eq!(run.assert_success().stdout, "ENOENT\n", "{program} in {folder}");
    }
}

#[test]
fn what_is_below_it_or_mounted_shows() {
    let machine = machine();
    for (folder, words, expected) in [
        ("users/me/project", "run ../tool read input", "mine\n"),
        ("users/me", "run project/tool read project/input list .", "mine\nproject \n"),
        ("users/me", "run --mount . ./tool read .ssh/key", "secret\n"),
        ("users/me", "run --mount @/users ./tool read .ssh/key", "secret\n"),
        ("users/me", "run --mount .ssh ./tool read .ssh/key list .", "secret\ntool \n"),
    ] {
        assert_eq!(trapbox_in(machine.path(), folder, words).assert_success().stdout, expected, "{words}");
    }
}

#[test]
fn a_sysroot_does_not_show_it() {
    let machine = machine();
    for (words, expected) in [
        ("run -L @ @/users/me/tool read /users/me/.ssh/key list /users", "ENOENT\nme tool \n"),
        ("run -L @/users/me /tool read /.ssh/key read /project/input", "ENOENT\nmine\n"),
    ] {
        assert_eq!(trapbox_in(machine.path(), "other", words).assert_success().stdout, expected, "{words}");
    }
}

#[test]
fn a_write_there_is_dropped_and_a_miss_is_explained() {
    let machine = machine();
    assert_eq!(trapbox_in(machine.path(), "users/me", "run ./tool write made x").status, 125);
    let run = trapbox_in(machine.path(), "users/me", "run ./tool read project/input crash");
    assert!(run.stderr.contains("is or holds the home folder"), "{}", run.stderr);
}

#[test]
fn calls_and_manifests_do_not_show_it() {
    let machine = machine();
    let home = machine.path().join("users/me");
    fs::copy(build(Arch::Aarch64, "files/tool.c", &["-w", "-shared", "-fPIC"]), home.join("tool.so")).unwrap();
    let call = "tool.so --symbol access --arg str:.ssh/key --arg 0 --returns i32";
    assert!(trapbox_in(machine.path(), "users/me", &format!("call {call}")).stdout.starts_with("returned -1 "));
    assert!(
        trapbox_in(machine.path(), "users/me", &format!("call --mount . {call}")).stdout.starts_with("returned 0 ")
    );
    fs::write(home.join("trapbox.toml"), "[[test]]\nname = 'r'\nrun = 'tool'\nargs = ['read', '.ssh/key']\n").unwrap();
    trapbox_in(machine.path(), "users/me", "test --update").assert_success();
    assert!(fs::read_to_string(home.join("snapshots/r@default.snap")).unwrap().contains("ENOENT"));
}

#[test]
fn the_user_database_names_it_too() {
    let entry = finish(std::process::Command::new("sh").args(["-c", "getent passwd $(id -u) | cut -d: -f6"])).stdout;
    // A container's user may have no entry.
    let Some(home) = Path::new(entry.trim()).canonicalize().ok() else { return };
    let mut command = trapbox();
    command.env_remove("HOME").current_dir(home).arg("run").arg(tool()).args(["read", "absent", "crash"]);
    assert!(finish(&mut command).stderr.contains("is or holds the home folder"));
}
