//! The kernel's state, and what the rest of trapbox may ask of it.

use std::{
    ops::Range,
    rc::Rc,
    sync::{Arc, atomic::AtomicBool},
};

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Memory, Random, Registers, SpaceId, memory::Options};

use crate::{
    Config, Ending, Error, Event, Limit, Limits, Pid, ThreadId,
    fs::{Dropped, FileLimits, Files},
    ipc::Ipc,
    process::{FIRST_PID, Process, ProcessState, Thread},
    scheduler::Scheduler,
    table::Table,
    time::Alarms,
    vm::{AddressSpace, KernelCode, Layout},
    wait::WaitQueues,
};

const MAX_NOTES: usize = 32;

/// One sandbox's kernel and memory. A clone is a checkpoint.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) cpu: Cpu,
    pub(crate) arch: Arch,
    pub(crate) page_size: u64,
    pub(crate) layout: Layout,
    pub(crate) limits: Limits,
    pub(crate) interrupt: Arc<AtomicBool>,

    pub(crate) memory: Memory,
    pub(crate) files: Files,
    pub(crate) ipc: Ipc,
    pub(crate) spaces: Table<SpaceId, AddressSpace>,
    pub(crate) kernel_code: KernelCode,
    pub(crate) processes: Table<Pid, Process>,
    pub(crate) threads: Table<ThreadId, Thread>,
    pub(crate) last_id: u32,
    pub(crate) zombies: u64,
    /// Pending signals and POSIX timers in all processes, which is what `RLIMIT_SIGPENDING` bounds.
    pub(crate) queued_signals: u64,

    pub(crate) scheduler: Scheduler,
    pub(crate) waits: WaitQueues,
    pub(crate) alarms: Alarms,
    pub(crate) instructions: u64,
    /// The monotonic clock.
    pub(crate) now: u64,
    random: Random,

    pub(crate) ending: Option<Ending>,
    notes: Rc<Vec<String>>,
    events: Option<Vec<Event>>,
}

pub struct ThreadView<'k> {
    pub id: ThreadId,
    pub pid: Pid,
    pub name: String,
    pub registers: &'k Registers,
    pub space: SpaceId,
    /// Completes "waiting for ...". `None` where the thread can run.
    pub waiting_for: Option<String>,
}

impl Kernel {
    pub fn new(config: Config) -> Result<Self, Error> {
        let Config { cpu, seed, page_size, va_bits, limits, track_icache, view, streams, interrupt } = config;
        let arch = cpu.arch();
        let layout = Layout::new(arch, page_size, va_bits).map_err(Error::Config)?;
        let icache_has_aliases = cpu.icache_has_aliases(page_size);
        let options = Options { limit: limits.memory, guest_page_size: page_size, track_icache, icache_has_aliases };
        let mut memory = Memory::new(options).map_err(Error::Memory)?;
        let file_limits = FileLimits { descriptors: limits.open_files, ..FileLimits::default() };
        Ok(Self {
            files: Files::new(arch, &view, streams, file_limits, Arc::clone(&interrupt))?,
            kernel_code: KernelCode::new(arch, &mut memory),
            cpu,
            arch,
            page_size,
            layout,
            limits,
            interrupt,
            memory,
            ipc: Ipc::default(),
            spaces: Table::default(),
            processes: Table::default(),
            threads: Table::default(),
            last_id: FIRST_PID.0 - 1,
            zombies: 0,
            queued_signals: 0,
            scheduler: Scheduler::new(Random::stream(seed, 1)),
            waits: WaitQueues::default(),
            alarms: Alarms::default(),
            instructions: 0,
            now: crate::time::UPTIME_AT_START,
            random: Random::stream(seed, 0),
            ending: None,
            notes: Rc::default(),
            events: None,
        })
    }

    /// What an engine needs to run a thread, which must exist.
    pub fn context(&mut self, thread: ThreadId) -> (&mut Registers, &mut Memory, SpaceId) {
        let thread = &mut self.threads[thread];
        (&mut thread.registers, &mut self.memory, thread.space)
    }

    /// Time passes: the running thread has retired `count` instructions.
    pub fn retire(&mut self, thread: ThreadId, count: u64) {
        debug_assert!(self.scheduler.current().is_none_or(|current| current == thread));
        self.instructions += count;
        self.now += count;
    }

    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// The monotonic clock.
    pub fn nanoseconds(&self) -> u64 {
        self.now
    }

