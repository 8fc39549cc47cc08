//! From settings to a sandbox.

use std::{collections::BTreeMap, ffi::OsString, fmt::Display, os::unix::ffi::OsStringExt, path::Path, sync::Arc};

use trapbox_isa::Cpu;
use trapbox_linux::{Config, Kernel, Output, Stdin, Streams, ThreadId, View};
use trapbox_machine::Arch;

use super::{Builder, Sandbox};
use crate::{
    Check, Error, ErrorKind,
    ground::symbols::Modules,
    runner::{Guest, Runner},
};

const DEFAULT_ENVIRONMENT: [(&str, &str); 2] = [("HOME", "/tmp"), ("PATH", "/usr/bin:/bin")];
/// Of standard output, and of standard error.
const MOST_CAPTURED_BYTES: u64 = 16 << 20;

pub(super) fn program(settings: Builder, path: &Path) -> Result<Sandbox, Error> {
    let arch = trapbox_linux::program_arch(path, &settings.view()?)?;
    let (argv0, args, env) = (settings.argv0.clone(), settings.args.clone(), settings.environment());
    settings.start(arch, |kernel| Ok(kernel.spawn(path, argv0.as_deref(), &args, &env)?))
}

impl Builder {
    /// Makes a kernel, lets `spawn` start its first process, and puts a sandbox around it.
    pub(crate) fn start(
        self,
        arch: Arch,
        spawn: impl FnOnce(&mut Kernel) -> Result<ThreadId, Error>,
    ) -> Result<Sandbox, Error> {
        let cpu = self.runnable_cpu_for(arch)?;
        let mut kernel = Kernel::new(self.kernel_config(cpu.clone())?)?;
        let thread = spawn(&mut kernel)?;
        let modules = Modules::new(self.unwind.clone(), self.debug_dirs.clone());
        let engine = crate::runner::headroom::guard(self.engine.create(&cpu, self.census.as_ref())?);
        let runner = Runner::new(cpu, engine, modules, self.seed, self.is_checked(Check::Align));
        Sandbox::around(self, runner, Guest::new(kernel, thread))
    }

    pub(crate) fn cpu_for(&self, arch: Arch) -> Result<Cpu, Error> {
        let Some(name) = &self.cpu else { return Ok(Cpu::default_for(arch)) };
        Cpu::parse(arch, name).map_err(|error| self.bad_cpu(error))
    }

    /// Hiding an extension that was asked for would test the program's fallback, and pass for a test of the real thing.
    /// Calls only get a note, since their CPU often describes a JIT's target and their code needs little of it.
    fn runnable_cpu_for(&self, arch: Arch) -> Result<Cpu, Error> {
        let cpu = self.cpu_for(arch)?;
        let missing: Vec<_> = cpu.named_and_not_emulated().collect();
        if missing.is_empty() || self.is_for_calls {
            return Ok(cpu);
        }
        Err(self.bad_cpu(format_args!(
            "the CPU {} asks for {}, which trapbox doesn't emulate\nhelp: leave that out; `trapbox scan` takes it, and \
             `trapbox cpus --arch {arch}` lists what runs",
            cpu.name(),
            missing.join(", ")
        )))
    }

    fn bad_cpu(&self, problem: impl Display) -> Error {
        match self.cpu_variable {
            Some(variable) => Error::invalid(format!("{variable}: {problem}")),
            None => Error::invalid(problem),
        }
    }

    pub(crate) fn view(&self) -> Result<View, Error> {
        let current_dir = std::path::absolute(self.current_dir.as_deref().unwrap_or(Path::new(".")));
        let current_dir =
            current_dir.map_err(|error| Error::host(format!("can't find the current folder: {error}")))?;
        Ok(View { sysroot: self.sysroot.clone(), mounts: self.mounts.clone(), current_dir })
    }

    /// Each as `KEY=VALUE`, in order.
    pub(crate) fn environment(&self) -> Vec<OsString> {
        let mut variables: BTreeMap<OsString, Option<OsString>> = if self.inherits_env {
            std::env::vars_os().map(|(key, value)| (key, Some(value))).collect()
        } else {
            DEFAULT_ENVIRONMENT.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect()
        };
        variables.extend(self.env.clone());
        let join = |key: OsString, value: OsString| OsString::from_vec([key.into_vec(), value.into_vec()].join(&b'='));
        variables.into_iter().filter_map(|(key, value)| Some(join(key, value?))).collect()
    }

    fn kernel_config(&self, cpu: Cpu) -> Result<Config, Error> {
        let mut config = Config::new(cpu);
        config.seed = self.seed;
        config.page_size = self.page_size.unwrap_or(config.page_size);
        config.va_bits = self.va_bits;
        config.limits.memory = self.max_memory.unwrap_or(config.limits.memory);
        config.limits.processes = self.max_processes.unwrap_or(config.limits.processes);
        config.limits.descriptors = self.max_descriptors.unwrap_or(config.limits.descriptors);
        config.limits.open_files = self.max_descriptors.unwrap_or(config.limits.open_files);
        config.track_icache &= self.is_checked(Check::StaleCode);
        config.view = self.view()?;
        config.streams = if self.inherits_stdio {
            Streams { stdin: Stdin::Inherit, output: Output::Inherit }
        } else {
            Streams { stdin: Stdin::Bytes(self.stdin.clone()), output: Output::Capture { limit: MOST_CAPTURED_BYTES } }
        };
        config.interrupt = Arc::clone(&self.interrupt);
        self.is_reading_input.store(false, std::sync::atomic::Ordering::Relaxed);
        Ok(config)
    }
}

#[doc(hidden)]
impl From<trapbox_linux::Error> for Error {
    fn from(error: trapbox_linux::Error) -> Self {
        let kind = match error {
            trapbox_linux::Error::NotFound { .. } => ErrorKind::NotFound,
            trapbox_linux::Error::CannotLoad { .. } => ErrorKind::NotLoadable,
            trapbox_linux::Error::Config(_) => ErrorKind::InvalidInput,
            _ => ErrorKind::Host,
        };
        Self::new(kind, error.help().map_or_else(|| error.to_string(), |help| format!("{error}\nhelp: {help}")))
    }
}
