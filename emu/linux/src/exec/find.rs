//! From a path to an ELF program, through any `#!` lines; and what to say where there is none.

use std::path::Path;

use trapbox_loader::{Executable, LoadError};
use trapbox_machine::Arch;

use super::Invocation;
use crate::{
    Errno, Error, Kernel, ThreadId,
    fs::{AT_FDCWD, Program, open_executable},
};

/// As on Linux.
const MAX_SCRIPT_DEPTH: usize = 5;
const MAX_SCRIPT_LINE: usize = 256;

pub(super) struct Found {
    pub program: Program,
    pub headers: Executable,
}

/// Why a program can't be started: an error for a guest, and words for the user.
pub(super) struct Failure {
    pub errno: Errno,
    reason: String,
    help: Option<String>,
    /// Whether guests meet this in their ordinary work, as a shell does when it searches its path.
    is_routine: bool,
}

impl Failure {
    pub fn new(errno: Errno, reason: impl Into<String>) -> Self {
        Self { errno, reason: reason.into(), help: None, is_routine: false }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn routine(self) -> Self {
        Self { is_routine: true, ..self }
    }

    pub fn into_error(self, program: &Path) -> Error {
        let (message, help) = (format!("can't run {}: {}", program.display(), self.reason), self.help);
        if self.errno == Errno::ENOENT {
            Error::NotFound { message, help }
        } else {
            Error::CannotLoad { message, help }
        }
    }

    pub fn as_note(&self, path: &[u8]) -> Option<String> {
        (!self.is_routine)
            .then(|| format!("executing {} failed with {}: {}", path.escape_ascii(), self.errno, self.reason))
    }

    /// The same failure, of a program's interpreter.
    fn of_interpreter(self, path: &[u8]) -> Self {
        let path = path.escape_ascii();
        let reason = match self.errno {
            Errno::ENOENT => format!("its interpreter {path} is not in the guest's file system"),
            _ => format!("its interpreter {path} can't be used: {}", self.reason),
        };
        Self { reason, is_routine: false, ..self }
    }
}

impl Kernel {
    /// Puts the interpreters of scripts before the invocation's arguments.
    pub(super) fn find_executable(
        &mut self,
        thread: ThreadId,
        directory: i32,
        flags: u32,
        invocation: &mut Invocation,
    ) -> Result<Found, Failure> {
        let mut program = self.open(thread, directory, &invocation.path, flags)?;
        if directory != AT_FDCWD && !invocation.path.starts_with(b"/") {
            let separator = if invocation.path.is_empty() { "" } else { "/" };
            invocation.path.splice(..0, format!("/dev/fd/{directory}{separator}").into_bytes());
        }
        let mut path = invocation.path.clone();
        for _ in 0..=MAX_SCRIPT_DEPTH {
            let mut start = [0; MAX_SCRIPT_LINE];
            let read = self.memory.read_object(program.object, 0, &mut start);
            read.map_err(|error| Failure::new(Errno::EIO, error.to_string()))?;
            let Some(line) = start.strip_prefix(b"#!") else { return self.read_headers(program) };
            let no_interpreter = || Failure::new(Errno::ENOEXEC, "its `#!` line names no interpreter").routine();
            let (interpreter, option) = parse_script_line(line).ok_or_else(no_interpreter)?;
            program = self.open(thread, AT_FDCWD, interpreter, 0).map_err(|failure| {
                failure.of_interpreter(interpreter).with_help("give --sysroot a root file system that has it")
            })?;
            let script = std::mem::replace(&mut path, interpreter.to_vec());
            invocation.arguments.splice(..1, [interpreter].into_iter().chain(option).map(Vec::from).chain([script]));
        }
        Err(Failure::new(Errno::ELOOP, "too many scripts name each other as their interpreter"))
    }

