//! The architectures as users name them. Inside, [`trapbox_machine::Arch`] is a closed enum that leads to tables; this
//! one may grow, and shows none of them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use trapbox_machine::Arch as Machine;

use crate::Error;

/// A guest architecture. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit RISC-V.
    Riscv64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm, in ARM or Thumb state.
    Arm,
    /// 64-bit x86.
    X86_64,
}

impl Arch {
    /// Every architecture, in the order that listings use.
    pub const ALL: &[Self] = &[Self::Riscv64, Self::Aarch64, Self::Arm, Self::X86_64];

    /// The name that `--arch` takes and reports show.
    pub fn name(self) -> &'static str {
        self.machine().name()
    }

    /// The size of a pointer, in bytes.
    pub fn word_size(self) -> usize {
        self.machine().word_size()
    }

    pub(crate) fn of(machine: Machine) -> Self {
        match machine {
            Machine::Riscv64 => Self::Riscv64,
            Machine::Aarch64 => Self::Aarch64,
            Machine::Arm => Self::Arm,
            Machine::X86_64 => Self::X86_64,
        }
    }

    pub(crate) fn machine(self) -> Machine {
        match self {
            Self::Riscv64 => Machine::Riscv64,
            Self::Aarch64 => Machine::Aarch64,
            Self::Arm => Machine::Arm,
            Self::X86_64 => Machine::X86_64,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        name.parse().map(Self::of).map_err(Error::invalid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_architecture_is_listed_under_its_own_name() {
        assert_eq!(Arch::ALL, Machine::ALL.map(Arch::of));
        for arch in Arch::ALL {
            assert_eq!(serde_json::to_value(arch).unwrap(), arch.name());
        }
    }
}
