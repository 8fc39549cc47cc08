//! Manifests, stored snapshots and captured output.

use super::Folder;

const TEST: &str = "[[test]]\nname = 'a'\narch = 'x86_64'\n";

#[test]
fn a_manifest_that_multiplies_or_nests_without_end_is_refused() {
    let list = |count: usize, item: fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(",");
    let seeds = format!("seed = [{}]", list(50_000, |n| n.to_string()));
    let cpus = format!("cpu = [{}]", list(20_000, |_| "'x86-64-v1'".to_owned()));
    for (keys, message) in [
        (format!("{seeds}\n{cpus}"), "multiply to more than 100000 cases"),
        (format!("{seeds}\nstdin = '{}'", "x".repeat(1 << 20)), "`stdin` takes the values of all cases past 256 MiB"),
        (format!("args = {}", "[".repeat(100_000)), "trapbox.toml:5: "),
        (format!("env{} = 1", ".a".repeat(100_000)), "recursion"),
        (format!("{} = 1", "k".repeat(4 << 20)), "unknown key"),
    ] {
        Folder::with("trapbox.toml", format!("{TEST}hex = 'c3'\n{keys}\n")).assert_says("test", 125, message);
    }
}

#[test]
fn a_snapshot_is_a_regular_file_of_bounded_size() {
    let folder = Folder::with("trapbox.toml", format!("{TEST}hex = 'c3'\nseed = [1, 2]"));
    folder.shell(
        "mkdir snapshots; cd snapshots; mkfifo a@x86_64-seed1.snap; truncate -s 100G a@x86_64-seed2.snap unused.snap",
    );
    folder.assert_says("test seed1", 1, "not a regular file");
    folder.assert_says("test seed2", 1, "larger than 256 MiB");
}

#[test]
fn a_guest_that_prints_for_ever_ends_with_a_short_diff() {
    // 1: write(1, buffer, 4096); jmp 1b
    let code = "hex = '48 89 fe bf 01 00 00 00 ba 00 10 00 00 b8 01 00 00 00 0f 05 eb f7'";
    let folder = Folder::with("trapbox.toml", format!("{TEST}{code}\nargs = ['str:{}']", "y".repeat(4096)));
    let failed = folder.shell("trapbox test -j 1");
    assert!(failed.stdout.len() < 50_000, "{}", failed.stdout.len());
    assert!(failed.status == 1 && failed.stdout.contains("+outcome: limit (bytes of captured output)"), "{failed:?}");
}
