//! Keeps a command's output files off its inputs, and off each other.
//!
//! What the command line names is checked before anything runs. Libraries and debug files are found later, but are
//! known by their first bytes. Whatever else a guest reads is known only after its run, when no old file has changed yet.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use super::output_file::{duplicate_if_same, is_same_file, standard_output_to};
use crate::{Error, Sandbox, ground::anchor::Anchor};

pub(super) const CORE_OPTION: &str = "--core";

/// An option, and the file that it names if it is given.
pub(super) type Named<'a> = (&'static str, Option<&'a Anchor>);

/// The regular files that a command is going to write.
pub(super) struct Targets(Vec<Target>);

struct Target {
    option: &'static str,
    path: PathBuf,
    destination: PathBuf,
    /// What is there now.
    old: Option<Metadata>,
    /// Whether it is reached through one of our descriptors, and so is added to.
    is_stream: bool,
}

impl Targets {
    /// Refuses all that can be told without knowing the inputs.
    pub fn check<'a>(named: impl IntoIterator<Item = Named<'a>>) -> Result<Self, Error> {
        let mut targets: Vec<Target> = Vec::new();
        for (option, anchor) in named {
            let Some(anchor) = anchor else { continue };
            anchor.check_folder()?;
            let path = anchor.path()?.to_owned();
            let old = path.metadata().ok();
            if old.as_ref().is_some_and(|old| !old.is_file()) {
                continue;
            }
            let is_ours = anchor.is_descriptor() || old.as_ref().and_then(standard_output_to).is_some();
            let is_stream = is_ours && option != CORE_OPTION;
            let target = Target { option, path, destination: anchor.destination().to_owned(), old, is_stream };
            if let Some(other) = targets.iter().find(|other| target.collides_with(other)) {
                return Err(target.refuse(&format!("the file of {}", other.option)));
            }
            target.check_old_file()?;
            targets.push(target);
        }
        Ok(Self(targets))
    }

    pub fn spare(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Error> {
        // A large suite's inputs take time to list.
        if self.0.iter().all(|target| target.old.is_none()) {
            return Ok(());
        }
        for input in inputs {
            let input = input.as_ref();
            let Ok(found) = input.metadata() else { continue };
            if let Some(target) = self.0.iter().find(|target| target.is(&found)) {
                return Err(target.refuse(&format!("the input {}", input.display())));
            }
        }
        Ok(())
    }

    pub fn spare_what_was_read(&self, sandbox: &Sandbox) -> Result<(), Error> {
        let kernel = &sandbox.guest().kernel;
        let was_read = |old: &Metadata| old.len() > 0 && kernel.has_read_host_file(old);
        match self.0.iter().find(|target| !target.is_stream && target.old.as_ref().is_some_and(was_read)) {
            Some(target) => Err(target.refuse("a file that the guest has read")),
            None => Ok(()),
        }
    }
}

impl Target {
    fn is(&self, file: &Metadata) -> bool {
        self.old.as_ref().is_some_and(|old| is_same_file(old, file))
    }

    fn collides_with(&self, other: &Self) -> bool {
        let is_same = self.destination == other.destination || other.old.as_ref().is_some_and(|old| self.is(old));
        is_same && !(self.is_stream && other.is_stream)
    }

    fn check_old_file(&self) -> Result<(), Error> {
        /// `e_type` is `ET_CORE`.
        const CORE: [u8; 2] = [4, 0];
        let Some(old) = self.old.as_ref().filter(|_| !self.is_stream) else { return Ok(()) };
        if duplicate_if_same(io::stdin().as_fd(), old).is_some() {
            return Err(self.refuse("standard input"));
        }
        // A file that we can't read is no input.
        let mut start = Vec::new();
        let _ = File::open(&self.path).and_then(|file| file.take(18).read_to_end(&mut start));
        let is_elf = start.starts_with(b"\x7fELF");
        if is_elf && start.ends_with(&CORE) {
            if self.option == CORE_OPTION { Ok(()) } else { Err(self.refuse("a core file")) }
        } else if is_elf || start.starts_with(b"!<arch>\n") || start.starts_with(b"!<thin>\n") {
            Err(self.refuse("a program, a library or an object"))
        } else {
            Ok(())
        }
    }

    fn refuse(&self, what: &str) -> Error {
        Error::invalid(format!("{} {} would overwrite {what}; name another file", self.option, self.path.display()))
    }
}
