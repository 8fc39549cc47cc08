//! CPU profiles, instruction classification and disassembly for trapbox.
