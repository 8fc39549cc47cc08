//! What watches a run, or runs it again, to find out what is wrong with it.

pub(crate) mod checks;
pub(crate) mod diagnosis;
pub(crate) mod postmortem;
pub(crate) mod replay;
pub(crate) mod stack;
pub(crate) mod step;
