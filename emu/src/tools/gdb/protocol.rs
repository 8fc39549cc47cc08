//! Answers to the packets that read and write a guest that stands still.

use std::num::NonZeroUsize;

use gdbstub::{
    common::Tid,
    target::{
        Target, TargetError, TargetResult,
        ext::{
            auxv::AuxvOps,
            base::{BaseOps, multithread::*, single_register_access::*},
            breakpoints::BreakpointsOps,
            catch_syscalls::CatchSyscallsOps,
            exec_file::ExecFileOps,
            extended_mode::ExtendedModeOps,
            host_io::HostIoOps,
            monitor_cmd::{ConsoleOutput, MonitorCmd, MonitorCmdOps},
            target_description_xml_override::*,
            thread_extra_info::{ThreadExtraInfo, ThreadExtraInfoOps},
        },
    },
};
use trapbox_linux::ThreadId;
use trapbox_machine::Registers;

use super::{
    arch,
    control::Motion,
    excursion::scratch_stack,
    files::{OpenFiles, copy_part},
    monitor,
    registers::Description,
    session::{Resume, Session},
};
use crate::{Error, report::printable, runner::Now};

/// The errors that gdb is told.
const NO_SUCH_THREAD: u8 = 3;
const BAD_ADDRESS: u8 = 14;
const BUSY: u8 = 16;

pub(super) struct Debuggee<'a> {
    pub session: Session<'a>,
    pub files: OpenFiles,
    pub description: Description,
    pub motion: Motion,
    pub resume: Resume,
    /// The thread that gdb has asked about last. It names none for a step back, but reads that one's stack first.
    pub focus: ThreadId,
    /// For `monitor` commands: the thread that stopped, or that gdb checked on as it does for the `thread` command.
    pub chosen: ThreadId,
}

impl<'a> Debuggee<'a> {
    pub fn new(session: Session<'a>) -> Self {
        let (description, focus) = (arch::of(session.kernel().cpu()), session.timeline.guest().current);
        let (files, resume) = Default::default();
        Self { session, files, description, motion: Motion::Forward, resume, focus, chosen: focus }
    }

    pub fn focused(&self) -> Option<Now<'_>> {
        self.session.thread(self.session.live_thread(self.focus))
    }

    fn select(&mut self, tid: Tid) -> Result<ThreadId, TargetError<Error>> {
        // gdbstub asks for thread 1 until the debugger has named one.
        let thread = if tid == NonZeroUsize::MIN { self.session.live_thread(self.focus) } else { thread_id(tid) };
        self.focus = self.now(thread)?.thread;
        Ok(thread)
    }

    fn now(&self, thread: ThreadId) -> Result<Now<'_>, TargetError<Error>> {
        self.session.thread(thread).ok_or(TargetError::Errno(NO_SUCH_THREAD))
    }

    /// Writing what is there already is no edit, and so keeps the history that lies ahead.
    fn change_registers(
        &mut self,
        tid: Tid,
        change: impl FnOnce(&Description, &mut Registers) -> Option<()>,
    ) -> TargetResult<(), Self> {
        let thread = self.select(tid)?;
        let now = self.now(thread)?;
        let mut registers = now.registers.clone();
        change(&self.description, &mut registers).ok_or(TargetError::NonFatal)?;
        if registers == *now.registers {
            return Ok(());
        } else if self.session.timeline.is_over() || now.kernel.is_in_syscall(thread) {
            return Err(TargetError::Errno(BUSY));
        }
        self.session.edit(thread, true, move |kernel| kernel.context(thread).0.clone_from(&registers));
        Ok(())
    }
}

pub(super) fn thread_id(tid: Tid) -> ThreadId {
    ThreadId(u32::try_from(tid.get()).unwrap_or(0))
}

pub(super) fn remote_id(id: u32) -> NonZeroUsize {
    NonZeroUsize::new(id as usize).unwrap_or(NonZeroUsize::MIN)
}

/// gdbstub wants the architecture as a type. This one serves all four, and leaves the layout to [`Description`].
pub(super) enum AnyArch {}

impl gdbstub::arch::Arch for AnyArch {
    type Usize = u64;
    type Registers = RegisterBytes;
    type BreakpointKind = usize;
    type RegId = RegisterNumber;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct RegisterBytes {
    bytes: Vec<u8>,
    pc: u64,
}

impl gdbstub::arch::Registers for RegisterBytes {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.bytes = bytes.to_vec();
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct RegisterNumber(usize);

impl gdbstub::arch::RegId for RegisterNumber {
    fn from_raw_id(number: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        Some((Self(number), None))
    }
}

/// Says that an extension of the protocol is supported, by the debuggee itself.
macro_rules! supports {
    ($($method:ident -> $operations:ty;)+) => {
        $(fn $method(&mut self) -> Option<$operations> {
            Some(self)
        })+
    };
}
pub(super) use supports;

impl Target for Debuggee<'_> {
    type Arch = AnyArch;
    type Error = Error;

    fn base_ops(&mut self) -> BaseOps<'_, AnyArch, Error> {
        BaseOps::MultiThread(self)
    }

    fn use_fork_stop_reason(&self) -> bool {
        false
    }

