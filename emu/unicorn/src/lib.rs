//! The reference engine of trapbox, on Unicorn.
