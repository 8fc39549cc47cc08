//! The settings of a sandbox.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use super::{Engine, Sandbox, start};
use crate::{Arg, Check, Error, report::Method};

/// Sets up a [`Sandbox`]. Each setting has the meaning of the command-line option of the same name.
///
/// Unlike on the command line, the guest's input is empty and its output is captured into the report.
///
/// ```no_run
/// let mut sandbox = trapbox::Sandbox::builder().cpu("cortex-a53").seed(7).arg("--verbose").program("./prog")?;
/// assert_eq!(sandbox.run()?.stdout, "ok\n");
/// # Ok::<(), trapbox::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) cpu: Option<String>,
    /// The environment variable that `cpu` came from, for errors to name.
    pub(crate) cpu_variable: Option<&'static str>,
    pub(crate) seed: u64,
    pub(crate) engine: Engine,
    /// Counts what the fast engine leaves to the interpreter.
    pub(crate) census: Option<trapbox_fast::Census>,
    pub(crate) sysroot: Option<PathBuf>,
    pub(crate) current_dir: Option<PathBuf>,
    pub(crate) mounts: Vec<trapbox_linux::Mount>,
    pub(crate) discards_writes: bool,
    pub(crate) argv0: Option<OsString>,
    pub(crate) args: Vec<OsString>,
    pub(crate) inherits_env: bool,
    /// `None` removes a variable.
    pub(crate) env: BTreeMap<OsString, Option<OsString>>,
    pub(crate) stdin: Vec<u8>,
    pub(crate) inherits_stdio: bool,
    pub(crate) max_instructions: Option<u64>,
    pub(crate) max_memory: Option<u64>,
    pub(crate) max_processes: Option<u64>,
    pub(crate) max_descriptors: Option<u64>,
    pub(crate) page_size: Option<u64>,
    pub(crate) va_bits: Option<u32>,
    pub(crate) checks: BTreeMap<Check, bool>,
    pub(crate) unwind: Option<Vec<Method>>,
    pub(crate) debug_dirs: Vec<PathBuf>,
    pub(crate) cfi_modules: Vec<String>,
    /// Whether the sandbox is for calls, which have more checks on by default.
    pub(crate) is_for_calls: bool,
    pub(crate) link: LinkSettings,
    /// Once set, the run ends as interrupted.
    pub(crate) interrupt: Arc<AtomicBool>,
    /// Cleared once there is a guest to interrupt.
    pub(crate) is_reading_input: Arc<AtomicBool>,
    /// Is told how many of how many instructions have been replayed.
    pub(crate) progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

/// For [`Builder::files`].
#[derive(Clone, Default)]
pub(crate) struct LinkSettings {
    pub stubs: Vec<(String, Arg)>,
    pub roots: Vec<String>,
    pub placements: Vec<(String, u64)>,
    pub base: Option<u64>,
    /// What the files must be for. Also settles it where there are none.
    pub arch: Option<trapbox_machine::Arch>,
}

impl fmt::Debug for Builder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Builder")
            .field("cpu", &self.cpu)
            .field("seed", &self.seed)
            .field("sysroot", &self.sysroot)
            .field("args", &self.args)
            .finish_non_exhaustive()
    }
}

impl Builder {
    /// Loads a Linux program, and stops before its first instruction. The file says which architecture it is for.
    pub fn program(self, path: impl AsRef<Path>) -> Result<Sandbox, Error> {
        start::program(self, path.as_ref())
    }

    /// A CPU profile, with `,+ext` and `,-ext`, or a RISC-V ISA string. A program doesn't start if an extension is named
    /// that trapbox can't run.
    pub fn cpu(self, profile: impl Into<String>) -> Self {
        Self { cpu: Some(profile.into()), ..self }
    }

    /// The seed of randomness and of the thread schedule. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The engine.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// The guest's `/`.
    pub fn sysroot(self, folder: impl Into<PathBuf>) -> Self {
        Self { sysroot: Some(folder.into()), ..self }
    }

