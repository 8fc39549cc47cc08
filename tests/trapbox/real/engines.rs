//! Real programs on the fast engine.

use crate::support::{Arch, Finished, debian_root, finish, trapbox};

const PROGRAMS: [&[&str]; 3] = [
    &["/usr/bin/perl", "-e", r#"printf "%.5f %s\n", sin(1) * exp(2) / 3, join ",", sort map { $_ * 977 } 1..50"#],
    &["/usr/bin/lua5.4", "-e", "local s = 0 for i = 1, 2e4 do s = s + i % 7 / 3 end print(s, ('ab'):rep(999):upper())"],
    &["/usr/bin/sha256sum", "/usr/bin/true"],
];

const GUESTS: [Arch; 4] = [Arch::Riscv64, Arch::Aarch64, Arch::Arm, Arch::X86_64];

fn run_each(option: &str) -> impl Iterator<Item = Finished> {
    let cases = GUESTS.into_iter().flat_map(|arch| PROGRAMS.map(|program| (arch, program)));
    cases.map(move |(arch, program)| {
        finish(trapbox().args(["run", option, "-L"]).arg(debian_root(arch)).args(program)).assert_success()
    })
}

#[test]
fn the_engines_never_diverge() {
    run_each("--engine=lockstep").for_each(|run| assert_eq!(run.stderr, ""));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn ordinary_programs_hardly_ever_fall_back() {
    // Less than one in a thousand: stores that lie in two pages, `cpuid`, and the `fxsave` of lazy binding.
    run_each("--engine-stats").for_each(|run| assert!(run.stderr.contains(" instructions (0.0"), "{}", run.stderr));
}

/// xz's decoder is long straight code, in which a block borrows all host registers and has to give them back.
#[test]
fn a_block_that_has_borrowed_registers_can_start_again() {
    for arch in GUESTS {
        let pipeline = ["/usr/bin/dash", "-c", "seq 1000 | xz -1 | xz -d | tail -n 1"];
        let run = finish(trapbox().args(["run", "-L"]).arg(debian_root(arch)).args(pipeline));
        assert_eq!(run.assert_success().stdout, "1000\n");
    }
}
