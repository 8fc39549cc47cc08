//! One call: its arguments, its return, and its report.

use std::{ops::Range, str::FromStr};

use trapbox_linux::ThreadId;
use trapbox_machine::Arch;

use super::{
    Arg, Returns,
    convention::{Class, Convention, Scalar},
    steps::Trace,
    values::{LARGEST_BUFFER, fits},
};
use crate::{
    Error, Outcome, Prot, Report, Sandbox,
    checks::abi,
    report::{Address, Buffer, hex},
    runner::{End, Halt, Moment},
};

/// What to call: an address, or the name of a symbol or a stub. Both convert into it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Function {
    /// On arm, the low bit selects Thumb.
    Address(u64),
    /// As the linker spells it, or demangled.
    Name(String),
}

impl From<u64> for Function {
    fn from(address: u64) -> Self {
        Self::Address(address)
    }
}

impl From<&str> for Function {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

/// A call that is being put together. See [`Sandbox::call`].
#[must_use = "nothing is called until `run` or `start`"]
pub struct Call<'a> {
    sandbox: &'a mut Sandbox,
    function: Function,
    args: Vec<Arg>,
    returns: Returns,
    lists_steps: bool,
}

#[derive(Clone)]
pub(super) struct Active {
    pub thread: ThreadId,
    /// Set once the function has returned.
    pub result: Option<Outcome>,
    convention: Convention,
    returns: Returns,
    /// The stack pointer before the stack arguments were pushed, and after.
    stack: Range<u64>,
    /// Which argument each is.
    buffers: Vec<(usize, Range<u64>)>,
    entry: Option<abi::Entry>,
}

impl Sandbox {
    /// Calls a function by the C calling convention. Memory and registers stay as it leaves them.
    ///
    /// ```
    /// use trapbox::{Arch, Code, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::Riscv64)?;
    /// let add = sandbox.load(Code::words("00b50533 00008067"))?; // add a0, a0, a1; ret
    /// let report = sandbox.call(add).arg(40).arg(2).run()?;
    /// assert_eq!(report.returned(), Some(42));
    /// assert_eq!(report.steps[0].changes[0].place, "a0");
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn call(&mut self, function: impl Into<Function>) -> Call<'_> {
        Call { sandbox: self, function: function.into(), args: Vec::new(), returns: Returns::Word, lists_steps: true }
    }
}

impl Call<'_> {
    /// Adds an argument. The memory of a string or a buffer lasts until the next call.
    ///
    /// ```
    /// use trapbox::{Arch, Arg, Code, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::X86_64)?;
    /// let store = sandbox.load(Code::hex("f3 0f 11 07 c3"))?; // movss %xmm0, (%rdi); ret
    /// let report = sandbox.call(store).arg(Arg::Buffer(4)).arg(1.5_f32).run()?;
    /// assert_eq!(report.buffers[0].bytes, "0000c03f");
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn arg(self, argument: impl Into<Arg>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        self.args.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The type of the result. The default is a signed word.
    pub fn returns(self, returns: Returns) -> Self {
        Self { returns, ..self }
    }

    /// Leaves the list of instructions out of the report on generated code, which makes the call faster.
    pub fn without_steps(self) -> Self {
        Self { lists_steps: false, ..self }
    }

    /// Runs until the function returns, the guest ends or a hook pauses it.
    ///
    /// After a fault the guest has ended: [`Sandbox::restore`] brings it back.
    pub fn run(mut self) -> Result<Report, Error> {
        self.prepare()?;
        self.sandbox.run()
    }

    /// Stops before the function's first instruction. Go on with [`Sandbox::step`] or [`Sandbox::run`].
    ///
    /// ```
    /// # use trapbox::{Arch, Code, Sandbox};
    /// let mut sandbox = Sandbox::new(Arch::Aarch64)?;
    /// let twice = sandbox.load(Code::words("8b000000 d65f03c0"))?; // add x0, x0, x0; ret
    /// sandbox.call(twice).arg(21).start()?;
    /// assert_eq!(sandbox.register("pc")?, twice);
    /// sandbox.step(1)?;
    /// assert_eq!(sandbox.register("x0")?, 42);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn start(mut self) -> Result<(), Error> {
        self.prepare()?;
        self.sandbox.advance(Moment::after(self.sandbox.state.counted_from), &mut []).map(drop)
    }

    fn prepare(&mut self) -> Result<(), Error> {
        let sandbox = &mut *self.sandbox;
        // What went wrong in a constructor is the result of the call that needed it.
        if sandbox.state.calls.lifetime.has_failed() {
            return Ok(());
        }
        sandbox.live()?;
        let function = match &self.function {
            Function::Address(address) => *address & sandbox.machine_arch().word_mask(),
            Function::Name(name) => sandbox.address_of(name)?,
        };
        let call = sandbox.prepare_call(function, &self.args, self.returns);
        if self.lists_steps && call.is_ok() {
            sandbox.state.calls.trace = Trace::of(&sandbox.live()?, function);
        }
        call
    }
}

