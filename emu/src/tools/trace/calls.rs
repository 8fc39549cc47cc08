//! The functions that one thread is in, for the tree of calls.

use std::rc::Rc;

use trapbox_machine::{Branch, BranchKind};

use super::places::Location;

/// Past this the outer half is forgotten, so that a guest that never returns takes bounded memory.
const DEEPEST: usize = 1 << 20;

pub(super) struct Activation {
    /// `None` while the call is still on its way through a linkage table.
    pub callee: Option<Rc<Location>>,
    pub return_address: u64,
    /// The stack pointer once it has returned.
    pub sp: u64,
    /// Whether the trace has shown the call, and so owes its return.
    pub is_shown: bool,
}

#[derive(Default)]
pub(super) struct CallStack {
    activations: Vec<Activation>,
    /// How many of them, forgotten ones too, the trace has shown.
    pub shown: usize,
}

impl CallStack {
    pub fn is_empty(&self) -> bool {
        self.activations.is_empty()
    }

    pub fn innermost(&mut self) -> Option<&mut Activation> {
        self.activations.last_mut()
    }

    pub fn push(&mut self, activation: Activation) {
        if self.activations.len() == DEEPEST {
            self.activations.drain(..DEEPEST / 2);
        }
        self.activations.push(activation);
    }

    /// Takes off the innermost function if `branch` has left it, and says whether that was by returning.
    ///
    /// A jump with the caller's stack pointer is a tail call, unless it `is_unwinding` deeper frames too.
    pub fn leave(&mut self, branch: &Branch, is_unwinding: bool) -> Option<(Activation, bool)> {
        let Activation { return_address, sp, .. } = *self.activations.last()?;
        let returns = return_address == branch.to && sp <= branch.sp && !branch.kind.is_call();
        let is_gone = sp < branch.sp || sp == branch.sp && (is_unwinding || branch.kind == BranchKind::Return);
        let left = self.activations.pop_if(|_| returns || is_gone)?;
        self.shown -= usize::from(left.is_shown);
        Some((left, returns))
    }
}
