//! What is known of each block that Unicorn has translated.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trapbox_machine::memory::FrameId;

use super::{State, alignment::Check};
use crate::{
    instruction::{Effects, Instruction},
    sys::Pinned,
};

const TICKETS_PER_CHUNK: usize = 1024;

/// All that the block hook needs for an ordinary block. Its address is compiled into that block.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub state: *mut State,
    pub effects: Effects,
    pub count: u32,
    pub block: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Planned, but Unicorn may have ended it earlier.
    New,
    Live,
    /// It never runs, and only hands its first instruction to the stepper.
    Stub,
    /// Its bytes have changed. Unicorn can drop a block only while it is mapped, so that waits until it is reached.
    Void,
    /// Unicorn was told to drop it.
    Dropped,
}

pub struct Block {
    pub status: Status,
    instructions: Range<u32>,
    checks: Range<u32>,
}

#[derive(Default)]
pub struct Blocks {
    blocks: Vec<Block>,
    tickets: Vec<Pinned<[Ticket]>>,
    instructions: Vec<Instruction>,
    checks: Vec<Check>,
    by_frame: FxHashMap<FrameId, Vec<u32>>,
}

/// Returns where the items went.
fn append<T: Copy>(all: &mut Vec<T>, items: &[T]) -> Range<u32> {
    let first = all.len() as u32;
    all.extend_from_slice(items);
    first..all.len() as u32
}

impl Blocks {
    pub fn instruction_count(&self) -> usize {
        self.instructions.len()
    }

    /// Only once Unicorn has dropped all its blocks.
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.instructions.clear();
        self.checks.clear();
        self.by_frame.clear();
    }

    /// The ticket of the block that will be added next.
    pub fn next_ticket(&mut self, state: *mut State) -> *mut Ticket {
        let block = self.blocks.len() as u32;
        let ticket = Ticket { state, effects: Effects::SPECIAL, count: 0, block };
        if self.blocks.len() == self.tickets.len() * TICKETS_PER_CHUNK {
            self.tickets.push(Pinned::new(vec![ticket; TICKETS_PER_CHUNK].into_boxed_slice()));
        }
        *self.ticket(block) = ticket;
        self.ticket_pointer(block)
    }

    fn ticket_pointer(&self, block: u32) -> *mut Ticket {
        let chunk = &self.tickets[block as usize / TICKETS_PER_CHUNK];
        chunk.pointer().cast::<Ticket>().wrapping_add(block as usize % TICKETS_PER_CHUNK)
    }

    pub fn ticket(&mut self, block: u32) -> &mut Ticket {
        // SAFETY: the pointer is into a chunk that `self` owns, and the block hook only copies from a ticket.
        unsafe { &mut *self.ticket_pointer(block) }
    }

    pub fn add(&mut self, instructions: &[Instruction], checks: &[Check]) -> u32 {
        let instructions = append(&mut self.instructions, instructions);
        let checks = append(&mut self.checks, checks);
        self.blocks.push(Block { status: Status::New, instructions, checks });
        self.blocks.len() as u32 - 1
    }

    /// Keeps the first `count` instructions of the newest block.
    pub fn shorten_last(&mut self, count: usize) {
        if let Some(Block { instructions, .. }) = self.blocks.last_mut() {
            instructions.end = instructions.start + count as u32;
            self.instructions.truncate(instructions.end as usize);
        }
    }

    pub fn instructions(&self, block: u32) -> &[Instruction] {
        let Range { start, end } = self.blocks[block as usize].instructions;
        &self.instructions[start as usize..end as usize]
    }

    pub fn checks(&self, block: u32) -> &[Check] {
        let Range { start, end } = self.blocks[block as usize].checks;
        &self.checks[start as usize..end as usize]
    }

    pub fn status(&self, block: u32) -> Status {
        self.blocks[block as usize].status
    }

    pub fn set_status(&mut self, block: u32, status: Status) {
        self.blocks[block as usize].status = status;
        if status != Status::Live {
            self.ticket(block).effects |= Effects::SPECIAL;
        }
    }

    pub fn depend_on(&mut self, block: u32, frame: FrameId) {
        self.by_frame.entry(frame).or_default().push(block);
    }

    /// Returns whether there were any.
    pub fn void_frame(&mut self, frame: FrameId) -> bool {
        let Some(blocks) = self.by_frame.remove(&frame) else { return false };
        blocks.into_iter().for_each(|block| self.set_status(block, Status::Void));
        true
    }

    pub fn void_all(&mut self) {
        self.by_frame.clear();
        (0..self.blocks.len() as u32).for_each(|block| self.set_status(block, Status::Void));
    }
}