    pub fn random(&mut self) -> u64 {
        self.random.bits()
    }

    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    pub fn page_size(&self) -> u64 {
        self.page_size
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// What the user should know even if all went well, such as syscalls that aren't implemented.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The process whose end is the end of the run.
    pub fn first_pid(&self) -> Pid {
        FIRST_PID
    }

    /// Every thread of every process, by id.
    pub fn threads(&self) -> impl Iterator<Item = ThreadView<'_>> {
        self.threads.iter().map(|thread| self.view(thread))
    }

    pub fn thread(&self, id: ThreadId) -> Option<ThreadView<'_>> {
        self.threads.get(id).map(|thread| self.view(thread))
    }

    /// The auxiliary vector that the space's program was started with, including its final `AT_NULL`.
    pub fn auxv(&self, space: SpaceId) -> &[(u64, u64)] {
        self.spaces.get(space).map_or(&[], |space| &space.auxv)
    }

    /// The main thread's stack, at its greatest size.
    pub fn stack(&self, space: SpaceId) -> Range<u64> {
        self.spaces.get(space).map_or(0..0, |space| space.stack.clone())
    }

    /// The addresses that a process may map.
    pub fn user_addresses(&self) -> Range<u64> {
        self.layout.user.clone()
    }

    /// What the guest has written to standard output (1) or error (2), where those are captured.
    pub fn captured(&self, descriptor: usize) -> Vec<u8> {
        self.captured_since(descriptor, 0)
    }

    /// The same without its first `offset` bytes.
    pub fn captured_since(&self, descriptor: usize, offset: usize) -> Vec<u8> {
        self.files.captured(descriptor, offset)
    }

    /// A file of the guest's, read with no effect that the guest can see.
    pub fn read_file(&self, path: &[u8]) -> Option<Vec<u8>> {
        self.files.read_file(path, &self.memory)
    }

    /// Says that this clone starts a new history, and no longer retraces its origin's input and output.
    /// A replay must call the result at the same point, or it would stay in the old history and repeat output.
    pub fn diverge(&mut self) -> impl Fn(&mut Self) + use<> {
        let follow = self.files.diverge();
        move |kernel| follow(&mut kernel.files)
    }

    /// Says that this clone may leave its origin's course, and must have no effect on the host if it does.
    pub fn seal(&mut self) {
        self.files.seal();
    }

    /// Whether a checkpoint can still be run up to here without asking the host again.
    pub fn can_replay(&self) -> bool {
        self.files.can_replay()
    }

    /// Brings writable mounts up to date, and tells of changes that stay in memory.
    pub fn finish(&mut self) -> Result<Dropped, Error> {
        Ok(self.files.finish(&self.memory, self.now)?)
    }

    /// Off by default, and then free.
    pub fn record_events(&mut self, on: bool) {
        self.events = on.then(|| self.events.take().unwrap_or_default());
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn view<'k>(&'k self, thread: &'k Thread) -> ThreadView<'k> {
        let waiting_for = match self.processes[thread.pid].state {
            ProcessState::Stopped(signal) => Some(format!("SIGCONT, having been stopped by {signal}")),
            _ => thread.blocked.as_ref().filter(|blocked| blocked.is_asleep()).map(|_| self.describe_wait(thread)),
        };
        let name = String::from_utf8_lossy(&thread.name).into_owned();
        ThreadView {
            id: thread.id,
            pid: thread.pid,
            name,
            registers: &thread.registers,
            space: thread.space,
            waiting_for,
        }
    }

    pub(crate) fn emit(&mut self, event: impl FnOnce() -> Event) {
        if let Some(events) = &mut self.events {
            events.push(event());
        }
    }

    /// Adds a line to the report.
    pub fn note(&mut self, note: String) {
        if self.notes.len() <= MAX_NOTES && !self.notes.contains(&note) {
            let note = if self.notes.len() < MAX_NOTES { note } else { "further notes were left out".to_owned() };
            Rc::make_mut(&mut self.notes).push(note);
        }
    }

    pub(crate) fn random_bytes(&mut self, bytes: &mut [u8]) {
        self.random.fill(bytes);
    }

    /// Ends the run.
    pub(crate) fn reach_limit(&mut self, limit: Limit) {
        self.ending.get_or_insert(Ending::Limit(limit));
    }
}
