//! `trapbox run` as a command: bad input, where reports go, and the same result every time.

use std::{
    fs,
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    process::Stdio,
};

use crate::{
    faults::portable,
    support::{Arch, Finished, build, finish, run, trapbox, with_trapbox_on_path},
};

fn run_plainly(arguments: &[&str], program: &Path) -> Finished {
    finish(trapbox().arg("run").args(arguments).arg(program).arg("null_call"))
}

#[test]
fn a_file_that_cant_run_gets_one_message_with_the_cause() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), fs::read(portable(Arch::Riscv64)).unwrap());
    let patched = |offset: usize, byte: u8| [&whole[..offset], &[byte], &whole[offset + 1..]].concat();
    let files = [
        (whole[..300].to_vec(), "truncated"),
        (patched(5, 2), "big-endian"),
        (patched(18, 21), "riscv64"),
        (b"plain text".to_vec(), "ELF"),
        (fs::read(build(Arch::Arm, "faults/divide.c", &["-c"])).unwrap(), "trapbox call"),
    ];
    for (bytes, cause) in files {
        let path = folder.path().join("prog");
        fs::write(&path, bytes).unwrap();
        let Finished { status, stdout, stderr } = run_plainly(&[], &path);
        assert!(status == 126 && stdout.is_empty() && stderr.contains(cause), "{cause}: {status} {stderr}");
    }
    assert_eq!(run_plainly(&[], &folder.path().join("absent")).status, 127);
    assert_eq!(run_plainly(&[], folder.path()).status, 126);
}

#[test]
fn a_wrong_command_line_ends_with_125_and_names_the_mistake() {
    let mistakes: [&[&str]; 6] = [
        &["--cpu", "rva22"],
        &["--check", "aling"],
        &["--max-memory", "lots"],
        &["--page-size", "3K"],
        &["--sysroot", "/no/such/folder"],
        &["--report", "/no/such/folder/report"],
    ];
    for mistake in mistakes {
        let Finished { status, stderr, .. } = run_plainly(mistake, &portable(Arch::Aarch64));
        assert!(status == 125 && (stderr.contains(mistake[1]) || stderr.contains(&mistake[0][2..6])), "{stderr}");
    }
}

/// A folder with a program `prog`, its `core`, an object `output.o` and a manifest.
pub fn folder_of_inputs() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(portable(Arch::Aarch64), folder.path().join("prog")).unwrap();
    fs::copy(build(Arch::Aarch64, "faults/output.c", &["-c"]), folder.path().join("output.o")).unwrap();
    fs::write(folder.path().join("trapbox.toml"), "[[test]]\nname = 'a'\narch = 'x86_64'\nhex = 'c3'").unwrap();
    finish(trapbox().args(["run", "--core", "core", "prog", "literal"]).current_dir(&folder));
    folder
}

#[test]
fn a_full_disk_under_any_file_is_an_error() {
    let folder = folder_of_inputs();
    for command in [
        "run --report /dev/full prog literal",
        "run --seeds 0..1 --report /dev/full prog none",
        "run --trace syscalls --trace-file /dev/full prog none",
        "run --core /dev/full prog literal",
        "call --report /dev/full --arch x86_64 --hex c3",
        "test --report /dev/full",
        "test --junit /dev/full",
        "scan --report /dev/full prog",
        "explain --report /dev/full core --exe prog",
        "cpus --report /dev/full",
    ] {
        let Finished { status, stderr, .. } = finish(trapbox().args(command.split(' ')).current_dir(&folder));
        assert!(status == 125 && stderr.contains("trapbox: can't write /dev/full: "), "{command}: {status} {stderr}");
    }
}

