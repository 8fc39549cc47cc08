//! Improvements to a block that change nothing in what it means, and suit any host.

mod dead_flags;
mod dead_shuffles;
mod dead_temporaries;
mod groups;

pub use dead_flags::drop_dead_flags;
pub use dead_shuffles::drop_dead_shuffles;
pub use groups::{MOST_GROUPS, share_translations};
