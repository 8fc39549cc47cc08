//! trapbox
