//! Tests that need the Debian roots or qemu-user 10. `make test-real` fetches those and runs these.

mod abi;
mod faults;
mod kernel;
mod files;
mod link;
mod programs;
