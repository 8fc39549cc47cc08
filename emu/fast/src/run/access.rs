//! Guest accesses that the TLB has no answer for.
//!
//! Translated code gets an address only for an access that needs nothing more. One that faults, is watched, or stores
//! to code or to two frames is refused, and the interpreter runs its instruction.

use trapbox_machine::{
    Access, DataAccess,
    memory::{PAGE_SIZE, Translation, WriteTranslation},
};

use super::{NORMALLY, Next, Run};
use crate::{decode::Variant, host::Request, ir::Usage};

fn offset_in_page(address: u64) -> usize {
    (address % PAGE_SIZE) as usize
}

impl Run<'_, '_> {
    /// The host address for `start`, which is that of the request's group if it has one. A group lies in one page.
    pub(super) fn locate(&mut self, Request { usage, size, group }: Request, start: u64) -> Result<*mut u8, Next> {
        let (position, group_writes) = group.unwrap_or_default();
        let tagged = start.wrapping_add(position.into());
        let address = self.translator.arch.untagged(tagged);
        let is_watched = |&access| self.job.probes.is_watched(&DataAccess { access, address, size: size.into() });
        if usage.accesses().iter().any(is_watched) {
            return Err(Next::Interpret);
        }
        if offset_in_page(address) + usize::from(size) > PAGE_SIZE as usize {
            return self.locate_in_two_pages(usage, address, size.into());
        }
        let translation = self.translate_page(usage, address, group_writes);
        let disturbed = self.follow_changes();
        let translation = translation.ok_or(Next::Interpret)?;
        let (readable, writable) = self.unwatched(address);
        let writable = writable && translation.writable;
        if readable {
            let translator = &mut *self.translator;
            translator.tlb.fill(&mut translator.context.tlb, tagged, translation.host, writable);
        }
        if disturbed {
            return Err(NORMALLY);
        }
        if group.is_some() && (!readable || group_writes && !writable) {
            return Err(Next::Enter(Variant::Ungrouped));
        }
        Ok(translation.host.wrapping_add(offset_in_page(start)))
    }

    /// `None` for a fault, and for a store to a frame that holds code. With `hope`, a load tries to allow stores too.
    fn translate_page(&mut self, usage: Usage, address: u64, hope: bool) -> Option<Translation> {
        let (memory, space) = (&mut *self.job.memory, self.job.space);
        if !(usage.needs_write_permission() || hope && memory.is_ready_for_writes(space, address)) {
            return memory.translate_read(space, address).ok();
        }
        match memory.translate_write(space, address).ok()? {
            WriteTranslation::Direct(translation) => Some(translation),
            WriteTranslation::HoldsCode(_) => None,
        }
    }

    fn locate_in_two_pages(&mut self, usage: Usage, address: u64, size: usize) -> Result<*mut u8, Next> {
        let second = (address | (PAGE_SIZE - 1)).wrapping_add(1);
        let first = self.translate_page(usage, address, false);
        let pages = first.and_then(|first| Some([first, self.translate_page(usage, second, false)?]));
        let disturbed = self.follow_changes();
        match pages.ok_or(Next::Interpret)? {
            _ if disturbed => Err(NORMALLY),
            [first, second] if first.frame.0 + 1 == second.frame.0 => {
                Ok(first.host.wrapping_add(offset_in_page(address)))
            }
            _ if usage == Usage::Read => {
                self.job.memory.peek(self.job.space, address, &mut self.translator.context.bounce[..size]);
                // SAFETY: the context is valid, and this makes no reference to it.
                Ok(unsafe { (&raw mut (*self.translator.context.as_ptr()).bounce).cast() })
            }
            _ => Err(Next::Interpret),
        }
    }

    /// Whether all reads of the page, and all writes to it, may go unseen.
    fn unwatched(&self, address: u64) -> (bool, bool) {
        let page = |access| DataAccess { access, address: address & !(PAGE_SIZE - 1), size: PAGE_SIZE };
        (!self.job.probes.is_watched(&page(Access::Read)), !self.job.probes.is_watched(&page(Access::Write)))
    }
}
