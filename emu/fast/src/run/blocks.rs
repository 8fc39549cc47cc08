//! From a position to host code.

use trapbox_machine::{Prot, memory::PAGE_SIZE};
use trapbox_semantics::LONGEST_INSTRUCTION;

use super::{NORMALLY, Next, Run};
use crate::{
    cache::{Block, BlockKey, PageId, PageKey},
    decode::{Request, Variant},
    host::{BlockSetting, Link},
};

impl Run<'_, '_> {
    /// The address of the block here, or what to do instead. `link` is the jump that has just led here.
    pub(super) fn find_code(&mut self, variant: Variant, mut link: Option<Link>) -> Result<usize, Next> {
        if self.follow_changes() {
            link = None;
        }
        let at = self.at;
        let translator = &mut *self.translator;
        // A block that lies in two pages comes back if the second has changed.
        if variant == Variant::Normal
            && link.is_none()
            && !may_straddle(at.pc)
            && let Some(code) = translator.cache.published(&translator.context, at)
        {
            return Ok(code);
        }
        if !at.pc.is_multiple_of(translator.guest.instruction_alignment(at.state)) {
            return Err(Next::Interpret);
        }
        if translator.cache.is_full() {
            translator.cache.clear(&mut translator.context);
            link = None;
        }
        let page = self.live_page(at.pc)?;
        let block = match self.translator.cache.find(page, BlockKey::new(at, variant, None)) {
            Some(block) => block,
            None => self.find_or_translate(page, variant)?,
        };
        let translator = &mut *self.translator;
        match link {
            Some(link) => translator.cache.link(link, block),
            None if variant == Variant::Normal => translator.cache.publish(&mut translator.context, at, block),
            None => {}
        }
        let code = translator.cache.address(block);
        // Marking code takes away the right to write to its frame directly.
        if self.follow_changes() { Err(Next::Enter(variant)) } else { Ok(code) }
    }

    fn find_or_translate(&mut self, page: PageId, variant: Variant) -> Result<Block, Next> {
        let second_page = if self.straddles() { Some(self.live_page(next_page(self.at.pc))?) } else { None };
        let known =
            second_page.and_then(|_| self.translator.cache.find(page, BlockKey::new(self.at, variant, second_page)));
        known.or_else(|| self.translate(page, variant, second_page)).ok_or(Next::Interpret)
    }

    /// Whether the instruction here goes on in the next page.
    fn straddles(&mut self) -> bool {
        may_straddle(self.at.pc) && {
            let rest = &mut [0; LONGEST_INSTRUCTION][..(PAGE_SIZE - self.at.pc % PAGE_SIZE) as usize];
            self.job.memory.peek(self.job.space, self.at.pc, rest);
            self.translator.decoder.is_cut_short(self.at, rest)
        }
    }

    pub(super) fn live_page(&mut self, address: u64) -> Result<PageId, Next> {
        if let Some(page) = self.translator.cache.live_page(address) {
            return Ok(page);
        }
        let fetched = self.job.memory.code_page(self.job.space, address).map_err(|_| Next::Interpret)?;
        let frame = fetched.translation.frame;
        let guarded = fetched.translation.prot.contains(Prot::BTI);
        if self.follow_changes() {
            return Err(NORMALLY);
        }
        let translator = &mut *self.translator;
        let key = PageKey { number: address / PAGE_SIZE, frame, guarded, instruments: translator.instruments };
        Ok(translator.cache.activate(&mut translator.context, key))
    }

    /// `None` where the first instruction is stale.
    fn translate(&mut self, page: PageId, variant: Variant, second_page: Option<PageId>) -> Option<Block> {
        let (at, space) = (self.at, self.job.space);
        let (translator, memory) = (&mut *self.translator, &mut *self.job.memory);
        let mut tail = None;
        if second_page.is_some() {
            tail = memory.code_page(space, next_page(at.pc)).ok()?.bytes().first_chunk().copied();
        }
        let code = memory.code_page(space, at.pc).ok()?;
        let (instruments, breakpoints) = (translator.instruments, &translator.breakpoints);
        let request = Request { at, variant, instruments, breakpoints, page: &code, tail: tail.as_ref() };
        let (ops, length) = translator.decoder.decode_block(&request)?;
        let frame = code.translation.frame;
        let start = (at.pc % PAGE_SIZE) as usize;
        let overhang = (start + length).saturating_sub(PAGE_SIZE as usize);
        if overhang > 0 {
            let next = memory.code_page(space, next_page(at.pc)).ok().filter(|next| !next.is_stale(0..overhang))?;
            let frame = next.translation.frame;
            memory.mark_code(frame, 0..overhang);
        }
        memory.mark_code(frame, start..start + length - overhang);
        let setting = BlockSetting { at, variant, observed: instruments.observed, second_page };
        Some(translator.cache.insert(&mut translator.context, page, ops, setting))
    }
}

fn may_straddle(pc: u64) -> bool {
    pc % PAGE_SIZE > PAGE_SIZE - LONGEST_INSTRUCTION as u64
}

fn next_page(address: u64) -> u64 {
    (address | (PAGE_SIZE - 1)).wrapping_add(1)
}
