//! The files of `--report`, `--core`, `--trace-file` and `--junit`: what they replace, and what they must not.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use tempfile::TempDir;

use crate::{
    command_line::folder_of_inputs,
    support::{Arch, Finished, build, finish, with_trapbox_on_path},
};

fn shell(folder: &TempDir, script: &str) -> Finished {
    finish(with_trapbox_on_path(Command::new("bash").args(["-ec", script]).current_dir(folder)))
}

/// Each file's name, with its length and its first bytes.
fn contents(folder: &Path) -> BTreeMap<String, (usize, Vec<u8>)> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let summary = |bytes: Vec<u8>| (bytes.len(), bytes[..bytes.len().min(32)].to_vec());
    files.map(|path| (path.display().to_string(), summary(fs::read(&path).unwrap()))).collect()
}

#[test]
fn no_output_overwrites_an_input_or_another_output() {
    let folder = folder_of_inputs();
    fs::copy(build(Arch::Aarch64, "suite/first_byte.c", &[]), folder.path().join("reader")).unwrap();
    let inputs = r#"printf '\xc3' > code; ln -s code link; ln code hard; echo text > data; ln -s new dangling
        cp /usr/aarch64-linux-gnu/lib/libm.so.6 .; trapbox test --update
        printf '[[test]]\nname = "b"\nrun = "reader"\nargs = ["data"]\n' > reads.toml"#;
    shell(&folder, inputs).assert_success();
    let before = contents(folder.path());
    for command in [
        "run --report prog prog none",
        "run --core prog prog literal",
        "run -E LD_PRELOAD=./libm.so.6 --report libm.so.6 prog none",
        "run --report data prog echo < data",
        "run --report data reader data",
        "run --report data prog none data",
        "run --seeds 0..2 --report data reader data",
        "run --trace syscalls --trace-file data reader data",
        "run --core new --report ./new prog literal",
        "run --trace syscalls --trace-file new --report dangling prog none",
        "call --report output.o output.o --symbol crash_in_thread",
        "call --arch x86_64 --raw code --report link",
        "call --arch x86_64 --raw code --trace instructions --trace-file hard",
        "scan --allow-file data --report data prog",
        "explain --report core core",
        "explain --report prog core",
        "test --junit trapbox.toml",
        "test --report snapshots/a@x86_64.snap",
        "test --junit new --report new",
        "test reads.toml --junit data",
    ] {
        let Finished { status, stderr, .. } = shell(&folder, &format!("trapbox {command}"));
        assert!(status == 125 && stderr.contains("would overwrite"), "{command}: {status} {stderr}");
        assert_eq!(contents(folder.path()), before, "{command}");
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_whole_and_no_other() {
    let folder = folder_of_inputs();
    fs::write(folder.path().join("out"), "old").unwrap();
    let before = contents(folder.path());
    for command in [
        "run --report out prog literal",
        "run --report new prog literal",
        "run --core out prog literal",
        "run --trace syscalls --trace-file out prog none",
        "test --junit out",
    ] {
        let Finished { status, stderr, .. } = shell(&folder, &format!("ulimit -f 0; trapbox {command}"));
        assert!(status == 125 && stderr.contains("can't write"), "{command}: {status} {stderr}");
        assert_eq!(contents(folder.path()), before, "{command}");
    }
}

#[test]
fn an_old_report_is_replaced_behind_its_link_and_keeps_its_mode() {
    let folder = folder_of_inputs();
    let script = "echo old > out; chmod 640 out; ln -s out link; trapbox run --report link prog none; test -L link";
    shell(&folder, script).assert_success();
    let out = folder.path().join("out");
    assert!(fs::read_to_string(&out).unwrap().starts_with("exited with status 0"));
    assert_eq!(out.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn streams_and_open_files_get_the_report_after_what_they_hold() {
    let folder = folder_of_inputs();
    for script in [
        "echo first | trapbox run --report /dev/stdout prog echo",
        "echo first | trapbox run --report /dev/stdout prog echo > log; cat log",
        "echo first > log; trapbox run --report /dev/fd/3 prog none 3>> log; cat log",
        "echo first; trapbox run --report >(cat) prog none",
        "echo first; mkfifo fifo; trapbox run --report fifo prog none & cat fifo",
        "echo first; touch empty; exec 3< empty; trapbox run --report empty prog none; cat <&3",
    ] {
        let stdout = shell(&folder, script).assert_success().stdout;
        assert!(stdout.starts_with("first\nexited with status 0"), "{script}: {stdout}");
    }
    let both = "trapbox run --trace syscalls --trace-file /dev/stdout --report /dev/stdout prog none > log; cat log";
    crate::gdb::assert_in_order(&shell(&folder, both).assert_success().stdout, &["exit_group(", "exited with"]);
}
