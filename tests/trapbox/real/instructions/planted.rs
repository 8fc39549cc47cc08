//! Shows that the comparison can fail: each fault below is planted in every case that has passed, and must be found.

use trapbox_isa::Cpu;
use trapbox_machine::Arch;

use super::{
    compare::{Ruling, Tally, Trial, describe},
    known::{BYTEWISE, SIGSEGV},
    state::*,
};

struct Fault {
    name: &'static str,
    /// Whether the CPU's cases must offer it a place.
    is_for: fn(&Cpu) -> bool,
    /// How many in a thousand an excuse may cover, because there the judge can't tell.
    tolerance: usize,
    /// Spoils our outcome. Returns false where the case has no place for it.
    plant: fn(&Case, &mut Outcome) -> bool,
}

fn has_pauth(cpu: &Cpu) -> bool {
    cpu.has("pauth")
}

const FAULTS: &[Fault] = &[
    Fault { name: "a wrong integer register", is_for: |_| true, tolerance: 30, plant: |_, ours| flip(&mut ours[1], 4) },
    Fault {
        name: "a wrong vector register",
        is_for: |_| true,
        tolerance: 30,
        plant: |_, ours| flip(&mut ours[VECTORS.start], 1 << 20),
    },
    Fault {
        name: "a stray store",
        is_for: |_| true,
        tolerance: 30,
        plant: |_, ours| flip(&mut ours[MEMORY.start], DATA + 0x800),
    },
    Fault {
        name: "a fault address that is off by one",
        is_for: |_| true,
        tolerance: 50,
        plant: |case, ours| is_data_fault(ours) && !case.is(BYTEWISE) && flip(&mut ours[SI_ADDR], 1),
    },
    Fault {
        name: "a NaN with another payload",
        is_for: |cpu| cpu.arch() == Arch::X86_64,
        tolerance: 0,
        plant: |case, ours| {
            // These bits are in the payload of a double, and of the single in their half of the word.
            let has_nan = |word: u64, bit: u32| {
                f64::from_bits(word).is_nan() || f32::from_bits((word >> (bit & 32)) as u32).is_nan()
            };
            let mut places = VECTORS.flat_map(|index| [(index, 5), (index, 37)]);
            let place = places.find(|&(index, bit)| ours[index] != case.state[index] && has_nan(ours[index], bit));
            case.is("add* sub* mul* div* hadd* hsub* dp* sqrt* round* min* max* cmp*")
                && place.is_some_and(|(index, bit)| flip(&mut ours[index], 1 << bit))
        },
    },
    Fault {
        name: "signing or authentication that leaves the pointer alone",
        is_for: has_pauth,
        tolerance: 0,
        plant: |case, ours| {
            let place = (0..PC).find(|&index| ours[index] != case.state[index] && ours[index] >> 55 & 1 == 0);
            let place =
                place.filter(|&index| case.is("aut*") || case.is("paci* pacd*") && case.state[index] >> 48 == 0);
            place.inspect(|&index| ours[index] = case.state[index]).is_some()
        },
    },
    Fault {
        name: "signing or authentication that spoils the address",
        is_for: has_pauth,
        tolerance: 0,
        plant: |case, ours| {
            let place = (0..=PC).find(|&index| ours[index] != case.state[index]).unwrap_or(SI_ADDR);
            case.is("pac* aut* ldra* braa* brab* blraa* blrab* reta*") && flip(&mut ours[place], 1 << 12)
        },
    },
];

fn flip(word: &mut u64, bits: u64) -> bool {
    *word ^= bits;
    true
}

/// At an address that qemu-user's host can have, since it loses the others.
fn is_data_fault(outcome: &Outcome) -> bool {
    (outcome[SIGNAL], outcome[PC]) == (SIGSEGV, SLOT) && outcome[SI_ADDR] >> 47 == 0
}

/// A line for each fault that too often goes unnoticed.
pub fn escapes(cpu: &Cpu, tally: &Tally<'_>) -> Vec<String> {
    let emulated = || tally.passed.iter().filter_map(|trial| Some((*trial, trial.ours?)));
    // An instruction that we may decline can still fault first.
    let completed = emulated().filter(|(_, ours)| ours[PC] != SLOT);
    let declined: Vec<_> = completed.map(|(trial, _)| Trial { ours: None, ..trial }).collect();
    let mut lines = Vec::from_iter(judge(tally, "a declined instruction", 10, &declined));
    for fault in FAULTS.iter().filter(|fault| (fault.is_for)(cpu)) {
        let spoiled = emulated().filter_map(|(trial, mut ours)| {
            let is_planted = (fault.plant)(trial.case, &mut ours);
            // One in 128 of qemu-user's authentication codes is zero, which looks like the fault itself.
            let is_visible = (0..ours.len()).any(|index| index != SI_CODE && ours[index] != trial.theirs[index]);
            (is_planted && is_visible).then_some(Trial { ours: Some(ours), ..trial })
        });
        lines.extend(judge(tally, fault.name, fault.tolerance, &spoiled.collect::<Vec<_>>()));
    }
    lines
}

fn judge(tally: &Tally<'_>, name: &str, tolerance: usize, trials: &[Trial<'_>]) -> Option<String> {
    let missed: Vec<_> = trials.iter().filter(|&&trial| !matches!(tally.rule(trial), Ruling::Unexplained(_))).collect();
    let examples: Vec<_> = missed.iter().take(5).map(|trial| describe(trial.case)).collect();
    println!("{:8} of {} planted are found: {name}", trials.len() - missed.len(), trials.len());
    let is_too_lax = trials.is_empty() || 1000 * missed.len() > tolerance * trials.len();
    is_too_lax.then(|| format!("{name}: {} of {}, as in {examples:?}", missed.len(), trials.len()))
}
