//! Starting programs: the first one for the user, and later ones for `execve`.

mod find;
mod load;
mod stack;

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
    rc::Rc,
};

use find::{Failure, Found};
use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Prot, Registers, memory::FileLabel};

use crate::{
    Config, Errno, Error, Event, Kernel, Output, Signal, Stdin, Streams, ThreadId, View,
    errno::require,
    fs::{AT_FDCWD, Program},
    process::{Resource, ResourceLimits},
    signal::{SignalStack, Target, code},
    syscall::{Call, Suspend, SysResult},
    time::TimerId,
};

/// Linux's bound on one argument or variable, in pages.
const MAX_STRING_PAGES: u64 = 32;

/// What a program is started with.
struct Invocation {
    /// As it was asked for.
    path: Vec<u8>,
    arguments: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
    /// Strings that say where on the host the user keeps the program.
    host_paths: Vec<Vec<u8>>,
}

impl Invocation {
    fn new(path: Vec<u8>, name: &[u8], arguments: &[OsString], environment: &[OsString]) -> Self {
        let bytes = |string: &OsString| string.as_bytes().to_vec();
        let arguments = [name.to_vec()].into_iter().chain(arguments.iter().map(bytes)).collect();
        Self { path, arguments, environment: environment.iter().map(bytes).collect(), host_paths: Vec::new() }
    }
}

/// The architecture of the program that [`Kernel::spawn`] would start, which for a script is its interpreter's.
pub fn program_arch(program: &Path, view: &View) -> Result<Arch, Error> {
    // The architecture only chooses a default sysroot, and those hold nothing but libraries.
    let mut config = Config::new(Cpu::default_for(Arch::Riscv64));
    config.view = view.clone();
    config.streams = Streams { stdin: Stdin::Bytes(Vec::new()), output: Output::Capture { limit: 0 } };
    config.limits.memory = 0;
    let mut kernel = Kernel::new(config)?;
    let (path, thread) = (kernel.files.find_program(program)?.path, kernel.spawn_bare());
    let found = kernel.find_executable(thread, AT_FDCWD, 0, &mut Invocation::new(path, &[], &[], &[]));
    Ok(found.map_err(|failure| failure.into_error(program))?.headers.arch)
}

impl Kernel {
    /// Starts the program at a host path as the first process. Each string of `environment` is `KEY=VALUE`.
    pub fn spawn(
        &mut self,
        program: &Path,
        argv0: Option<&OsStr>,
        arguments: &[OsString],
        environment: &[OsString],
    ) -> Result<ThreadId, Error> {
        let (place, thread) = (self.files.find_program(program)?, self.spawn_bare());
        let name = argv0.map_or(&place.name[..], OsStr::as_bytes);
        let mut invocation = Invocation::new(place.invoked.clone(), name, arguments, environment);
        invocation.host_paths = vec![place.invoked, place.name];
        invocation.host_paths.retain(|path| place.is_users && path.starts_with(b"/"));
        let found = self.find_executable(thread, AT_FDCWD, 0, &mut invocation);
        found.and_then(|found| self.execute(thread, &found, &invocation)).map_err(|failure| failure.into_error(program))
    }

    /// Shows the guest a host file, as [`Self::spawn`] does a program. Returns its guest path.
    pub fn show_file(&mut self, file: &Path) -> Result<Vec<u8>, Error> {
        Ok(self.files.find_program(file)?.path)
    }

    /// Starts an ELF program that is in no file as the first process. Its mappings are labelled with `name`.
    pub fn spawn_image(
        &mut self,
        name: &str,
        image: Vec<u8>,
        arguments: &[OsString],
        environment: &[OsString],
    ) -> Result<ThreadId, Error> {
        let object = self.memory.create_object(image.len() as u64, Some(Rc::new(image)));
        let program =
            Program { inode: None, object, label: Rc::new(FileLabel { path: name.into(), device: 0, inode: 0 }) };
        let (thread, invocation) =
            (self.spawn_bare(), Invocation::new(name.into(), name.as_bytes(), arguments, environment));
        let started = self.read_headers(program).and_then(|found| self.execute(thread, &found, &invocation));
        self.memory.release_object(object);
        started.map_err(|failure| failure.into_error(Path::new(name)))
    }

    /// Starts a first process that has a stack and the kernel's own pages, and no program. The caller sets its pc.
    pub fn spawn_bare(&mut self) -> ThreadId {
        let space = self.create_space(ResourceLimits::DEFAULT_STACK, Prot::RW);
        self.map_kernel_code(space);
        let thread = self.create_first_process(space);
        self.threads[thread].registers.set_sp(self.arch, self.spaces[space].stack.end - self.page_size);
        thread
    }

