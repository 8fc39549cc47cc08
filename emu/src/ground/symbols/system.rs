//! Tells the user's code from the system's: libraries, the runtime in a static program, and library headers.

use trapbox_loader::{Binary, Location};

const LIBRARY_FOLDERS: [&str; 4] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];
const RUNTIME_LIBRARIES: [&str; 7] =
    ["ld-linux", "ld-musl", "libc.so", "libm.so", "libgcc_s.so", "libstdc++.so", "libc++"];
const RUNTIME_SOURCES: [&str; 6] =
    ["/rustc/", "/rust/deps/", "/usr/include/", "/include/c++/", "/usr/lib/gcc", "/usr/lib/go"];
const RUNTIME_NAMESPACES: [&str; 6] = ["std::", "core::", "alloc::", "__cxxabiv1::", "__gnu_cxx::", "runtime."];
/// The start files that the compiler links into every program.
const START_FILES: [&str; 9] = [
    "_start",
    "_init",
    "_fini",
    "call_weak_fn",
    "load_gp",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "__do_global_dtors_aux",
];

pub(crate) fn is_system_file(path: &[u8]) -> bool {
    let path = &*String::from_utf8_lossy(path);
    let name = path.rsplit('/').next().unwrap_or(path);
    LIBRARY_FOLDERS.iter().any(|folder| path.starts_with(folder)) && name.contains(".so")
        || RUNTIME_LIBRARIES.iter().any(|library| name.starts_with(library))
}

/// For a location at a file address of one of the user's own files.
pub(super) fn is_system_code(binary: &Binary, address: u64, location: &Location) -> bool {
    if let Some(path) = &location.file {
        return RUNTIME_SOURCES.iter().any(|part| path.contains(part));
    }
    let name = location.function.as_deref().unwrap_or_default();
    if START_FILES.contains(&name) || RUNTIME_NAMESPACES.iter().any(|prefix| name.starts_with(prefix)) {
        return true;
    }
    // The runtime's cold code comes before the user's, and is known only by its reserved names.
    binary.runtime_start().is_some_and(|start| address >= start || name.starts_with('_') || name == "abort")
}
