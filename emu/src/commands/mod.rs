//! The `trapbox` command, and the test suites that it runs.

pub mod cli;
pub(crate) mod suite;
