//! The deterministic Linux kernel of trapbox.
