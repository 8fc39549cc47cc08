//! The `trapbox` command, and the test suites that it runs.

pub mod cli;
mod options;
pub(crate) mod suite;