/// A full disk and a closed pipe, each with the error that it gives.
fn broken_streams() -> [(Stdio, &'static str); 2] {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    // Unlike a pipe's, this end stays closed while a child of another test holds a copy of the descriptor.
    let (ours, _theirs) = UnixStream::pair().unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    [(full.into(), "No space left"), (OwnedFd::from(ours).into(), "Broken pipe")]
}

#[test]
fn a_broken_standard_stream_is_an_error() {
    let folder = folder_of_inputs();
    let passing_on = "call --report /dev/null output.o --symbol crash_in_thread";
    let on_stdout = ["--help", "--version", "cpus", "completions bash", "scan prog", "test", "test --list"];
    for command in on_stdout.into_iter().chain(["explain core --exe prog", "call --arch x86_64 --hex c3", passing_on]) {
        for (stream, why) in broken_streams() {
            let Finished { status, stderr, .. } =
                finish(trapbox().args(command.split(' ')).current_dir(&folder).stdout(stream));
            let message = format!("trapbox: can't write standard output: {why}");
            assert!(status == 125 && stderr.contains(&message), "{command}: {status} {stderr}");
        }
    }
    let on_stderr = ["--wrong", "run prog literal", "run --trace syscalls prog none", "run --engine-stats prog none"];
    for command in on_stderr.into_iter().chain([passing_on]) {
        for (stream, _) in broken_streams() {
            let status = finish(trapbox().args(command.split(' ')).current_dir(&folder).stderr(stream)).status;
            assert_eq!(status, 125, "{command}");
        }
    }
}

#[test]
fn a_cap_on_the_hosts_memory_is_not_blamed_on_the_guests_limit() {
    let mut shell = std::process::Command::new("bash");
    shell.args(["-c", r#"ulimit -v 1000000; trapbox run "$0""#]).arg(build(Arch::Aarch64, "suite/hog.c", &[]));
    let Finished { status, stderr, .. } = finish(with_trapbox_on_path(&mut shell));
    assert!(status == 124 && stderr.contains("ulimit -v") && !stderr.contains("--max-memory"), "{stderr}");
}

#[test]
fn a_tight_cap_on_address_space_gives_a_result_or_a_clear_error() {
    for (kibibytes, engine, status, message) in [
        (100_000, "auto", 0, "returned 42"),
        (400_000, "unicorn", 0, "returned 42"),
        (70_000, "unicorn", 125, "ulimit -v"),
    ] {
        let call = format!("trapbox call --engine {engine} --arch x86_64 --hex 'b8 2a 00 00 00 c3'");
        let script = format!("ulimit -v {kibibytes}; {call} 2>&1");
        let finished = finish(with_trapbox_on_path(std::process::Command::new("sh").args(["-c", &script])));
        assert!(finished.status == status && finished.stdout.contains(message), "{finished:?}");
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_pipe_of_code() {
    let folder = tempfile::tempdir().unwrap();
    // Opening the fifo's other end waits until trapbox has opened its own.
    let script = "mkfifo code; trapbox call --arch arm --raw code & exec 3>code; kill $!; wait $!";
    let mut shell = std::process::Command::new("timeout");
    shell.args(["20", "sh", "-c", script]).current_dir(folder.path());
    assert_eq!(finish(with_trapbox_on_path(&mut shell)).status, 128 + 15);
}

#[test]
fn qemus_options_are_understood() {
    let Finished { status, stderr, .. } =
        run_plainly(&["-cpu", "cortex-a53", "-strace", "-0", "other", "-U", "HOME"], &portable(Arch::Aarch64));
    assert!(status == 139 && stderr.contains("mmap("), "{stderr}");
}

#[test]
fn a_symbols_name_cant_steer_the_terminal() {
    let (folder, program) = (tempfile::tempdir().unwrap(), portable(Arch::X86_64));
    let (mut bytes, path) = (fs::read(program).unwrap(), folder.path().join("prog\x1b[2J"));
    while let Some(start) = bytes.windows(8).position(|name| name == b"dispatch") {
        bytes[start..start + 8].copy_from_slice(b"\x1b[2J\n\"\xff\\");
    }
    fs::write(&path, bytes).unwrap();
    for format in ["text", "json", "snapshot"] {
        let Finished { status, stderr, .. } = run_plainly(&["--format", format], &path);
        assert!(status == 139 && stderr.contains("[2J") && !stderr.contains('\x1b'), "{stderr}");
    }
}

#[test]
fn time_randomness_and_addresses_come_from_the_seed() {
    for arch in Arch::ALL {
        let program = build(arch, "suite/entropy.c", &[]);
        let first = run(&[], &program, &[]).assert_success();
        assert_eq!(run(&[], &program, &[]), first);
        assert_ne!(run(&["--seed", "1"], &program, &[]).stdout, first.stdout);
    }
}