    /// The guest's current folder, from which relative paths start. The default is the host's.
    pub fn current_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { current_dir: Some(folder.into()), ..self }
    }

    /// Shows a host folder at a guest path. The guest's writes stay in memory.
    pub fn mount(mut self, host: impl Into<PathBuf>, guest: impl Into<PathBuf>) -> Self {
        self.mounts.push(trapbox_linux::Mount { host: host.into(), guest: guest.into(), writable: false });
        self
    }

    /// Shows a host folder at a guest path. The guest's writes reach the host, and [`Sandbox::restore`] doesn't
    /// undo them.
    pub fn mount_writable(mut self, host: impl Into<PathBuf>, guest: impl Into<PathBuf>) -> Self {
        self.mounts.push(trapbox_linux::Mount { host: host.into(), guest: guest.into(), writable: true });
        self
    }

    /// Leaves out the report's note on writes that stayed in memory.
    pub fn discard_writes(self) -> Self {
        Self { discards_writes: true, ..self }
    }

    /// Adds an argument for the program.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The name that the program is told it has.
    pub fn argv0(self, name: impl Into<OsString>) -> Self {
        Self { argv0: Some(name.into()), ..self }
    }

    /// Sets a variable in the guest's environment.
    pub fn env(mut self, key: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(key.into(), Some(value.into()));
        self
    }

    /// Removes a variable from the guest's environment.
    pub fn env_remove(mut self, key: impl Into<OsString>) -> Self {
        self.env.insert(key.into(), None);
        self
    }

    /// Starts from the host's environment, not from the small fixed one.
    pub fn inherit_env(self) -> Self {
        Self { inherits_env: true, ..self }
    }

    /// What the guest reads from standard input.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// Gives the guest this process's own standard input, output and error.
    pub fn inherit_stdio(self) -> Self {
        Self { inherits_stdio: true, ..self }
    }

    /// The most instructions that the program, or each call, may retire. By default there is no limit.
    pub fn max_instructions(self, count: u64) -> Self {
        Self { max_instructions: Some(count), ..self }
    }

    /// The most bytes of written pages and in-memory files.
    pub fn max_memory(self, bytes: u64) -> Self {
        Self { max_memory: Some(bytes), ..self }
    }

    /// The most processes and threads at one time.
    pub fn max_processes(self, count: u64) -> Self {
        Self { max_processes: Some(count), ..self }
    }

    /// The most open files at one time, and a process's `RLIMIT_NOFILE`.
    pub fn max_descriptors(self, count: u64) -> Self {
        Self { max_descriptors: Some(count), ..self }
    }

    /// The page size of the kernel to imitate: 4, 16 or 64 KiB, in bytes.
    pub fn page_size(self, bytes: u64) -> Self {
        Self { page_size: Some(bytes), ..self }
    }

    /// The width of virtual addresses in the kernel to imitate.
    pub fn va_bits(self, bits: u32) -> Self {
        Self { va_bits: Some(bits), ..self }
    }

    /// Turns a check on.
    pub fn check(mut self, check: Check) -> Self {
        self.checks.insert(check, true);
        self
    }

    /// Turns a check off.
    pub fn no_check(mut self, check: Check) -> Self {
        self.checks.insert(check, false);
        self
    }

    /// Finds callers by these methods only.
    pub fn unwind(self, methods: impl IntoIterator<Item = Method>) -> Self {
        Self { unwind: Some(methods.into_iter().collect()), ..self }
    }

    /// Turns the `cfi` check on, and adds a module to those that it checks: a file's base name, `[jit]` or `all`.
    /// With none named, it checks all code but the system's.
    pub fn cfi_module(mut self, name: impl Into<String>) -> Self {
        self.cfi_modules.push(name.into());
        self.check(Check::Cfi)
    }

    /// Adds a host folder in which to look for separate debug files.
    pub fn debug_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.debug_dirs.push(folder.into());
        self
    }

    /// Defines a function that records its arguments and returns `value`, for [`Self::files`] to link against.
    /// It also replaces a function of that name in those files. See [`Sandbox::stub`].
    pub fn stub(mut self, name: impl Into<String>, value: impl Into<Arg>) -> Self {
        self.link.stubs.push((name.into(), value.into()));
        self
    }

    /// Links this symbol from an archive or a system library, though no object refers to it. Without any, a set of
    /// nothing but archives is linked whole.
    pub fn require(mut self, symbol: impl Into<String>) -> Self {
        self.link.roots.push(symbol.into());
        self
    }

    /// Where the linked image starts: a multiple of the page size. The default is 0x400000.
    pub fn base(mut self, address: u64) -> Self {
        self.link.base = Some(address);
        self
    }

    /// Puts the objects' sections of this name at `address`, away from the rest. `.text` also stands for `.text.*`.
    pub fn section(mut self, name: impl Into<String>, address: u64) -> Self {
        self.link.placements.push((name.into(), address));
        self
    }

    pub(crate) fn is_checked(&self, check: Check) -> bool {
        self.checks.get(&check).copied().unwrap_or(match check {
            Check::StaleCode | Check::Align => true,
            Check::Abi => self.is_for_calls,
            Check::Wx | Check::Cfi => false,
        })
    }
}
