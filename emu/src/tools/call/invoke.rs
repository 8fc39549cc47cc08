//! The call that is under way: how it starts, how it returns, and what the report says of it.

use std::ops::Range;

use trapbox_linux::ThreadId;

use super::{
    Caller, Calls, Returns,
    convention::Convention,
    second_run::{Script, Spot},
};
use crate::{
    Arg, Error, Outcome,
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
    /// `None` where the `abi` check is off.
    pub entry: Option<abi::Entry>,
    /// What the `abi` check has found odd about the return.
    pub remarks: Vec<String>,
    /// Until the call returns, where it may have to run again.
    pub script: Option<Script>,
}

impl Caller<'_> {
    pub(super) fn convention(&self) -> Convention {
        self.calls().convention(self.sandbox.machine_arch())
    }

    /// Returns the unspecified bits above each narrow argument, by its position.
    pub(super) fn prepare_call(
        &mut self,
        function: u64,
        args: &[Arg],
        returns: Returns,
    ) -> Result<Vec<(usize, Spot)>, Error> {
        if self.calls().is_in_stub {
            return Err(Error::invalid("a stub's closure can't start a call"));
        }
        let (arch, host) = (self.sandbox.machine_arch(), self.host_page()?);
        let top = self.retire_call()?;
        let (mut scalars, mut buffers) = (Vec::with_capacity(args.len()), Vec::new());
        for (index, arg) in args.iter().enumerate() {
            let (scalar, buffer) = self.scalar(arg)?;
            scalars.push(scalar);
            buffers.extend(buffer.map(|buffer| (index, buffer)));
        }

        let convention = self.convention().for_function(scalars.iter().map(|scalar| scalar.class));
        let now = self.sandbox.live()?;
        let (thread, mut registers) = (now.thread, now.registers.clone());
        let (on_stack, placed) = convention.place(&scalars, &mut registers);
        let sp = top.wrapping_sub(arch.convention().red_zone + on_stack.len() as u64) & !15;
        registers.set_sp(arch, sp);
        // An earlier call may have returned a `long double`, which is its caller's to pop.
        registers.x87.in_use = 0;
        host.aim(arch, function, &mut registers);
        let entry = self
            .sandbox
            .abi_check()
            .map(|abi| abi.entry(arch.code_address(function), &registers, sp, now.moment.instructions + 1));
        if !on_stack.is_empty() {
            self.sandbox.write(sp, &on_stack)?;
        }
        self.sandbox.edit(move |kernel| kernel.context(thread).0.clone_from(&registers));
        // The host's own call instruction doesn't count.
        self.sandbox.count_from(self.sandbox.instructions() + 1);
        self.calls_mut().active = Some(Active {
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
        let now = self.sandbox.live()?;
        let sp = now.registers.sp(now.arch);
        let written = [0, 1].map(|index| {
            let from = self.calls().output_from[index];
            from + now.kernel.captured_since(index + 1, from).len()
        });
        let calls = self.calls_mut();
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
        while self.advance(Moment::NEVER, &mut [])? == Halt::Paused && !self.sandbox.has_returned() {}
        let Some(call) = self.calls_mut().active.take_if(|call| call.result.is_some()) else { return Ok(None) };
        let now = self.sandbox.live()?;
        let (arch, thread) = (now.arch, now.thread);
        let result = now.registers.gpr[usize::from(arch.convention().results[0])];
        self.sandbox.edit(move |kernel| kernel.context(thread).0.set_sp(arch, call.stack.end));
        Ok(Some(result))
    }

    /// A quiet call that leaves the registers, and any call that is under way, as they were.
    pub(super) fn call_aside(&mut self, function: u64, args: &[Arg]) -> Result<Option<u64>, Error> {
        let now = self.sandbox.live()?;
        let (thread, registers, counted_from) = (now.thread, now.registers.clone(), self.sandbox.counted_from());
        let calls = self.calls_mut();
        let outer = (calls.active.take(), calls.trace.take(), std::mem::take(&mut calls.is_in_stub));
        let result = self.call_quietly(function, args)?;
        if result.is_some() {
            self.sandbox.edit(move |kernel| kernel.context(thread).0.clone_from(&registers));
            let calls = self.calls_mut();
            (calls.active, calls.trace, calls.is_in_stub) = outer;
            self.sandbox.count_from(counted_from);
        }
        Ok(result)
    }

    /// Whether the call has just returned. If so, this checks it and takes its result.
    pub(super) fn take_return(&mut self) -> Result<bool, Error> {
        let (calls, runner, guest) = self.sandbox.driver_mut::<Calls>();
        let Some(now) = runner.scene(guest).thread(guest.current) else { return Ok(false) };
        let is_live = match guest.end {
            None => true,
            // The return may have been the last instruction that the limit allowed.
            Some(End::Limit(limit)) => limit.is_instructions(),
            Some(_) => false,
        };
        let is_back = is_live && calls.awaited_return(now.thread) == Some(now.registers.pc);
        let Some(call) = calls.active.as_mut().filter(|_| is_back) else { return Ok(false) };
        let failure = call.entry.as_ref().and_then(|entry| {
            let malformed = call.convention.malformed_result(call.returns, now.registers);
            abi::Failure::at_return(&now, entry).or_else(|| abi::Failure::of_value(&now, malformed?))
        });
        if let Some(failure) = failure {
            self.sandbox.fail(failure)?;
        } else {
            call.remarks = call.entry.iter().flat_map(|entry| entry.remarks(&now)).collect();
            call.result = Some(Outcome::Return { value: call.convention.result(call.returns, now.registers) });
            self.sandbox.guest_mut().end = None;
        }
        Ok(true)
    }
}