    /// Replaces the thread's program, or else changes nothing. Returns the id that the thread has from now on.
    fn execute(&mut self, caller: ThreadId, found: &Found, invocation: &Invocation) -> Result<ThreadId, Failure> {
        let loaded = self.load(caller, found, invocation)?;
        self.hold_program(&found.program);
        let (id, reads_imply_execution) = (self.shed_program(caller), self.reads_imply_execution(found));
        let thread = &mut self.threads[id];
        thread.set_name(invocation.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
        (thread.space, thread.registers) = (loaded.space, Registers::new(self.arch));
        thread.registers.set_sp(self.arch, loaded.sp);
        thread.registers.jump(self.arch, loaded.entry);
        let process = &mut self.processes[thread.pid];
        (process.space, process.has_executed) = (loaded.space, true);
        process.attributes = process.attributes.for_program(reads_imply_execution);
        process.program = Some(Rc::clone(&found.program.label));
        Ok(id)
    }

    /// Ends all that doesn't outlive `execve`.
    fn shed_program(&mut self, caller: ThreadId) -> ThreadId {
        let pid = self.threads[caller].pid;
        for thread in self.processes[pid].threads.clone() {
            if thread != caller {
                self.end_thread(thread);
            }
        }
        self.release_futexes(caller);
        self.release_space(self.processes[pid].space);
        self.release_parent(pid);
        self.delete_timers(pid, |timer| matches!(timer, TimerId::Posix(_)));
        for target in [Target::Process(pid), Target::Thread(caller)] {
            self.discard_pending(target, |info| info.code == code::TIMER);
        }
        let process = &mut self.processes[pid];
        process.reset_handlers();
        process.exit_signal = Some(Signal::CHLD);

        let thread = &mut self.threads[caller];
        (thread.signals.stack, thread.signals.alerted) = (SignalStack::default(), true);
        thread.passes_tags = false;
        thread.table = self.files.close_on_exec(thread.table, &mut self.memory);
        self.make_first_thread(caller)
    }
}

pub(crate) fn execve(call: &mut Call<'_>) -> SysResult {
    let [path, arguments, environment, ..] = call.args;
    execute(call, AT_FDCWD, [path, arguments, environment], 0)
}

pub(crate) fn execveat(call: &mut Call<'_>) -> SysResult {
    const NO_FOLLOW_AND_EMPTY_PATH: u32 = 0x1100;
    let [_, path, arguments, environment, ..] = call.args;
    require(call.uint(4) & !NO_FOLLOW_AND_EMPTY_PATH == 0, Errno::EINVAL)?;
    execute(call, call.int(0), [path, arguments, environment], call.uint(4))
}

fn execute(call: &mut Call<'_>, directory: i32, [path, arguments, environment]: [u64; 3], flags: u32) -> SysResult {
    let mut room = (call.limit(Resource::Stack) / 4).clamp(128 << 10, 6 << 20) as usize;
    let mut invocation = Invocation {
        path: call.read_path(path)?,
        arguments: read_strings(call, arguments, &mut room)?,
        environment: read_strings(call, environment, &mut room)?,
        host_paths: Vec::new(),
    };
    if invocation.arguments.is_empty() {
        invocation.arguments.push(Vec::new());
    }
    let kernel = &mut *call.kernel;
    let found = kernel.find_executable(call.thread, directory, flags, &mut invocation);
    let thread = found.and_then(|found| kernel.execute(call.thread, &found, &invocation)).map_err(|failure| {
        failure.as_note(&invocation.path).into_iter().for_each(|note| kernel.note(note));
        failure.errno
    })?;
    kernel.emit(|| Event::Executed { thread });
    Err(Suspend::NoReturn)
}

/// Reads a null-terminated array of strings, and takes their size from `room`.
fn read_strings(call: &mut Call<'_>, array: u64, room: &mut usize) -> Result<Vec<Vec<u8>>, Errno> {
    let (word_size, limit) = (call.arch.word_size(), (MAX_STRING_PAGES * call.kernel.page_size) as usize);
    let mut strings = Vec::new();
    while array != 0
        && let pointer @ 1.. = call.read_word(array.wrapping_add((strings.len() * word_size) as u64))?
    {
        let string = call.read_string(pointer, limit)?;
        *room = room.checked_sub(string.len() + 1 + word_size).filter(|_| string.len() < limit).ok_or(Errno::E2BIG)?;
        strings.push(string);
    }
    Ok(strings)
}
