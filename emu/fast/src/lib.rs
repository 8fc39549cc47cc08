//! The engine of trapbox that translates hot code to host code.
