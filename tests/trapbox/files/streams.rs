//! Standard input and output.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use trapbox::{Outcome, Report, Sandbox};

use super::{folder_with, tool, tool_command};
use crate::support::finish;

fn start(options: &str, commands: &str) -> (Child, BufReader<ChildStdout>) {
    let mut command = tool_command(tool().parent().unwrap(), options, commands);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    (child, output)
}

fn line(output: &mut impl BufRead) -> String {
    output.lines().next().unwrap().unwrap()
}

#[test]
fn the_guest_cannot_tell_how_input_was_cut_up() {
    let reports = [1, 100].map(|size| {
        let (mut child, mut output) = start("--format json", "pwd pending input input crash");
        line(&mut output);
        let mut input = child.stdin.take().unwrap();
        b"one two three".chunks(size).for_each(|chunk| input.write_all(chunk).unwrap());
        drop(input);
        assert_eq!([(); 3].map(|()| line(&mut output)), ["13", "one two three", ""]);
        child.wait_with_output().unwrap().stderr
    });
    assert_eq!(reports[0], reports[1]);
}

/// The report of a run whose input comes after `delay`.
fn report_with_late_input(commands: &str, delay: Duration) -> Report {
    let (mut child, mut output) = start("--format json", &format!("pwd {commands} crash"));
    line(&mut output);
    std::thread::sleep(delay);
    child.stdin.take().unwrap().write_all(b"text").unwrap();
    Report::from_json(&String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()).unwrap()
}

#[test]
fn a_pause_in_the_input_is_either_not_seen_or_noted() {
    let long = Duration::from_secs(2);
    assert_eq!(report_with_late_input("input", long), report_with_late_input("input", Duration::ZERO));
    let notes = report_with_late_input("poll 0 input", long).notes;
    assert!(notes.iter().any(|note| note.contains("depends on its timing")), "{notes:?}");
}

#[test]
fn a_conversation_over_pipes_goes_on_and_other_threads_run() {
    let (mut child, mut output) = start("", "poll 10 tick input input");
    assert_eq!([(); 3].map(|()| line(&mut output)), ["0", "ok", "tick"]);
    for word in ["first", "second"] {
        child.stdin.as_ref().unwrap().write_all(word.as_bytes()).unwrap();
        assert_eq!(line(&mut output), word);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn input_that_the_guest_does_not_read_is_left() {
    let folder = folder_with(&[("input", "abcdef")]);
    let mut file = File::open(folder.path().join("input")).unwrap();
    file.seek_relative(1).unwrap();
    let output = tool_command(folder.path(), "", "byte byte").stdin(file.try_clone().unwrap()).output().unwrap();
    assert_eq!((&output.stdout[..], file.stream_position().unwrap()), (&b"b\nc\n"[..], 3));

    let (mut reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"abc").unwrap();
    assert_eq!(
        tool_command(folder.path(), "", "byte").stdin(reader.try_clone().unwrap()).output().unwrap().stdout,
        b"a\n"
    );
    let mut rest = [0; 2];
    reader.read_exact(&mut rest).unwrap();
    assert_eq!(&rest, b"bc");
}

#[test]
fn a_closed_output_gives_sigpipe() {
    let (mut child, output) = start("", "flood");
    drop(output);
    assert_eq!(child.wait().unwrap().code(), Some(128 + 13));
}

#[test]
fn an_interrupt_ends_a_wait_for_either_stream() {
    for commands in ["pwd input", "pwd flood"] {
        let (mut child, mut output) = start("", commands);
        let _input = child.stdin.take();
        line(&mut output);
        finish(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())])).assert_success();
        assert_eq!(child.wait().unwrap().code(), Some(128 + 2), "{commands}");
    }
}

#[test]
fn given_input_and_captured_output() {
    let report = Sandbox::builder().stdin("text").args(["byte", "input"]).program(tool()).unwrap().run().unwrap();
    assert_eq!(report.stdout, "t\next\n");
    let report = Sandbox::builder().arg("flood").program(tool()).unwrap().run().unwrap();
    assert!(matches!(&report.outcome, Outcome::Limit { unit, .. } if unit.contains("output")), "{:?}", report.outcome);
}

#[test]
fn a_terminal_takes_the_guests_settings_and_gets_its_own_back() {
    let session = format!(
        "{} run {} raw read /dev/tty crash 2>/dev/null; stty -a",
        env!("CARGO_BIN_EXE_trapbox"),
        tool().display()
    );
    let mut script = Command::new("script");
    script.args(["-qec", &session, "/dev/null"]).env("SHELL", "/bin/sh").current_dir(tool().parent().unwrap());
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_eq!(line(&mut output), "ok");
    // It arrives without a newline, and isn't echoed.
    child.stdin.as_ref().unwrap().write_all(b"k").unwrap();
    assert_eq!(line(&mut output), "k");
    let settings = std::io::read_to_string(output).unwrap();
    assert!(settings.contains(" icanon ") && settings.contains(" echo "), "{settings}");
    child.wait().unwrap();
}
