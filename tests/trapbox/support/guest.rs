//! Builds the programs in `guests/`.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    process::Command,
};

use super::{Arch, cache_folder, finish, project_root};

/// `path` is relative to `guests/`.
pub fn guest_source(path: &str) -> PathBuf {
    project_root().join("guests").join(path)
}

/// A cross tool, such as `gcc` or `objcopy`.
pub fn tool(arch: Arch, name: &str) -> Command {
    Command::new(format!("{}-{name}", arch.triple()))
}

/// Compiles `guests/<source>` with gcc or g++ and `-O2 -g`, which `flags` may override.
pub fn build(arch: Arch, source: &str, flags: &[&str]) -> PathBuf {
    build_with(tool(arch, if source.ends_with(".cc") { "g++" } else { "gcc" }), source, flags)
}

/// The result is named after its source, and is kept until the command, the source or a header changes.
pub fn build_with(mut compiler: Command, source: &str, flags: &[&str]) -> PathBuf {
    let source = guest_source(source);
    compiler.args(["-O2", "-g", "-I"]).arg(guest_source("")).arg(&source).args(flags);
    let mut key = DefaultHasher::new();
    (format!("{compiler:?}"), fs::read(&source).unwrap()).hash(&mut key);
    for folder in [source.parent().unwrap(), &guest_source("")] {
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let mut headers: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "h")).collect();
        headers.sort();
        headers.iter().for_each(|header| fs::read(header).unwrap().hash(&mut key));
    }
    let ending = [("-c", "o"), ("-shared", "so")].into_iter().find(|(flag, _)| flags.contains(flag));
    let name = PathBuf::from(source.file_name().unwrap()).with_extension(ending.map_or("", |(_, ending)| ending));
    let output = cache_folder(&format!("guests/{:016x}", key.finish())).join(&name);
    if !output.exists() {
        // Another test may be building the same file.
        let scratch = tempfile::tempdir_in(cache_folder("guests")).unwrap();
        finish(compiler.arg("-o").arg(scratch.path().join(&name))).assert_success();
        let _ = fs::hard_link(scratch.path().join(&name), &output);
    }
    output
}
