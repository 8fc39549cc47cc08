//! The ground floor: the words that all others share. Nothing here runs a guest.

pub(crate) mod anchor;
pub(crate) mod arch;
pub(crate) mod arg;
pub(crate) mod draft;
pub(crate) mod error;
pub(crate) mod names;
pub(crate) mod parallel;
pub(crate) mod paste;
pub mod report;
pub(crate) mod symbols;
