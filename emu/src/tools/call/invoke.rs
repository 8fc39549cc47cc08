//! The call that is under way: how it starts, how it returns, and what the report says of it.

use std::ops::Range;

use trapbox_linux::ThreadId;

use super::{
    Arg, Returns,
    convention::Convention,
    second_run::{Script, Spot},
};
use crate::{
    Error, Outcome, Report, Sandbox,
    investigation::checks::abi,
    runner::{End, Halt, Moment},
};

#[derive(Clone)]
pub(super) struct Active {
    pub thread: ThreadId,
    /// Set once the function has returned.
    pub result: Option<Outcome>,
    pub convention: Convention,
    pub returns: Returns,
    /// The stack pointer before the stack arguments were pushed, and after.
    stack: Range<u64>,
    /// Which argument each is.
    pub buffers: Vec<(usize, Range<u64>)>,
    pub entry: Option<abi::Entry>,
    /// What the `abi` check has found odd about the return.
    pub remarks: Vec<String>,
    /// Until the call returns, where it may have to run again.
    pub script: Option<Script>,
}

impl Sandbox {
    pub(super) fn convention(&self) -> Convention {
        self.state.calls.convention(self.machine_arch())
    }

    /// Returns the unspecified bits above each narrow argument, by its position.
    pub(super) fn prepare_call(
        &mut self,
        function: u64,
        args: &[Arg],
        returns: Returns,
    ) -> Result<Vec<(usize, Spot)>, Error> {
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
        let (on_stack, placed) = convention.place(&scalars, &mut registers);
        let sp = top.wrapping_sub(arch.convention().red_zone + on_stack.len() as u64) & !15;
        registers.set_sp(arch, sp);
        // An earlier call may have returned a `long double`, which is its caller's to pop.
        registers.x87.in_use = 0;
        host.aim(arch, function, &mut registers);
        let entry = self
            .state
            .calls
            .abi
            .as_ref()
            .map(|abi| abi.entry(arch.code_address(function), &registers, sp, now.moment.instructions + 1));
        if !on_stack.is_empty() {
            self.write(sp, &on_stack)?;
        }
        self.edit(move |kernel| kernel.context(thread).0.clone_from(&registers));
        // The host's own call instruction doesn't count.
        self.state.counted_from = self.instructions() + 1;
        self.state.calls.active = Some(Active {
            thread,
            result: None,
            convention,
            returns,
            stack: sp..top,
            buffers,
            entry,
            remarks: Vec::new(),
            script: None,
        });
        let above = placed.into_iter().map(|(value, location)| convention.above_argument(value, location, sp));
        Ok(above.enumerate().filter_map(|(position, spot)| Some((position, spot?))).collect())
    }

    /// Forgets the last call, and frees its buffers. Returns where the stack is free from.
    pub(super) fn retire_call(&mut self) -> Result<u64, Error> {
        let now = self.live()?;
        let sp = now.registers.sp(now.arch);
        let written = [0, 1].map(|index| {
            let from = self.state.calls.output_from[index];
            from + now.kernel.captured_since(index + 1, from).len()
        });
        let calls = &mut self.state.calls;
        calls.trace = None;
        let Some(last) = calls.active.take() else { return Ok(sp) };
        (calls.stub_calls, calls.output_from) = (Default::default(), written);
        last.buffers.iter().try_for_each(|(_, buffer)| self.free_buffer(buffer))?;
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
        let violation = calls.abi.as_mut().zip(call.entry.as_ref()).and_then(|(abi, entry)| {
            let malformed = call.convention.malformed_result(call.returns, now.registers);
            abi.check_return(&now, entry).or_else(|| abi.check_value(&now, malformed?))
        });
        if violation.is_none() {
            call.remarks = call.entry.iter().flat_map(|entry| entry.remarks(&now)).collect();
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
        calls.stub_calls.describe(report);
        if let Some(trace) = &calls.trace {
            trace.describe(calls, report);
        }
        if let Some(call) = &calls.active {
            report.notes.extend_from_slice(&call.remarks);
            call.buffers.iter().for_each(|(argument, buffer)| self.describe_buffer(*argument, buffer, report));
        }
    }
}