    /// The dynamic linker at `path`.
    pub(super) fn find_interpreter(&mut self, thread: ThreadId, path: &[u8]) -> Result<Found, Failure> {
        let found = self.open(thread, AT_FDCWD, path, 0).and_then(|program| {
            let found = self.read_headers(program).and_then(|found| self.require_own_arch(&found).map(|()| found));
            found.map_err(|failure| Failure { errno: Errno::ELIBBAD, ..failure })
        });
        found.map_err(|failure| failure.of_interpreter(path).with_help(interpreter_help(self.arch, path)))
    }

    pub(super) fn read_headers(&self, program: Program) -> Result<Found, Failure> {
        let read_at = |offset, buffer: &mut [u8]| self.memory.read_object(program.object, offset, buffer).map(drop);
        match Executable::read(self.memory.object_length(program.object), &read_at) {
            Ok(headers) => Ok(Found { program, headers }),
            Err(error) => {
                // Shells take such a file for a script.
                let is_routine = matches!(error, LoadError::NotElf { .. } | LoadError::Empty);
                Err(Failure { is_routine, ..Failure::new(Errno::ENOEXEC, error.to_string()) })
            }
        }
    }

    pub(super) fn require_own_arch(&self, found: &Found) -> Result<(), Failure> {
        match (found.headers.arch, self.arch) {
            (theirs, ours) if theirs == ours => Ok(()),
            (theirs, ours) => {
                Err(Failure::new(Errno::ENOEXEC, format!("it is for {theirs}, and this sandbox is for {ours}")))
            }
        }
    }

    fn open(&mut self, thread: ThreadId, directory: i32, path: &[u8], flags: u32) -> Result<Program, Failure> {
        let explain = |errno| match errno {
            Errno::EACCES => Failure::new(errno, "it is not an executable file"),
            Errno::ENOENT => Failure::new(errno, "there is no such file"),
            _ => Failure::new(errno, format!("opening it failed with {errno}")),
        };
        open_executable(self, thread, directory, path, flags).map_err(|errno| explain(errno).routine())
    }
}

fn interpreter_help(arch: Arch, interpreter: &[u8]) -> String {
    let name = String::from_utf8_lossy(interpreter);
    let otherwise =
        format!("give --sysroot a root file system for {arch} that has it, or link the program with -static");
    let is_glibc = name.contains("/ld-linux") && (arch != Arch::Arm || name.contains("armhf"));
    if is_glibc {
        format!("install Debian's or Ubuntu's libc6-{}-cross, {otherwise}", arch.debian_name())
    } else {
        otherwise
    }
}

/// The interpreter, and all that follows it as one argument. `start` is what follows `#!`, padded with zeros.
fn parse_script_line(start: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim =
        |text: &[u8]| text.iter().position(|byte| !is_blank(byte)).zip(text.iter().rposition(|byte| !is_blank(byte)));
    let end = start.iter().position(|byte| matches!(byte, b'\n' | 0));
    let line = &start[..end.unwrap_or(start.len() - 1)];
    let (first, last) = trim(line)?;
    // A name that runs to the end of what was read may have been cut off.
    let name_end = line[first..].iter().position(is_blank).map(|length| first + length).or(end)?;
    let option = trim(&line[name_end..]).map(|(start, _)| &line[name_end + start..=last]);
    Some((&line[first..name_end], option))
}

#[cfg(test)]
mod tests {
    use super::parse_script_line;

    #[test]
    fn a_script_line_has_at_most_one_argument() {
        assert_eq!(parse_script_line(b"/bin/sh\nrest"), Some((&b"/bin/sh"[..], None)));
        assert_eq!(parse_script_line(b" /bin/sh \t\0\0"), Some((&b"/bin/sh"[..], None)));
        assert_eq!(parse_script_line(b"/bin/env  a b \n"), Some((&b"/bin/env"[..], Some(&b"a b"[..]))));
        assert_eq!(parse_script_line(b"  \n/bin/sh"), None);
        assert_eq!(parse_script_line(b"/a/name/without/end"), None);
    }
}
