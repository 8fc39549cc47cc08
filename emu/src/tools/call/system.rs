//! Finds the libraries that a compiler would have linked an object with.

use std::path::{Path, PathBuf};

use trapbox_linux::Kernel;
use trapbox_loader::link::{File, Library, System};
use trapbox_machine::Arch;

use super::arch::table;

/// Searched in this order after the C library, and loaded only where a symbol is needed.
/// The last four are part of the C library since glibc 2.34.
const LIBRARIES: [&str; 9] = [
    "libm.so.6",
    "libmvec.so.1",
    "libgcc_s.so.1",
    "libstdc++.so.6",
    "libatomic.so.1",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libutil.so.1",
];

pub(super) fn find(kernel: &Kernel, sysroot: Option<&Path>) -> System {
    let arch = kernel.cpu().arch();
    let triple = arch.triple();
    let folders =
        [&format!("/usr/lib/{triple}"), &format!("/lib/{triple}"), "/usr/lib64", "/lib64", "/usr/lib", "/lib"];
    let in_guest = |name: &'static str| {
        folders.iter().filter_map(move |folder| kernel.read_file(format!("{folder}/{name}").as_bytes()))
    };
    let library = |name| in_guest(name).find_map(|bytes| Library::parse(name, &bytes, arch).ok());
    let loader = |path: &'static str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        Some((path, Library::parse(name, &kernel.read_file(path.as_bytes())?, arch).ok()?))
    };

    let mut system = System::default();
    system.archives.extend(compiler_support(arch, sysroot));
    let Some((interpreter, loader)) = table(arch).interpreters.into_iter().find_map(loader) else { return system };
    system.interpreter = Some(interpreter.to_owned());
    if interpreter == table(arch).interpreters[0] {
        system.libraries.extend(library("libc.so.6"));
        // glibc keeps `atexit` and a few more out of its shared library. A root without headers lacks this file.
        let name = "libc_nonshared.a";
        let on_host = [format!("/usr/{triple}/lib/{name}"), format!("/usr/lib/{triple}/{name}")];
        let bytes = in_guest(name).next().or_else(|| on_host.iter().find_map(|path| std::fs::read(path).ok()));
        system.archives.extend(bytes.map(|bytes| File { name: name.to_owned(), bytes }));
    }
    system.libraries.push(loader);
    system.libraries.extend(LIBRARIES.into_iter().filter_map(library));
    system
}

/// The newest `libgcc.a` of the sysroot, or else of the host. Some helpers, such as aarch64's atomics, are only there.
fn compiler_support(arch: Arch, sysroot: Option<&Path>) -> Option<File> {
    let roots = sysroot.into_iter().chain([Path::new("/")]);
    let mut folders =
        roots.flat_map(|root| ["gcc", "gcc-cross"].map(|kind| root.join("usr/lib").join(kind).join(arch.triple())));
    let major = |path: &PathBuf| path.file_name()?.to_str()?.split('.').next()?.parse::<u32>().ok();
    let bytes = folders.find_map(|folder| {
        let mut versions: Vec<PathBuf> = folder.read_dir().ok()?.flatten().map(|entry| entry.path()).collect();
        versions.sort_by_key(|path| (major(path), path.clone()));
        versions.iter().rev().find_map(|version| std::fs::read(version.join("libgcc.a")).ok())
    })?;
    Some(File { name: "libgcc.a".to_owned(), bytes })
}
