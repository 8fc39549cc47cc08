//! Guest accesses that the TLB has no answer for.
//!
//! An access that needs something done after it (a store to two pages or to code, or a watched one) is refused in
//! a block. Its instruction then runs as a step, at whose end the dispatcher does the rest.

use trapbox_machine::{
    Access, DataAccess, MemoryFault, Stop,
    memory::{PAGE_SIZE, Translation, WriteTranslation},
};

use super::{NORMALLY, Next, Run};
use crate::{
    host::Request,
    ir::{Usage, Variant},
};

const AS_A_STEP: Next = Next::Enter(Variant::Step);

fn kinds(usage: Usage) -> &'static [Access] {
    match usage {
        Usage::Read => &[Access::Read],
        Usage::Write | Usage::Clear => &[Access::Write],
        Usage::Modify => &[Access::Read, Access::Write],
    }
}

fn offset_in_page(address: u64) -> usize {
    (address % PAGE_SIZE) as usize
}

impl Run<'_, '_> {
    /// The host address for `start`, which is that of the request's group if it has one. A group lies in one page.
    pub(super) fn locate(&mut self, request: Request, start: u64) -> Result<*mut u8, Next> {
        let (position, group_writes) = request.group.unwrap_or_default();
        let tagged = start.wrapping_add(position.into());
        // As in Linux, an address in the kernel's half keeps its top byte.
        let mask = if tagged >> 55 & 1 == 0 { self.translator.guest.address_mask } else { u64::MAX };
        let (address, size) = (tagged & mask, usize::from(request.size));
        self.check_watches(request.usage, address, size)?;
        if offset_in_page(address) + size > PAGE_SIZE as usize {
            return self.locate_in_two_pages(request.usage, address, size);
        }
        let translation = self.translate_page(request.usage, address, group_writes).map_err(|fault| {
            // How an atomic faults, and where in a line, is the fallback engine's to say.
            if matches!(request.usage, Usage::Modify | Usage::Clear) { Next::Defer } else { Next::Fault(fault) }
        });
        let disturbed = self.follow_changes();
        let Some(translation) = translation? else { return self.bounce_store(address, size) };
        let (readable, writable) = self.unwatched(address);
        if readable {
            let translator = &mut *self.translator;
            translator.tlb.fill(
                &mut translator.context.tlb,
                tagged,
                translation.host,
                translation.writable && writable,
            );
        }
        if disturbed && self.step.is_none() {
            return Err(NORMALLY);
        }
        if request.group.is_some() && (!readable || group_writes && !(translation.writable && writable)) {
            return Err(Next::Enter(Variant::Ungrouped));
        }
        Ok(translation.host.wrapping_add(offset_in_page(start)))
    }

    /// `None` for a store to a frame that holds code.
    fn translate_page(&mut self, usage: Usage, address: u64, hope: bool) -> Result<Option<Translation>, MemoryFault> {
        let (memory, space) = (&mut *self.job.memory, self.job.space);
        if usage == Usage::Read && !(hope && memory.is_ready_for_writes(space, address)) {
            return memory.translate_read(space, address).map(Some);
        }
        Ok(match memory.translate_write(space, address)? {
            WriteTranslation::Direct(translation) => Some(translation),
            WriteTranslation::HoldsCode(_) => None,
        })
    }

    /// Which of the bytes a faulting instruction has accessed is the fallback engine's to say.
    fn locate_in_two_pages(&mut self, usage: Usage, address: u64, size: usize) -> Result<*mut u8, Next> {
        let second = (address | (PAGE_SIZE - 1)).wrapping_add(1);
        let pages = self
            .translate_page(usage, address, false)
            .and_then(|first| Ok([first, self.translate_page(usage, second, false)?]));
        let disturbed = self.follow_changes();
        match pages.map_err(|_| Next::Defer)? {
            _ if disturbed && self.step.is_none() => Err(NORMALLY),
            [Some(first), Some(second)] if first.frame.0 + 1 == second.frame.0 => {
                Ok(first.host.wrapping_add(offset_in_page(address)))
            }
            _ if usage == Usage::Read => Ok(self.bounce(address, size)),
            _ => self.bounce_store(address, size),
        }
    }

    fn bounce(&mut self, address: u64, size: usize) -> *mut u8 {
        self.job.memory.peek(self.job.space, address, &mut self.translator.context.bounce[..size]);
        // SAFETY: the context is valid, and this makes no reference to it.
        unsafe { (&raw mut (*self.translator.context.as_ptr()).bounce).cast() }
    }

    fn bounce_store(&mut self, address: u64, size: usize) -> Result<*mut u8, Next> {
        self.step.as_mut().ok_or(AS_A_STEP)?.store = Some((address, size));
        Ok(self.bounce(address, size))
    }

    pub(super) fn finish_store(&mut self, store: Option<(u64, usize)>) -> Result<(), Stop> {
        let Some((address, size)) = store else { return Ok(()) };
        self.job.memory.write(self.job.space, address, &self.translator.context.bounce[..size]).map_err(Stop::Memory)
    }

    fn check_watches(&mut self, usage: Usage, address: u64, size: usize) -> Result<(), Next> {
        for &access in kinds(usage) {
            let access = DataAccess { access, address, size: size as u64 };
            if self.job.probes.is_watched(&access) {
                self.step.as_mut().ok_or(AS_A_STEP)?.watched.push(access);
            }
        }
        Ok(())
    }

    /// Whether all reads of the page, and all writes to it, may go unseen.
    fn unwatched(&self, address: u64) -> (bool, bool) {
        let page = |access| DataAccess { access, address: address & !(PAGE_SIZE - 1), size: PAGE_SIZE };
        (!self.job.probes.is_watched(&page(Access::Read)), !self.job.probes.is_watched(&page(Access::Write)))
    }
}
