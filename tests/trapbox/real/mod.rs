//! Tests that need the Debian roots or qemu-user 10. `make test-real` fetches those and runs these.

mod abi;
mod cpus;
mod docs;
mod engines;
mod faults;
mod files;
mod instructions;
mod kernel;
mod link;
mod programs;
mod scan;
mod stack;
