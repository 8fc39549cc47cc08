//! Architectures, registers, memory and the engine contract of trapbox.
