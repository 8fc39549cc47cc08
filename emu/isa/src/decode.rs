//! What an instruction is, what it needs, and whether it is legal.

use trapbox_machine::{Arch, BranchKind, Mode};

use crate::{Cpu, Trap, arch::isa, extension::Set};

/// What an engine must know of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    pub length: u8,
    pub route: Route,
    pub branch: Option<BranchKind>,
}

/// What becomes of an instruction on one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// A reserved encoding next to a legal instruction may pass for one: only a front end finds those.
    Legal,
    Syscall,
    /// [`Cpu::legality`] says why.
    Traps,
}

/// What some bytes are, whatever the CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Class {
    /// `needs` is empty for the base instruction set, and for hints that do nothing on a CPU without them.
    Valid {
        needs: Vec<&'static str>,
    },
    Privileged,
    /// An instruction whose purpose is to trap.
    Deliberate,
    /// No instruction, or only the start of one.
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Runs wherever its extensions do.
    Plain,
    Syscall,
    Privileged,
    Deliberate,
    Undefined,
}

/// The result of an architecture's decoder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decoded {
    pub length: u8,
    pub kind: Kind,
    pub branch: Option<BranchKind>,
    /// All of these are needed...
    pub needs: Set,
    /// ...unless the CPU has any of these.
    pub or_any: Set,
}

impl Decoded {
    pub const fn new(length: u8, kind: Kind, needs: Set) -> Self {
        Self { length, kind, branch: None, needs, or_any: Set::NONE }
    }

    /// The needed extensions that `available` lacks.
    pub fn lacking(&self, available: Set) -> Set {
        (self.needs - available).when(!available.intersects(self.or_any))
    }
}

impl Cpu {
    /// `None` where `bytes` ends inside the instruction.
    #[inline]
    pub fn shape(&self, mode: Mode, bytes: &[u8]) -> Option<Shape> {
        let decoded = self.decode(mode, bytes)?;
        let route = match decoded.kind {
            Kind::Plain if decoded.lacking(self.advertised).is_empty() => Route::Legal,
            Kind::Syscall => Route::Syscall,
            _ => Route::Traps,
        };
        Some(Shape { length: decoded.length, route, branch: decoded.branch })
    }

    /// The extension that a valid instruction needs and this CPU lacks.
    pub fn missing_extension(&self, mode: Mode, bytes: &[u8]) -> Option<&'static str> {
        let decoded = (isa(self.arch()).decode)(mode, bytes, Set::ALL).filter(|decoded| decoded.kind == Kind::Plain)?;
        let name = self.catalog().names(decoded.lacking(self.allowed)).next_back()?;
        (isa(self.arch()).has_valid_operands)(mode, bytes).then_some(name)
    }

    /// Whether trapbox may run the instruction on this CPU, or else why it traps. A reserved encoding next to a
    /// legal instruction may pass: see [`Self::trap_for_unknown`].
    pub fn legality(&self, mode: Mode, bytes: &[u8]) -> Result<(), Trap> {
        let decoded = self.decode(mode, bytes).ok_or(Trap::Undefined)?;
        match decoded.kind {
            Kind::Privileged => return Err(Trap::Privileged),
            Kind::Deliberate => return Err(Trap::Deliberate),
            Kind::Undefined => return Err(Trap::Undefined),
            Kind::Plain | Kind::Syscall => {}
        }
        if decoded.lacking(self.advertised).is_empty() {
            return Ok(());
        }
        Err(match self.missing_extension(mode, bytes) {
            Some(name) => Trap::MissingExtension(name),
            None => self.trap_for_unknown(mode, bytes),
        })
    }

    /// The trap for an encoding that the CPU's extensions allow and no front end knows: it is undefined if its
    /// operands are reserved, and otherwise not emulated.
    pub fn trap_for_unknown(&self, mode: Mode, bytes: &[u8]) -> Trap {
        match self.decode(mode, bytes) {
            Some(Decoded { needs, .. }) if (isa(self.arch()).has_valid_operands)(mode, bytes) => {
                let last = |set| self.catalog().names(set).next_back();
                Trap::NotEmulated(last(needs - self.advertised).or(last(needs)))
            }
            _ => Trap::Undefined,
        }
    }

    pub(crate) fn decode(&self, mode: Mode, bytes: &[u8]) -> Option<Decoded> {
        (isa(self.arch()).decode)(mode, bytes, self.allowed)
    }
}

pub fn classify(arch: Arch, mode: Mode, bytes: &[u8]) -> Class {
    let isa = isa(arch);
    let Some(decoded) = (isa.decode)(mode, bytes, Set::ALL) else { return Class::Undefined };
    match decoded.kind {
        Kind::Plain if !(isa.has_valid_operands)(mode, bytes) => Class::Undefined,
        Kind::Plain | Kind::Syscall => Class::Valid { needs: isa.catalog.names(decoded.needs).collect() },
        Kind::Privileged => Class::Privileged,
        Kind::Deliberate => Class::Deliberate,
        Kind::Undefined => Class::Undefined,
    }
}
