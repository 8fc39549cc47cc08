//! ELF images, debug information, objects and cores for trapbox.
