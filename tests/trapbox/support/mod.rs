//! What the tests share: building guests, running trapbox and its judges, and comparing with snapshots.

mod guest;
mod judges;
mod running;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

pub use guest::{build, build_with, guest_source, tool};
pub use judges::{debian_root, qemu, real_linux};
pub use running::{Finished, Run, finish, run, trapbox, with_trapbox_on_path};
pub use trapbox_machine::Arch;

/// Tests take architectures from the closed enum, for its tables and so that a new one shows what they lack.
/// This is the same one for the public API.
pub fn public(arch: Arch) -> trapbox::Arch {
    arch.name().parse().unwrap()
}

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder that lasts between test runs, under Cargo's target folder.
fn cache_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// A command whose current folder is not the checkout, where a crash of gdb or qemu-user would leave a core.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(cache_folder(""));
    command
}

/// Compares with `snapshots/<feature>/<case>@<arch>.snap`. `INSTA_UPDATE=always` writes it.
#[track_caller]
pub fn assert_snapshot(feature: &str, case: &str, arch: Arch, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(project_root().join("snapshots").join(feature));
    settings.set_snapshot_suffix(arch.name());
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(case, text));
}
