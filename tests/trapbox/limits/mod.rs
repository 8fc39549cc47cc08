//! The limits of `docs/limits.md`, on files that stand for far more than they hold. Every command runs under a cap.

mod binaries;
mod cores;
mod elf;
mod escapes;
mod manifests;

use std::{fs, process::Command};

use tempfile::TempDir;
use trapbox::Report;

use crate::support::{Finished, finish, with_trapbox_on_path};

/// Of address space, in KiB, and of processor time, in seconds.
const CAPS: &str = "ulimit -v 1200000 -t 30";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::new().and(name, bytes)
    }

    fn and(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        self
    }

    fn shell(&self, script: &str) -> Finished {
        let mut shell = Command::new("bash");
        finish(with_trapbox_on_path(shell.args(["-c", &format!("{CAPS}; {script}")]).current_dir(&self.0)))
    }

    #[track_caller]
    fn assert_says(&self, arguments: &str, status: i32, message: &str) {
        let Finished { status: found, stdout, stderr } = self.shell(&format!("trapbox {arguments}"));
        let said = stdout + &stderr;
        let start = &said[..said.floor_char_boundary(2000)];
        assert!(
            found == status && said.contains(message),
            "{arguments}: {found}, not {status} and {message:?}: {start}"
        );
    }

    #[track_caller]
    fn report(&self, arguments: &str) -> Report {
        let finished = self.shell(&format!("trapbox {}", arguments.replacen(' ', " --format json --report out ", 1)));
        let json = fs::read_to_string(self.0.path().join("out")).unwrap_or_else(|_| panic!("{finished:?}"));
        Report::from_json(&json).unwrap_or_else(|_| panic!("{finished:?}"))
    }
}