impl Report {
    /// What the called function returned, as a number. `None` where it didn't return, or the value is no `T`.
    pub fn returned<T: FromStr>(&self) -> Option<T> {
        match &self.outcome {
            Outcome::Return { value } => value.as_ref()?.parse().ok(),
            _ => None,
        }
    }
}

impl Sandbox {
    pub(super) fn convention(&self) -> Convention {
        Convention { arch: self.machine_arch(), soft_float: self.state.calls.soft_float }
    }

    pub(super) fn prepare_call(&mut self, function: u64, args: &[Arg], returns: Returns) -> Result<(), Error> {
        if self.state.calls.is_in_stub {
            return Err(Error::invalid("a stub's closure can't start a call"));
        }
        let (arch, host) = (self.machine_arch(), self.host_page()?);
        let top = self.retire_call()?;
        let (mut scalars, mut buffers) = (Vec::with_capacity(args.len()), Vec::new());
        for (index, arg) in args.iter().enumerate() {
            let (scalar, buffer) = self.scalar(arg)?;
            scalars.push(scalar);
            buffers.extend(buffer.map(|buffer| (index, buffer)));
        }

        let convention = self.convention().for_function(scalars.iter().map(|scalar| scalar.class));
        let now = self.live()?;
        let (thread, mut registers) = (now.thread, now.registers.clone());
        let on_stack = convention.place(&scalars, &mut registers);
        let sp = top.wrapping_sub(arch.convention().red_zone + on_stack.len() as u64) & !15;
        registers.set_sp(arch, sp);
        host.aim(arch, function, &mut registers);
        let entry = self.state.calls.abi.as_ref().map(|abi| abi.entry(&registers, sp, now.moment.instructions + 1));
        if !on_stack.is_empty() {
            self.write(sp, &on_stack)?;
        }
        self.edit(move |kernel| kernel.context(thread).0.clone_from(&registers));
        // The host's own call instruction doesn't count.
        self.state.counted_from = self.instructions() + 1;
        self.state.calls.active =
            Some(Active { thread, result: None, convention, returns, stack: sp..top, buffers, entry });
        Ok(())
    }

    /// Forgets the last call, and frees its buffers. Returns where the stack is free from.
    pub(super) fn retire_call(&mut self) -> Result<u64, Error> {
        let now = self.live()?;
        let (space, page_size, sp) = (now.space, now.kernel.page_size(), now.registers.sp(now.arch));
        let written = [0, 1].map(|index| {
            let from = self.state.calls.output_from[index];
            from + now.kernel.captured_since(index + 1, from).len()
        });
        let calls = &mut self.state.calls;
        calls.trace = None;
        let Some(last) = calls.active.take() else { return Ok(sp) };
        (calls.stub_calls, calls.output_from) = (Default::default(), written);
        for (_, buffer) in last.buffers {
            let pages =
                buffer.start / page_size * page_size..(buffer.end.max(buffer.start + 1)).next_multiple_of(page_size);
            self.edit(move |kernel| kernel.memory_mut().unmap(space, pages.clone()));
        }
        Ok(if sp == last.stack.start { last.stack.end } else { sp })
    }

    /// A call of trapbox's own, such as of a constructor. What it does is reported with the user's next call.
    /// Returns its result, or `None` where it stopped short.
    pub(super) fn call_quietly(&mut self, function: u64, args: &[Arg]) -> Result<Option<u64>, Error> {
        self.prepare_call(function, args, Returns::Word)?;
        while self.advance(Moment::NEVER, &mut [])? == Halt::Paused && !self.has_returned() {}
        let Some(call) = self.state.calls.active.take_if(|call| call.result.is_some()) else { return Ok(None) };
        let now = self.live()?;
        let (arch, thread) = (now.arch, now.thread);
        let result = now.registers.gpr[usize::from(arch.convention().results[0])];
        self.edit(move |kernel| kernel.context(thread).0.set_sp(arch, call.stack.end));
        Ok(Some(result))
    }

    /// A quiet call that leaves the registers, and any call that is under way, as they were.
    pub(super) fn call_aside(&mut self, function: u64, args: &[Arg]) -> Result<Option<u64>, Error> {
        let now = self.live()?;
        let (thread, registers, counted_from) = (now.thread, now.registers.clone(), self.state.counted_from);
        let calls = &mut self.state.calls;
        let outer = (calls.active.take(), calls.trace.take(), std::mem::take(&mut calls.is_in_stub));
        let result = self.call_quietly(function, args)?;
        if result.is_some() {
            self.edit(move |kernel| kernel.context(thread).0.clone_from(&registers));
            let calls = &mut self.state.calls;
            (calls.active, calls.trace, calls.is_in_stub) = outer;
            self.state.counted_from = counted_from;
        }
        Ok(result)
    }

