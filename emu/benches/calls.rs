//! Small calls per CPU-second through the API, each from a restored sandbox.

use trapbox::{Arch, Code, Error, Sandbox};

const CALLS: u32 = 20_000;

/// An addition and a return.
const THUNKS: [(Arch, &str); 4] = [
    (Arch::Riscv64, "00b50533 00008067"),
    (Arch::Aarch64, "8b010000 d65f03c0"),
    (Arch::Arm, "e0800001 e12fff1e"),
    (Arch::X86_64, "48 8d 04 37 c3"),
];

fn cpu_seconds() -> f64 {
    let statistics = std::fs::read_to_string("/proc/self/schedstat").expect("Linux's scheduler statistics");
    statistics.split(' ').next().and_then(|nanoseconds| nanoseconds.parse::<f64>().ok()).expect("a number") / 1e9
}

fn calls_per_second(arch: Arch, words: &str, lists_steps: bool) -> Result<f64, Error> {
    let mut sandbox = Sandbox::new(arch)?;
    let add = sandbox.load(Code::words(words))?;
    let (saved, start) = (sandbox.save(), cpu_seconds());
    for number in 0..CALLS {
        sandbox.restore(&saved)?;
        let call = sandbox.call(add).args([u64::from(number), 2]);
        let report = if lists_steps { call.run() } else { call.without_steps().run() }?;
        assert_eq!(report.returned(), Some(number + 2));
    }
    Ok(f64::from(CALLS) / (cpu_seconds() - start))
}

fn main() -> Result<(), Error> {
    println!("{:8} {:>12} {:>14}", "", "with steps", "without steps");
    for (arch, words) in THUNKS {
        let (listed, plain) = (calls_per_second(arch, words, true)?, calls_per_second(arch, words, false)?);
        println!("{arch:8} {listed:12.0} {plain:14.0}");
    }
    Ok(())
}
