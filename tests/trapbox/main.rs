//! End-to-end tests that drive the real `trapbox` binary and the public API, a module per feature.

mod random_code;
mod real;
mod support;

mod abi;
mod api;
mod call;
mod command_line;
mod conventions;
mod core_files;
mod cpus;
mod descriptions;
mod endings;
mod examples;
mod faults;
mod files;
mod floors;
mod gdb;
mod jit;
mod kernel;
mod limits;
mod link;
mod memory;
mod outputs;
mod promises;
mod scan;
mod stack;
mod stale_code;
mod suite;
mod trace;