    /// The value to pass, and the memory that it points to.
    pub(super) fn scalar(&mut self, arg: &Arg) -> Result<(Scalar, Option<Range<u64>>), Error> {
        let arch = self.machine_arch();
        let scalar = match *arg {
            Arg::Word(value) if fits(value, 8 * arch.word_size() as u32) => Scalar::word(value as u64),
            Arg::Word(value) if fits(value, 64) => {
                let why = format!("{value} doesn't fit in a word of {arch}: pass a 64-bit integer as i64:{value}");
                return Err(Error::invalid(why));
            }
            Arg::Word(value) => return Err(Error::invalid(format!("{value} doesn't fit in 64 bits"))),
            Arg::Int32(value) if arch == Arch::Riscv64 => Scalar::word(value as i32 as u64),
            Arg::Int32(value) => Scalar::word(value.into()),
            Arg::Int64(value) => Scalar { class: Class::Int64, bits: value },
            Arg::F32(value) => Scalar { class: Class::F32, bits: value.to_bits().into() },
            Arg::F64(value) => Scalar { class: Class::F64, bits: value.to_bits() },
            Arg::Ellipsis => Scalar { class: Class::Ellipsis, bits: 0 },
            Arg::Symbol(ref name) => Scalar::word(self.address_of(name)?),
            Arg::Str(ref text) => return self.buffer(text.as_bytes(), text.len() + 1),
            Arg::Bytes(ref bytes) => return self.buffer(bytes, bytes.len()),
            Arg::Buffer(length) => return self.buffer(&[], length),
        };
        Ok((scalar, None))
    }

    /// A buffer ends as close to an unmapped page as its alignment allows, so that an overrun soon faults.
    fn buffer(&mut self, contents: &[u8], length: usize) -> Result<(Scalar, Option<Range<u64>>), Error> {
        if length > LARGEST_BUFFER {
            return Err(Error::invalid(format!(
                "a buffer takes at most {} MiB, not {length} bytes",
                LARGEST_BUFFER >> 20
            )));
        }
        let room = (length.max(1) as u64).next_multiple_of(16);
        let pages = room.next_multiple_of(self.live()?.kernel.page_size());
        let start = self.map(pages, Prot::ReadWrite)? + pages - room;
        if !contents.is_empty() {
            self.write(start, contents)?;
        }
        Ok((Scalar::word(start), Some(start..start + length as u64)))
    }

    pub(crate) fn has_returned(&self) -> bool {
        self.state.calls.active.as_ref().is_some_and(|call| call.result.is_some())
    }

    /// Whether the call has just returned. If so, this checks it and takes its result.
    pub(super) fn take_return(&mut self) -> bool {
        let (calls, guest) = (&mut self.state.calls, &mut self.state.guest);
        let Some(now) = self.runner.scene(guest).thread(guest.current) else { return false };
        // The return may have been the last instruction that the limit allowed.
        let is_live = matches!(guest.end, None | Some(End::Limit(trapbox_linux::Limit { unit: "instructions", .. })));
        let is_back = is_live && calls.awaited_return(now.thread) == Some(now.registers.pc);
        let Some(call) = calls.active.as_mut().filter(|_| is_back) else { return false };
        let violation =
            calls.abi.as_mut().zip(call.entry.as_ref()).and_then(|(abi, entry)| abi.check_return(&now, entry));
        if violation.is_none() {
            call.result = Some(Outcome::Return { value: call.convention.result(call.returns, now.registers) });
        }
        guest.end = violation;
        true
    }

    /// The report on a call that has returned. It costs no replay and no stack.
    pub(crate) fn report_of_return(&self) -> Option<Report> {
        let result = self.state.calls.active.as_ref()?.result.clone().filter(|_| self.state.guest.end.is_none())?;
        Some(self.plain_report(result))
    }

    /// Adds what is known of the call: its steps, stub calls and buffers.
    pub(crate) fn describe_call(&self, report: &mut Report) {
        let calls = &self.state.calls;
        report.notes.extend(calls.notes.iter().cloned().chain(calls.lifetime.note()));
        if let Some(address) = calls.suspected_thumb.filter(|_| report.exit_status() != 0) {
            report.notes.push(format!("the code at {address:#x} looks like Thumb, but was loaded as ARM: try --thumb"));
        }
        report.calls.clone_from(&calls.stub_calls.0);
        if calls.stub_calls.1 > 0 {
            report.notes.push(format!("{} more calls of stubs are not listed", calls.stub_calls.1));
        }
        if let Some(trace) = &calls.trace {
            trace.describe(calls, report);
        }
        for (argument, buffer) in calls.active.iter().flat_map(|call| &call.buffers) {
            if let Ok(bytes) = self.read(buffer.start, (buffer.end - buffer.start) as usize) {
                report.buffers.push(Buffer { argument: *argument, address: Address(buffer.start), bytes: hex(&bytes) });
            }
        }
    }
}
