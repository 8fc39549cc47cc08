//! From pc to host code.

use trapbox_machine::{Prot, Stop, memory::PAGE_SIZE};

use super::{NORMALLY, Next, Run};
use crate::{
    arch::Request,
    cache::{Block, BlockKey, PageId, PageKey},
    host::{BlockSetting, Link},
    ir::Variant,
};

/// What happens instead of entering code.
type Detour = Result<Next, Stop>;

impl Run<'_, '_> {
    /// The address of the block at pc. `link` is the jump that has just led here.
    pub(super) fn find_code(&mut self, variant: Variant, mut link: Option<Link>) -> Result<usize, Detour> {
        if self.follow_changes() {
            link = None;
        }
        let (pc, translator) = (self.pc, &mut *self.translator);
        let jump = translator.context.jumps[translator.guest.jump_index(pc)];
        // A block that lies in two pages comes back if the second has changed.
        if jump.pc == pc && variant == Variant::Normal && link.is_none() && !self.may_straddle() {
            return Ok(jump.code);
        }
        if !pc.is_multiple_of(self.translator.guest.instruction_alignment) {
            return Err(Ok(Next::Defer));
        }
        if self.translator.cache.is_full() {
            self.translator.cache.clear(&mut self.translator.context);
            link = None;
        }
        let page = self.live_page(pc)?;
        let second_page = if self.straddles() { Some(self.live_page(pc.wrapping_add(2))?) } else { None };
        let block = match self.translator.cache.find(page, BlockKey::new(pc, variant, second_page)) {
            Some(block) => block,
            None => self.translate(page, variant, second_page)?,
        };
        let translator = &mut *self.translator;
        match link {
            Some(link) => translator.cache.link(link, block),
            None if variant == Variant::Normal => translator.cache.publish(&mut translator.context, pc, block),
            None => {}
        }
        let code = translator.cache.address(block);
        // Marking code takes away the right to write to its frame directly.
        if self.follow_changes() { Err(Ok(Next::Enter(variant))) } else { Ok(code) }
    }

    fn may_straddle(&self) -> bool {
        self.pc % PAGE_SIZE > PAGE_SIZE - 4
    }

    /// Whether the instruction at pc goes on in the next page.
    fn straddles(&self) -> bool {
        let first = || self.job.memory.peek_number(self.job.space, self.pc, 2);
        self.may_straddle() && first().is_some_and(|bits| (self.translator.guest.length)(bits as u16) > 2)
    }

    fn live_page(&mut self, address: u64) -> Result<PageId, Detour> {
        if let Some(page) = self.translator.cache.live_page(address) {
            return Ok(page);
        }
        let fetched = self.job.memory.code_page(self.job.space, address).map_err(|fault| Ok(Next::Fault(fault)))?;
        let (frame, guarded) = (fetched.translation.frame, fetched.translation.prot.contains(Prot::BTI));
        if self.follow_changes() {
            return Err(Ok(NORMALLY));
        }
        let translator = &mut *self.translator;
        let key = PageKey { number: address / PAGE_SIZE, frame, guarded, instruments: translator.instruments };
        Ok(translator.cache.activate(&mut translator.context, key))
    }

    fn translate(&mut self, page: PageId, variant: Variant, second_page: Option<PageId>) -> Result<Block, Detour> {
        let (pc, space, start) = (self.pc, self.job.space, (self.pc % PAGE_SIZE) as usize);
        let stale = if self.may_decline() { Err(Stop::Declined) } else { Ok(Next::Defer) };
        let (translator, memory) = (&mut *self.translator, &mut *self.job.memory);
        let mut tail = None;
        if second_page.is_some() {
            let next = memory.code_page(space, pc.wrapping_add(2)).map_err(|fault| Ok(Next::Fault(fault)))?;
            if next.is_stale(0..2) {
                return Err(stale);
            }
            tail = Some([next.bytes()[0], next.bytes()[1]]);
            let frame = next.translation.frame;
            memory.mark_code(frame, 0..2);
        }
        let code = memory.code_page(space, pc).map_err(|fault| Ok(Next::Fault(fault)))?;
        let (instruments, breakpoints) = (translator.instruments, &translator.breakpoints);
        let request = Request { pc, variant, instruments, breakpoints, page: &code, tail };
        let Some((ops, end)) = translator.decoder.decode_block(request) else { return Err(stale) };
        let frame = code.translation.frame;
        memory.mark_code(frame, start..end);
        let setting = BlockSetting { pc, variant, observed: instruments.observed, second_page };
        Ok(translator.cache.insert(&mut translator.context, page, ops, setting))
    }
}
