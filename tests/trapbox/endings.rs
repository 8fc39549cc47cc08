//! What the command says when a run ends: by a signal to trapbox, with a crashed child, or with a failure.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use trapbox::{Outcome, Report};

use crate::{
    faults::portable,
    support::{Arch, Finished, build, finish, trapbox, with_trapbox_on_path},
};

/// Returns once the guest, which echoes its input, is running.
fn start_echo(script: &str) -> Child {
    let mut shell = crate::support::command("sh");
    with_trapbox_on_path(shell.args(["-c", script]).arg(portable(Arch::Aarch64)));
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"ready\n").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn send(child: &Child, signals: &str) {
    let script = format!("for signal in {signals}; do kill -$signal {}; done", child.id());
    finish(Command::new("sh").args(["-c", &script])).assert_success();
}

#[test]
fn one_signal_or_a_burst_of_them_ends_the_run_with_a_report() {
    // Signals of different kinds can't merge into one, as two of a kind may.
    for signals in ["HUP", "TERM", "TERM TERM", "STOP TERM HUP INT CONT"] {
        let mut child = start_echo(r#"exec env --default-signal trapbox run --format json "$0" echo"#);
        let _open_input = child.stdin.take();
        send(&child, signals);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130), "{signals}");
        let report = Report::from_json(&String::from_utf8(output.stderr).unwrap()).unwrap();
        assert_eq!(report.outcome, Outcome::Interrupted);
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let child = start_echo(r#"exec nohup trapbox run "$0" echo"#);
    send(&child, "HUP");
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(0));
}

#[test]
fn a_crashed_child_gets_one_line() {
    for options in [&[][..], &["--report", "/dev/null"]] {
        let run = finish(trapbox().arg("run").args(options).arg(portable(Arch::Riscv64)).arg("child")).assert_success();
        let lines: Vec<_> = run.stderr.lines().collect();
        assert!(matches!(lines[..], [line] if line.contains("child 101") && line.contains("SIGSEGV")), "{lines:?}");
    }
}

#[test]
fn notes_are_shown_once_when_the_guest_fails() {
    let program = build(Arch::Aarch64, "suite/noted.c", &[]);
    for options in [&[][..], &["--report", "/dev/null"], &["--seeds", "0..1"]] {
        for (code, notes) in [(0, 0), (3, 1)] {
            let Finished { status, stderr, .. } =
                finish(trapbox().arg("run").args(options).arg(&program).arg(code.to_string()));
            assert_eq!((status, stderr.matches("ENOSYS").count()), (code, notes), "{options:?}: {stderr}");
        }
    }
}
