//! Real programs that work with files, pipes and sockets.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    time::{Duration, UNIX_EPOCH},
};

use crate::{
    files::{EDGES, run_on_host},
    support::{Arch, debian_root, finish, guest_source, trapbox},
};

fn run_script(arch: Arch, interpreter: &str, script: &str, folder: &Path) -> String {
    let mut command = trapbox();
    command.args(["run", "--mount", ".:rw", "--mount"]).arg(guest_source("files")).arg("-L").arg(debian_root(arch));
    let run =
        finish(command.args(interpreter.split(' ')).arg(guest_source(script)).current_dir(folder)).assert_success();
    assert_eq!(run.stderr, "");
    run.stdout
}

fn chores_end_as_on_the_host(arch: Arch) {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    // The host needn't have busybox, whose `find` gives what its own does.
    let script = format!("busybox() {{ \"$@\"; }}; . {}", guest_source("files/chores.sh").display());
    let expected =
        finish(Command::new("bash").args(["-c", &script]).env("LC_ALL", "C").current_dir(&folders[0])).assert_success();
    assert_eq!(run_script(arch, "/usr/bin/bash", "files/chores.sh", folders[1].path()), expected.stdout, "{arch}");
}

#[test]
fn shell_tools() {
    Arch::ALL.into_iter().for_each(chores_end_as_on_the_host);
}

#[test]
fn python() {
    let folder = tempfile::tempdir().unwrap();
    let expected =
        finish(Command::new("python3").arg(guest_source("files/services.py")).current_dir(&folder)).assert_success();
    assert_eq!(run_script(Arch::Aarch64, "/usr/bin/python3 -B", "files/services.py", folder.path()), expected.stdout);
}

#[test]
fn python_sees_that_a_module_was_edited() {
    let folder = tempfile::tempdir().unwrap();
    let module = folder.path().join("module.py");
    // Python's cache goes by the source's length and time.
    for (seconds, word) in [(1_700_000_000, "old"), (1_700_000_005, "new")] {
        fs::write(&module, format!("print('{word}')")).unwrap();
        File::open(&module).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        let mut command = trapbox();
        command.args(["run", "--mount", ".:rw", "-L"]).arg(debian_root(Arch::Aarch64)).current_dir(&folder);
        let run = finish(command.args(["/usr/bin/python3", "-S", "-c", "import module"])).assert_success();
        assert_eq!(run.stdout.trim(), word);
        assert!(folder.path().join("__pycache__").exists());
    }
}

#[test]
fn the_edge_cases_hold_on_linux() {
    EDGES.into_iter().for_each(|source| drop(run_on_host(source)));
}
