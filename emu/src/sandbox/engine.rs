//! The choice of an engine.

use std::str::FromStr;

use trapbox_fast::{Census, FastEngine, Lockstep};
use trapbox_isa::Cpu;
use trapbox_semantics::Interpreter;

use crate::{Error, ground::names};

type AnyEngine = Box<dyn trapbox_machine::Engine>;

/// Which engine executes instructions. Results are the same on all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// The fastest that the host allows.
    #[default]
    Auto,
    /// The independent reference. It needs the cargo feature `unicorn`, which is a default one.
    Unicorn,
    /// The fast engine, checked against Unicorn, or against the interpreter in a build without it. Running fails at the
    /// first block where they differ.
    Lockstep,
    /// The definition of every instruction, which runs slowly on any host.
    Interpreter,
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let choices = [
            (Self::Auto, "auto"),
            (Self::Unicorn, "unicorn"),
            (Self::Lockstep, "lockstep"),
            (Self::Interpreter, "interpreter"),
        ];
        names::choose("engine", name, &choices)
    }
}

impl Engine {
    pub(super) fn create(self, cpu: &Cpu, census: Option<&Census>) -> Result<AnyEngine, Error> {
        match self {
            Self::Auto => Ok(fast(cpu, census).unwrap_or_else(|| interpreter(cpu))),
            Self::Interpreter => Ok(interpreter(cpu)),
            Self::Unicorn => unicorn(cpu).ok_or_else(|| {
                Error::invalid(
                    "this trapbox was built without Unicorn\nhelp: use --engine interpreter as the reference",
                )
            }),
            Self::Lockstep => {
                let (subject, reference) = match (fast(cpu, census), unicorn(cpu)) {
                    (Some(fast), Some(unicorn)) => (fast, unicorn),
                    (Some(fast), None) => (fast, interpreter(cpu)),
                    (None, Some(unicorn)) => (interpreter(cpu), unicorn),
                    (None, None) => {
                        return Err(Error::invalid(
                            "lockstep needs two engines, and this host runs only the interpreter\n\
                             help: build trapbox with its feature `unicorn`",
                        ));
                    }
                };
                Ok(Box::new(Lockstep::new(cpu.clone(), subject, reference)))
            }
        }
    }
}

fn interpreter(cpu: &Cpu) -> AnyEngine {
    Box::new(Interpreter::new(cpu.clone()))
}

/// `None` where the host can't run translated code.
fn fast(cpu: &Cpu, census: Option<&Census>) -> Option<AnyEngine> {
    let mut fast = FastEngine::new(cpu.clone())?;
    if let Some(census) = census {
        fast.count_into(census.clone());
    }
    Some(Box::new(fast))
}

#[cfg(feature = "unicorn")]
fn unicorn(cpu: &Cpu) -> Option<AnyEngine> {
    Some(Box::new(trapbox_semantics::Assisted::new(cpu.clone(), trapbox_unicorn::UnicornEngine::new(cpu.clone()))))
}

#[cfg(not(feature = "unicorn"))]
fn unicorn(_: &Cpu) -> Option<AnyEngine> {
    None
}
