//! Writable mounts that other processes use at the same time. The other process is the tool, built for the host.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Lines, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, SystemTime},
};

use super::{answers, folder_with, tool_command};
use crate::support::{Arch, build, finish};

const WRITABLE: &str = "--mount .:rw";
const LOCKS: [&str; 3] = ["flock", "posix", "ofd"];

fn native(folder: &Path, commands: &str) -> Command {
    let mut command = Command::new(build(Arch::host().unwrap(), "files/tool.c", &["-w"]));
    command.args(commands.split_whitespace()).current_dir(folder);
    command
}

fn native_answers(folder: &Path, commands: &str) -> String {
    finish(&mut native(folder, commands)).assert_success().stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A tool that waits at each `byte` among its commands.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn guest(folder: &Path, commands: &str) -> Self {
        Self::start(tool_command(folder, WRITABLE, commands))
    }

    #[track_caller]
    fn expect(&mut self, words: &str) {
        for word in words.split(' ') {
            assert_eq!(self.lines.next().unwrap().unwrap().trim_end(), word);
        }
    }

    #[track_caller]
    fn go_on(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b".").unwrap();
        self.expect(".");
    }

    /// Returns its standard error.
    fn end(self) -> String {
        String::from_utf8(self.child.wait_with_output().unwrap().stderr).unwrap()
    }
}

#[test]
fn times_are_the_hosts() {
    let folder = folder_with(&[("sub/old", "")]);
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    for name in ["sub/old", "sub"] {
        File::open(folder.path().join(name)).unwrap().set_modified(time).unwrap();
    }
    let seen = answers(folder.path(), WRITABLE, "stat sub/old stat sub write new x stat new");
    let written = folder.path().join("new").metadata().unwrap().mtime().to_string();
    let words: Vec<_> = seen.split(' ').collect();
    assert_eq!([words[2], words[5], words[9]], ["1700000000", "1700000000", &written]);
}

#[test]
fn syncing_waits_for_the_hosts_disk() {
    let folder = folder_with(&[("file", "old")]);
    let commands = "fsync file fsync . fdatasync file syncfs file write-through file new map file msync";
    assert_eq!(answers(folder.path(), WRITABLE, commands), "ok ok ok ok ok ok ok");
    let failing_disk = build(Arch::host().unwrap(), "files/failing_disk.c", &[]);
    for (options, expected) in [(WRITABLE, "EIO EIO EIO EIO EIO ok EIO"), ("--discard-writes", "ok ok ok ok ok ok ok")]
    {
        let inner = tool_command(folder.path(), options, commands);
        let mut command = Command::new(&failing_disk);
        command.arg(inner.get_program()).args(inner.get_args()).env_remove("QEMU_LD_PREFIX").current_dir(&folder);
        assert_eq!(finish(&mut command).stdout.trim().replace('\n', " "), expected);
    }
}

#[test]
fn locks_hold_against_the_host_both_ways() {
    for kind in LOCKS {
        let folder = folder_with(&[("file", "")]);
        let attempt = format!("try {kind} file 0 0");
        let holding = format!("lock {kind} file 0 0 byte");
        let mut guest = Running::guest(folder.path(), &holding);
        guest.expect("ok");
        assert_eq!(native_answers(folder.path(), &attempt), "EAGAIN", "{kind}");
        guest.end();

        let mut host = Running::start(native(folder.path(), &holding));
        host.expect("ok");
        let commands = format!("{attempt} alarm lock {kind} file 0 0 tick lock {kind} file 0 0");
        let mut guest = Running::guest(folder.path(), &commands);
        // Timers and other threads go on while it waits.
        guest.expect("EAGAIN ok EINTR ok tick");
        host.end();
        guest.expect("ok");
        guest.end();
    }
}

