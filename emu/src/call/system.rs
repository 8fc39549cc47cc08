//! Finds the libraries that a compiler would have linked an object with.

use std::path::{Path, PathBuf};

use trapbox_linux::Kernel;
use trapbox_loader::link::{File, Library, System};
use trapbox_machine::Arch;

/// Searched in this order after the C library, and loaded only where a symbol is needed.
const LIBRARIES: [&str; 4] = ["libm.so.6", "libgcc_s.so.1", "libstdc++.so.6", "libatomic.so.1"];

/// The dynamic loaders of glibc and musl. musl's is its C library too.
fn interpreters(arch: Arch) -> [&'static str; 2] {
    match arch {
        Arch::Riscv64 => ["/lib/ld-linux-riscv64-lp64d.so.1", "/lib/ld-musl-riscv64.so.1"],
        Arch::Aarch64 => ["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"],
        Arch::Arm => ["/lib/ld-linux-armhf.so.3", "/lib/ld-musl-armhf.so.1"],
        Arch::X86_64 => ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"],
    }
}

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
    let Some((interpreter, loader)) = interpreters(arch).into_iter().find_map(loader) else { return system };
    system.interpreter = Some(interpreter.to_owned());
    if interpreter == interpreters(arch)[0] {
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
