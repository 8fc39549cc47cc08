//! The options of every command that runs a guest.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use clap::Args;

use crate::{Builder, Check, Engine, Error, Sandbox, ground::names, report::Method};

#[derive(Args)]
pub(crate) struct SandboxOptions {
    /// CPU profile, or a RISC-V ISA string; `trapbox cpus` lists them
    #[arg(long, value_name = "NAME[,+EXT,-EXT]", help_heading = "Machine")]
    cpu: Option<String>,
    /// Seed of randomness and of the thread schedule
    #[arg(long, value_name = "N", default_value = "0", value_parser = names::count, help_heading = "Machine")]
    seed: u64,
    /// Page size of the kernel to imitate: 4K, 16K or 64K
    #[arg(long, value_name = "SIZE", value_parser = names::size, help_heading = "Machine")]
    page_size: Option<u64>,
    /// Width of virtual addresses in the kernel to imitate
    #[arg(long, value_name = "N", help_heading = "Machine")]
    va_bits: Option<u32>,
    /// auto, interpreter, unicorn, or lockstep to check auto against unicorn; results are the same on all
    #[arg(long, default_value = "auto", help_heading = "Machine")]
    engine: Engine,

    /// The guest's `/` [default: QEMU_LD_PREFIX, else the installed cross libc]
    #[arg(short = 'L', long, value_name = "DIR", help_heading = "Files and environment")]
    sysroot: Option<PathBuf>,
    /// Show a host folder; only with `:rw` do writes reach the host
    #[arg(long, value_name = "HOST[:GUEST][:rw]", help_heading = "Files and environment")]
    mount: Vec<OsString>,
    /// Drop writes to other host folders in silence; `run` otherwise turns status 0 into 125
    #[arg(long, help_heading = "Files and environment")]
    discard_writes: bool,
    /// Set a variable in the guest's environment
    #[arg(short = 'E', long, value_name = "KEY=VALUE", help_heading = "Files and environment")]
    env: Vec<OsString>,
    /// Remove a variable from the guest's environment
    #[arg(short = 'U', long, value_name = "KEY", value_delimiter = ',', help_heading = "Files and environment")]
    unset_env: Vec<OsString>,
    /// Start from trapbox's own environment, not from the small fixed one
    #[arg(long, help_heading = "Files and environment")]
    inherit_env: bool,

    /// End the guest after this many instructions
    #[arg(long, value_name = "N", value_parser = names::count, help_heading = "Limits")]
    max_instructions: Option<u64>,
    /// The most written pages and in-memory files [default: 8G]
    #[arg(long, value_name = "SIZE", value_parser = names::size, help_heading = "Limits")]
    max_memory: Option<u64>,
    /// The most processes and threads at one time [default: 16384]
    #[arg(long, value_name = "N", value_parser = names::count, help_heading = "Limits")]
    max_processes: Option<u64>,
    /// The most open files at one time, and a process's RLIMIT_NOFILE [default: 524288, and 65536]
    #[arg(long, value_name = "N", value_parser = names::count, help_heading = "Limits")]
    max_descriptors: Option<u64>,

    /// Turn checks on: stale-code, align, abi, wx, cfi
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Checks and stacks")]
    check: Vec<Check>,
    /// Turn checks off
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Checks and stacks")]
    no_check: Vec<Check>,
    /// Run the cfi check on these modules only: base names, `[jit]` or `all` [default: all but the system's]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Checks and stacks")]
    cfi_module: Vec<String>,
    #[command(flatten)]
    stacks: StackOptions,
}

#[derive(Args)]
pub(crate) struct StackOptions {
    /// Find callers by these methods only: eh-frame, debug-frame, exidx, frame-pointer, code, signal, recorded
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Checks and stacks")]
    pub unwind: Option<Vec<Method>>,
    /// Also look for separate debug files in this folder
    #[arg(long, value_name = "DIR", help_heading = "Checks and stacks")]
    pub debug_dir: Vec<PathBuf>,
}

impl SandboxOptions {
    fn mounts(&self) -> impl Iterator<Item = TypedMount<'_>> {
        self.mount.iter().filter_map(|text| TypedMount::of(text).ok())
    }

    pub fn writes_to_host(&self) -> bool {
        self.mounts().any(|mount| mount.is_writable)
    }

    pub fn host_paths(&self) -> impl Iterator<Item = &Path> {
        let folders = self.sysroot.iter().chain(&self.stacks.debug_dir).map(PathBuf::as_path);
        folders.chain(self.mounts().map(|mount| mount.host))
    }

    pub fn builder(self) -> Result<Builder, Error> {
        let mut builder = Builder {
            cpu: self.cpu,
            seed: self.seed,
            engine: self.engine,
            sysroot: self.sysroot,
            discards_writes: self.discard_writes,
            inherits_env: self.inherit_env,
            max_instructions: self.max_instructions,
            max_memory: self.max_memory,
            max_processes: self.max_processes,
            max_descriptors: self.max_descriptors,
            page_size: self.page_size,
            va_bits: self.va_bits,
            unwind: self.stacks.unwind,
            debug_dirs: self.stacks.debug_dir,
            ..Sandbox::builder()
        };
        builder = self.check.into_iter().fold(builder, Builder::check);
        builder = self.cfi_module.into_iter().fold(builder, Builder::cfi_module);
        builder = self.no_check.into_iter().fold(builder, Builder::no_check);
        for text in &self.mount {
            let TypedMount { host, guest, is_writable } = TypedMount::of(text)?;
            builder = if is_writable { builder.mount_writable(host, guest) } else { builder.mount(host, guest) };
        }
        for text in &self.env {
            let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=').map(std::ffi::OsStr::from_bytes);
            let (Some(key), Some(value)) = (parts.next().filter(|key| !key.is_empty()), parts.next()) else {
                return Err(Error::invalid(format!("-E takes KEY=VALUE, not {text:?}")));
            };
            builder = builder.env(key, value);
        }
        Ok(self.unset_env.into_iter().fold(builder, Builder::env_remove))
    }
}

/// `HOST[:GUEST][:rw]`, where `:ro` may say what is the default.
struct TypedMount<'a> {
    host: &'a Path,
    /// Empty for the host's own path.
    guest: &'a Path,
    is_writable: bool,
}

impl<'a> TypedMount<'a> {
    fn of(text: &'a OsStr) -> Result<Self, Error> {
        let mut parts: Vec<_> = text.as_bytes().split(|byte| *byte == b':').map(OsStr::from_bytes).collect();
        let mode = if parts.len() > 1 { parts.pop_if(|last| *last == "rw" || *last == "ro") } else { None };
        let is_writable = mode.is_some_and(|mode| mode == "rw");
        let is_misspelt_mode = |part: &OsStr| ["rw", "ro", "rx", "rwx"].iter().any(|it| part.eq_ignore_ascii_case(it));
        let (host, guest) = match parts[..] {
            [host] if !host.is_empty() => (host, OsStr::new("")),
            [host, guest] if !host.is_empty() && !guest.is_empty() && !is_misspelt_mode(guest) => (host, guest),
            _ => return Err(Error::invalid(format!("a mount is HOST[:GUEST][:rw], not {text:?}"))),
        };
        Ok(Self { host: host.as_ref(), guest: guest.as_ref(), is_writable })
    }
}
