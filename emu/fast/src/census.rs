//! How much of a program the fast engine leaves to its fallback.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fmt::Write,
    sync::{Arc, Mutex, PoisonError},
};

use trapbox_machine::{Arch, Engine, EngineError, Job, Mode, Progress};

use crate::FastEngine;

/// How many of the commonest mnemonics a summary names.
const LISTED: usize = 10;

/// Counts the instructions that an engine retires, by the encoding that each run starts with. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<Mutex<BTreeMap<u32, u64>>>);

struct Counted {
    engine: Box<dyn Engine>,
    census: Census,
}

impl Census {
    pub fn counting(&self, engine: Box<dyn Engine>) -> Box<dyn Engine> {
        Box::new(Counted { engine, census: self.clone() })
    }

    /// The share that was counted of `total` instructions, and a line for each of the commonest.
    pub fn summary(&self, arch: Arch, total: u64) -> String {
        let mut by_mnemonic = BTreeMap::<String, u64>::new();
        for (word, count) in self.0.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            let text = trapbox_isa::disassemble(arch, Mode::Standard, &word.to_le_bytes(), 0).text;
            *by_mnemonic.entry(text.split_whitespace().next().unwrap_or_default().into()).or_default() += count;
        }
        let mut commonest = Vec::from_iter(by_mnemonic);
        commonest.sort_by_key(|&(_, count)| Reverse(count));
        let counted: u64 = commonest.iter().map(|(_, count)| count).sum();
        let percent = 100.0 * counted as f64 / total.max(1) as f64;
        let mut summary = format!("{counted} of {total} instructions ({percent:.4}%) ran on Unicorn");
        if !FastEngine::supports(arch) {
            return summary;
        }
        for (mnemonic, count) in commonest.iter().take(LISTED).filter(|(_, count)| *count > 0) {
            let _ = write!(summary, "\n{count:>12}  {mnemonic}");
        }
        summary
    }
}

impl Engine for Counted {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        let mut bytes = [0; 4];
        job.memory.peek(job.space, job.registers.pc, &mut bytes);
        let progress = self.engine.run(job)?;
        let mut counts = self.census.0.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(u32::from_le_bytes(bytes)).or_default() += progress.retired;
        Ok(progress)
    }
}