#[test]
fn the_host_sees_just_the_ranges_that_the_guest_holds() {
    let folder = folder_with(&[("file", "")]);
    let mut guest =
        Running::guest(folder.path(), "share posix file 0 30 share ofd file 10 10 unlock posix file 5 0 byte");
    guest.expect("ok ok ok");
    let attempts = "try ofd file 4 1 try ofd file 5 5 try ofd file 19 1 try ofd file 20 0 share ofd file 10 10";
    assert_eq!(native_answers(folder.path(), attempts), "EAGAIN ok EAGAIN ok ok");
    guest.end();

    let mut host = Running::start(native(folder.path(), "lock posix file 7 3 byte"));
    host.expect("ok");
    assert_eq!(answers(folder.path(), WRITABLE, "holder file"), native_answers(folder.path(), "holder file"));
    host.end();
}

#[test]
fn no_update_under_a_lock_is_lost() {
    for (kind, how) in [("flock", "written"), ("posix", "replaced"), ("ofd", "mapped")] {
        let folder = folder_with(&[]);
        let commands = format!("byte count {kind} {how} 300");
        let mut all: Vec<_> = (0..3).map(|_| Running::guest(folder.path(), &commands)).collect();
        all.push(Running::start(native(folder.path(), &commands)));
        all.iter_mut().for_each(Running::go_on);
        for mut each in all {
            each.expect("ok");
            each.end();
        }
        assert_eq!(fs::read(folder.path().join("count")).unwrap(), 1200u32.to_le_bytes(), "{kind} {how}");
    }
}

#[test]
fn others_changes_are_seen_and_a_replay_sees_them_as_they_were() {
    let folder = folder_with(&[("grows", "a"), ("shrinks", "long"), ("same", "old"), ("goes", "x"), ("log", "1")]);
    let look = "read grows read shrinks read same read goes read comes";
    let mut guest =
        Running::guest(folder.path(), &format!("{look} append log 2 byte {look} append log 4 list . byte crash"));
    guest.expect("a long old x ENOENT ok");
    native_answers(
        folder.path(),
        "append grows b write shrinks s overwrite same new write comes c remove goes append log 3",
    );
    guest.go_on();
    guest.expect("ab s new ENOENT c ok");
    assert_eq!(guest.lines.next().unwrap().unwrap(), "comes grows log same shrinks ");
    native_answers(folder.path(), "write grows later write same x remove comes");
    guest.go_on();
    let report = guest.end();
    assert!(report.contains("SIGSEGV") && !report.contains("replay"), "{report}");
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), "1234");
}

#[test]
fn a_mapping_is_written_back_around_what_others_wrote() {
    let folder = folder_with(&[("file", "abcde")]);
    let on_host = || fs::read_to_string(folder.path().join("file")).unwrap();
    let mut guest = Running::guest(folder.path(), "map file byte poke 2 msync byte poke 4 unmap byte");
    guest.expect("ok");
    native_answers(folder.path(), "overwrite file aB");
    guest.go_on();
    guest.expect("ok ok");
    assert_eq!(on_host(), "#B#de");
    native_answers(folder.path(), "overwrite file A");
    guest.go_on();
    guest.expect("ok ok");
    assert_eq!(on_host(), "AB#d#");
    guest.end();
}

#[test]
fn a_mapping_is_written_back_when_trapbox_is_told_to_end() {
    for signal in ["-HUP", "-TERM"] {
        let folder = folder_with(&[("file", "abc")]);
        let mut guest = Running::guest(folder.path(), "map file byte");
        guest.expect("ok");
        let _input = guest.child.stdin.take();
        finish(Command::new("kill").args([signal, &guest.child.id().to_string()])).assert_success();
        guest.end();
        assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), "#bc", "{signal}");
    }
}

#[test]
fn a_sandbox_that_has_ended_holds_no_lock() {
    let folder = folder_with(&[("file", "")]);
    let builder = trapbox::Sandbox::builder().current_dir(folder.path()).mount_writable(".", "");
    let mut sandbox = builder.args("lock flock file 0 0 crash".split(' ')).program(super::tool()).unwrap();
    assert_eq!(sandbox.run().unwrap().stdout, "ok\n");
    // A process that another test has just forked may have trapbox's descriptor for a moment.
    assert_eq!(native_answers(folder.path(), "lock flock file 0 0"), "ok");
}
