//! Mapping a program and its interpreter into a new address space.

use std::{ops::Range, rc::Rc};

use trapbox_loader::{Executable, Segment};
use trapbox_machine::{
    Prot, SpaceId,
    memory::{Backing, Label, Mapping, PAGE_SIZE},
};

use super::{Failure, Found, Invocation};
use crate::{Errno, Kernel, ThreadId, arch, process::Resource};

pub(super) struct Loaded {
    pub space: SpaceId,
    pub entry: u64,
    pub sp: u64,
}

impl Kernel {
    /// Leaves nothing behind where it fails, so `execve` can still return.
    pub(super) fn load(&mut self, thread: ThreadId, found: &Found, invocation: &Invocation) -> Result<Loaded, Failure> {
        self.require_own_arch(found)?;
        let interpreter =
            found.headers.interpreter.as_ref().map(|path| self.find_interpreter(thread, path)).transpose()?;
        let reads_imply_execution = self.reads_imply_execution(found);
        let is_stack_executable = found.headers.executable_stack.unwrap_or(reads_imply_execution);
        let stack_limit = self.processes[self.threads[thread].pid].limits.soft(Resource::Stack);
        let space = self.create_space(stack_limit, if is_stack_executable { Prot::RWX } else { Prot::RW });
        self.fill_space(space, found, interpreter.as_ref(), invocation).inspect_err(|_| self.release_space(space))
    }

    pub(super) fn reads_imply_execution(&self, found: &Found) -> bool {
        found.headers.executable_stack.is_none() && arch::abi(self.arch).reads_imply_execution
    }

    fn fill_space(
        &mut self,
        space: SpaceId,
        found: &Found,
        interpreter: Option<&Found>,
        invocation: &Invocation,
    ) -> Result<Loaded, Failure> {
        let headers = &found.headers;
        let (bias, end) = self.map_image(space, found, interpreter.is_some())?;
        // A static position-independent program lies among the other mappings, where a heap couldn't grow.
        if interpreter.is_some() || !headers.position_independent {
            self.spaces[space].heap = end..end;
        }
        let (mut entry, mut interpreter_bias) = (headers.entry.wrapping_add(bias), 0);
        if let Some(interpreter) = interpreter {
            (interpreter_bias, _) = self.map_image(space, interpreter, false)?;
            entry = interpreter.headers.entry.wrapping_add(interpreter_bias);
        }
        self.map_kernel_code(space);
        let sp = self.build_stack(space, invocation, headers, bias, interpreter_bias)?;
        Ok(Loaded { space, entry, sp })
    }

    /// Returns the load bias and the end of the last page.
    fn map_image(&mut self, space: SpaceId, found: &Found, has_interpreter: bool) -> Result<(u64, u64), Failure> {
        let headers = &found.headers;
        self.check_page_size(headers)?;
        let pages: Vec<_> = headers.segments.iter().map(|segment| self.pages_of(segment)).collect();
        let extent = pages.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let alignment = headers.segments.iter().map(|segment| segment.align).fold(self.page_size, u64::max);
        let start = match (headers.position_independent, has_interpreter) {
            (false, _) => Some(extent.start),
            (true, true) => Some(self.layout.program_base / alignment * alignment),
            (true, false) => self.find_aligned(space, extent.end - extent.start, alignment),
        };
        let no_room = || Failure::new(Errno::ENOMEM, "its segments don't fit in the address space");
        let bias = start.ok_or_else(no_room)?.wrapping_sub(extent.start);
        for Range { start, end } in pages {
            // A program that is linked below `mmap_min_addr`, as old arm ones are, is let in.
            let (start, end) = (start.wrapping_add(bias), end.wrapping_add(bias));
            if start == 0 || end < start || !self.is_free(space, start.max(self.layout.user.start)..end) {
                let reason = format!("it needs the addresses {start:#x} to {end:#x}, which a process can't have");
                return Err(Failure::new(Errno::ENOMEM, reason));
            }
        }
        // An interpreter guards its program's pages itself.
        let is_guarded = headers.bti && !has_interpreter && self.cpu.has("bti");
        for segment in &headers.segments {
            let guard = if is_guarded && segment.prot.contains(Prot::EXEC) { Prot::BTI } else { Prot::empty() };
            let prot = self.granted_protection(segment.prot | guard, self.reads_imply_execution(found));
            let placed = Segment { vaddr: segment.vaddr.wrapping_add(bias), prot, ..*segment };
            self.map_segment(space, found, &placed)?;
        }
        Ok((bias, extent.end.wrapping_add(bias)))
    }

    fn map_segment(&mut self, space: SpaceId, found: &Found, segment: &Segment) -> Result<(), Failure> {
        let (pages, data_end) = (self.pages_of(segment), segment.vaddr + segment.file_size);
        let file_end = if segment.file_size == 0 { pages.start } else { data_end.next_multiple_of(self.page_size) };
        self.memory.map(space, Mapping::zeros(file_end..pages.end, segment.prot));
        if segment.file_size == 0 {
            return Ok(());
        }
        let backing =
            Backing::Object { id: found.program.object, offset: segment.offset - (segment.vaddr - pages.start) };
        let label = Label::File(Rc::clone(&found.program.label));
        self.memory.map(space, Mapping { backing, label, ..Mapping::zeros(pages.start..file_end, segment.prot) });
        if segment.memory_size > segment.file_size {
            let cleared = self.memory.poke(space, data_end, &vec![0; (file_end - data_end) as usize]);
            cleared.map_err(|fault| Failure::new(Errno::ENOMEM, fault.kind.to_string()))?;
        }
        Ok(())
    }

    fn pages_of(&self, segment: &Segment) -> Range<u64> {
        let end = segment.vaddr + segment.memory_size;
        segment.vaddr / self.page_size * self.page_size..end.next_multiple_of(self.page_size)
    }

    /// Linux would refuse such a program, or map one segment over another and let it crash.
    fn check_page_size(&self, headers: &Executable) -> Result<(), Failure> {
        let (segments, page_size) = (&headers.segments, self.page_size);
        let is_misplaced = |it: &Segment| it.file_size > 0 && it.vaddr % page_size != it.offset % page_size;
        let shares_page = |pair: &[Segment]| {
            let (lower, upper) = (self.pages_of(&pair[0]), self.pages_of(&pair[1]));
            pair[1].align < page_size && lower.contains(&upper.start)
        };
        if page_size > PAGE_SIZE && (segments.iter().any(is_misplaced) || segments.windows(2).any(shares_page)) {
            let reason = format!("its segments are not aligned for pages of {}K", page_size >> 10);
            return Err(
                Failure::new(Errno::EINVAL, reason).with_help(format!("link it with -Wl,-z,max-page-size={page_size}"))
            );
        }
        Ok(())
    }
}