    fn use_vfork_stop_reason(&self) -> bool {
        false
    }

    supports! {
        support_auxv -> AuxvOps<'_, Self>;
        support_breakpoints -> BreakpointsOps<'_, Self>;
        support_catch_syscalls -> CatchSyscallsOps<'_, Self>;
        support_exec_file -> ExecFileOps<'_, Self>;
        support_extended_mode -> ExtendedModeOps<'_, Self>;
        support_host_io -> HostIoOps<'_, Self>;
        support_monitor_cmd -> MonitorCmdOps<'_, Self>;
        support_target_description_xml_override -> TargetDescriptionXmlOverrideOps<'_, Self>;
    }
}

impl MultiThreadBase for Debuggee<'_> {
    fn read_registers(&mut self, out: &mut RegisterBytes, tid: Tid) -> TargetResult<(), Self> {
        let thread = self.select(tid)?;
        let registers = self.now(thread)?.registers;
        *out = RegisterBytes { bytes: self.description.read_all(registers), pc: registers.pc };
        Ok(())
    }

    fn write_registers(&mut self, new: &RegisterBytes, tid: Tid) -> TargetResult<(), Self> {
        self.change_registers(tid, |description, registers| description.write_all(registers, &new.bytes))
    }

    fn read_addrs(&mut self, address: u64, bytes: &mut [u8], tid: Tid) -> TargetResult<usize, Self> {
        self.focus = self.session.live_thread(thread_id(tid));
        let now = self.now(self.focus)?;
        match now.memory.peek(now.space, address, bytes) {
            0 if !bytes.is_empty() => Err(TargetError::Errno(BAD_ADDRESS)),
            length => Ok(length),
        }
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8], tid: Tid) -> TargetResult<(), Self> {
        let (now, mut old) = (self.now(self.session.live_thread(thread_id(tid)))?, vec![0; bytes.len()]);
        if now.memory.peek(now.space, address, &mut old) < bytes.len() {
            return Err(TargetError::Errno(BAD_ADDRESS));
        } else if old == bytes {
            return Ok(());
        } else if self.session.timeline.is_over() {
            return Err(TargetError::Errno(BUSY));
        }
        let (thread, space, bytes) = (now.thread, now.space, bytes.to_vec());
        let is_scratch = scratch_stack(now.kernel, thread).contains(&address);
        // All of it is mapped, so only the memory limit can stop this, and that ends the run by itself.
        self.session.edit(thread, is_scratch, move |kernel| _ = kernel.memory_mut().poke(space, address, &bytes));
        Ok(())
    }

    fn list_active_threads(&mut self, list: &mut dyn FnMut(Tid)) -> Result<(), Error> {
        self.session.threads().for_each(|thread| list(remote_id(thread.0)));
        Ok(())
    }

    fn is_thread_alive(&mut self, tid: Tid) -> Result<bool, Error> {
        Ok(self.select(tid).inspect(|thread| self.chosen = *thread).is_ok())
    }

    supports! {
        support_resume -> MultiThreadResumeOps<'_, Self>;
        support_single_register_access -> SingleRegisterAccessOps<'_, Tid, Self>;
        support_thread_extra_info -> ThreadExtraInfoOps<'_, Self>;
    }
}

impl SingleRegisterAccess<Tid> for Debuggee<'_> {
    fn read_register(&mut self, tid: Tid, number: RegisterNumber, out: &mut [u8]) -> TargetResult<usize, Self> {
        let thread = self.select(tid)?;
        let bytes = self.description.read(number.0, self.now(thread)?.registers).ok_or(TargetError::NonFatal)?;
        Ok(copy_part(&bytes, 0, bytes.len(), out))
    }

    fn write_register(&mut self, tid: Tid, number: RegisterNumber, bytes: &[u8]) -> TargetResult<(), Self> {
        self.change_registers(tid, |description, registers| description.write(number.0, registers, bytes))
    }
}

impl ThreadExtraInfo for Debuggee<'_> {
    fn thread_extra_info(&self, tid: Tid, out: &mut [u8]) -> Result<usize, Error> {
        let Some(view) = self.session.kernel().thread(thread_id(tid)) else { return Ok(0) };
        let state = view.waiting_for.map(|what| format!(", waiting for {what}")).unwrap_or_default();
        Ok(copy_part(printable(&(view.name + &state)).as_bytes(), 0, usize::MAX, out))
    }
}

impl TargetDescriptionXmlOverride for Debuggee<'_> {
    fn target_description_xml(
        &self,
        name: &[u8],
        offset: u64,
        length: usize,
        out: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let xml = (name == b"target.xml").then(|| self.description.xml()).ok_or(TargetError::NonFatal)?;
        Ok(copy_part(xml.as_bytes(), offset, length, out))
    }
}

impl MonitorCmd for Debuggee<'_> {
    fn handle_monitor_cmd(&mut self, command: &[u8], mut out: ConsoleOutput<'_>) -> Result<(), Error> {
        let thread = self.session.live_thread(self.chosen);
        for line in monitor::answer(self.session.timeline.sandbox, thread, &String::from_utf8_lossy(command)).lines() {
            out.write_raw(format!("{}\n", printable(line)).as_bytes());
            out.flush();
        }
        Ok(())
    }
}
