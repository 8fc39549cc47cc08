//! A stack unwinder for riscv64, aarch64, arm and x86_64 that needs no emulator.
