//! Where a block ends, and which operations it has.

use std::collections::BTreeSet;

use trapbox_isa::Cpu;
use trapbox_machine::{
    Prot,
    memory::{CodePage, PAGE_SIZE},
};
use trapbox_semantics::{Fetched, LONGEST_INSTRUCTION, passes};

use crate::{
    FrontEnd, Position,
    ir::{Builder, Op, Target},
};

/// In instructions. A budget that ends inside a block is spent in the interpreter, which is slow.
const LONGEST_BLOCK: usize = 240;
/// What follows a conditional branch may never run, so from this length on a block ends at the next one.
const LONG_ENOUGH: usize = 24;
/// With the longest instruction after it, this bounds a block's code.
const MOST_OPERATIONS: usize = 1500;

/// The ways in which a block can be translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    Normal,
    /// For accesses that were to share a translation, and turn out to lie in two pages.
    Ungrouped,
    /// For rounding modes and other controls that the host's floating point isn't set up for.
    AnyFloatControls,
}

/// The probes that change how code is translated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Instruments {
    pub observed: bool,
    pub strict_alignment: bool,
}

pub struct Request<'a> {
    pub at: Position,
    pub variant: Variant,
    pub instruments: Instruments,
    pub breakpoints: &'a BTreeSet<u64>,
    pub page: &'a CodePage<'a>,
    /// The first bytes of the next page, if the first instruction goes on there.
    pub tail: Option<&'a [u8; LONGEST_INSTRUCTION]>,
}

pub struct Decoder {
    guest: &'static FrontEnd,
    cpu: Cpu,
    builder: Builder,
}

impl Decoder {
    pub fn new(cpu: Cpu) -> Self {
        let guest = FrontEnd::of(cpu.arch());
        Self { guest, cpu, builder: guest.builder() }
    }

    /// Whether these bytes end inside the instruction that they start.
    pub fn is_cut_short(&mut self, at: Position, bytes: &[u8]) -> bool {
        let fetched =
            Fetched { cpu: &self.cpu, at, bytes, starts_block: true, is_guarded: false, strict_alignment: false };
        self.builder.start_block(false);
        self.guest.translate(&mut self.builder, &fetched).is_none()
    }

    /// Returns the operations, and how many bytes their instructions take. `None` if the first one is stale.
    pub fn decode_block(&mut self, request: &Request<'_>) -> Option<(&[Op], usize)> {
        let start = (request.at.pc % PAGE_SIZE) as usize;
        let breakpoint = request.breakpoints.range(request.at.pc..).find(|&&address| address != request.at.pc);
        let mut room = breakpoint.map_or(PAGE_SIZE, |next| next - request.at.pc).min(PAGE_SIZE - start as u64) as usize;
        // The builder may have folded a stale instruction into those before it, so the block is made again.
        let length = loop {
            match self.translate(request, room) {
                Ok(length) => break length,
                Err(fresh) => room = Some(fresh).filter(|&fresh| fresh > 0)?,
            }
        };
        let ops = &mut self.builder.ops;
        if !ops.last()?.always_leaves() {
            ops.push(Op::Jump(Target::Fixed(self.builder.next), None));
        }
        // An access that shares a translation can't fault, so the flags before it may then be dead.
        if request.variant == Variant::Normal {
            passes::share_translations(ops, self.guest.address_width);
        }
        passes::drop_dead_flags(ops);
        passes::drop_dead_shuffles(ops);
        #[cfg(test)]
        assert_eq!(crate::ir::validate(ops), Ok(()), "{}", crate::ir::Listing(ops));
        Some((ops, length))
    }

    /// Takes instructions that start within `room` bytes. Returns their length, or how far away a stale one starts.
    fn translate(&mut self, request: &Request<'_>, room: usize) -> Result<usize, usize> {
        let Request { mut at, variant, instruments: Instruments { strict_alignment, .. }, page, .. } = *request;
        let start = (at.pc % PAGE_SIZE) as usize;
        let is_guarded = page.translation.prot.contains(Prot::BTI);
        let joined = request.tail.map(|tail| [&page.bytes()[start..], tail].concat());
        let code = joined.as_deref().unwrap_or(&page.bytes()[start..]);
        let mut done = 0;
        self.builder.start_block(variant != Variant::AnyFloatControls);
        for count in 1..=LONGEST_BLOCK {
            let bytes = &code[done..];
            let fetched = Fetched { cpu: &self.cpu, at, bytes, starts_block: count == 1, is_guarded, strict_alignment };
            let Some(length) = self.guest.translate(&mut self.builder, &fetched) else { break };
            if page.is_stale(start + done..(start + done + usize::from(length)).min(PAGE_SIZE as usize)) {
                return Err(done);
            }
            done += usize::from(length);
            at = self.builder.next;
            let ops = self.builder.instruction_ops();
            let is_long_enough = variant == Variant::Ungrouped || count >= LONG_ENOUGH;
            let ends_block = |op: &Op| op.always_leaves() || is_long_enough && op.is_branch();
            if done >= room || ops.iter().any(ends_block) || self.builder.ops.len() >= MOST_OPERATIONS {
                break;
            }
        }
        Ok(done)
    }
}
