//! Extensions, sets of them, and the named sets that are profiles.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// Extensions of one architecture, by their rows in its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Set(u128);

impl Set {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u128::MAX);

    pub const fn row(index: usize) -> Self {
        Self(1 << index)
    }

    pub const fn of(parts: &[Self]) -> Self {
        match parts {
            [] => Self::NONE,
            [first, rest @ ..] => Self(first.0 | Self::of(rest).0),
        }
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, other: Self) -> bool {
        (other - self).is_empty()
    }

    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Set {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Set {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Set {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Who runs an extension's instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Support {
    Runs,
    /// No front end knows it, so a CPU that has it doesn't advertise it.
    Absent,
}

#[derive(Debug)]
pub(crate) struct Extension {
    pub name: &'static str,
    pub itself: Set,
    pub requires: Set,
    pub support: Support,
}

/// Declares a [`Set`] constant for each row of `CONSTANT "name" Support [what it requires];`, and their table.
///
/// Where an instruction needs several extensions that a CPU lacks, reports name the one that comes last.
macro_rules! extensions {
    ($($constant:ident $name:literal $support:ident $([$($required:ident),+])?;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Row { $($constant),* }
        $(pub const $constant: Set = Set::row(Row::$constant as usize);)*
        pub const TABLE: &[$crate::extension::Extension] = &[$($crate::extension::Extension {
            name: $name,
            itself: $constant,
            requires: Set::of(&[$($($required),+)?]),
            support: $crate::extension::Support::$support,
        }),*];
        /// What `max` has.
        pub const RUNNABLE: Set = $crate::extension::runnable(TABLE);
    };
}
pub(crate) use extensions;

pub(crate) const fn runnable(table: &[Extension]) -> Set {
    match table {
        [] => Set::NONE,
        [Extension { support: Support::Absent, .. }, rest @ ..] => runnable(rest),
        [first, rest @ ..] => Set::of(&[first.itself, runnable(rest)]),
    }
}

#[derive(Debug)]
pub(crate) struct Profile {
    pub name: &'static str,
    pub description: &'static str,
    /// Without what these require in turn.
    pub extensions: Set,
    /// What makes gcc and clang keep to this profile.
    pub compiler_flags: &'static str,
    /// MIDR on Arm, and the signature in CPUID leaf 1 on x86.
    pub model: u32,
}

/// What a CPU's name stands for, before extensions are added or removed.
#[derive(Clone, Copy)]
pub(crate) struct Base {
    pub profile: &'static Profile,
    pub extensions: Set,
    pub model: u32,
}

impl From<&'static Profile> for Base {
    fn from(profile: &'static Profile) -> Self {
        Self { profile, extensions: profile.extensions, model: profile.model }
    }
}

/// An architecture's extensions and profiles.
pub(crate) struct Catalog {
    pub extensions: &'static [Extension],
    /// Other spellings, and names for several extensions at once.
    pub aliases: &'static [(&'static str, Set)],
    /// From the oldest to the newest.
    pub profiles: &'static [Profile],
    /// Names that qemu-user and compilers know, each with the nearest profile, what it has beyond that, and its own
    /// [`Profile::model`].
    pub models: &'static [(&'static str, &'static str, Set, u32)],
    pub default_profile: &'static str,
    /// What no CPU that Linux runs on is without.
    pub mandatory: Set,
}

impl Catalog {
    pub fn members(&self, set: Set) -> impl DoubleEndedIterator<Item = &'static Extension> + use<> {
        self.extensions.iter().filter(move |extension| set.contains(extension.itself))
    }

    pub fn names(&self, set: Set) -> impl DoubleEndedIterator<Item = &'static str> + use<> {
        self.members(set).map(|extension| extension.name)
    }

    /// Every name that [`Self::find`] knows.
    pub fn spellings(&self) -> impl Iterator<Item = (&'static str, Set)> + use<> {
        self.extensions.iter().map(|extension| (extension.name, extension.itself)).chain(self.aliases.iter().copied())
    }

    pub fn find(&self, name: &str) -> Option<Set> {
        self.spellings().find(|(spelling, _)| *spelling == name).map(|(_, set)| set)
    }

    pub fn profile(&self, name: &str) -> Option<&'static Profile> {
        self.profiles.iter().find(|profile| profile.name == name)
    }

    /// A profile or a model.
    pub fn cpu(&self, name: &str) -> Option<Base> {
        let Some(&(_, profile, more, model)) = self.models.iter().find(|model| model.0 == name) else {
            return self.profile(name).map(Base::from);
        };
        self.profile(profile).map(|profile| Base { profile, extensions: profile.extensions | more, model })
    }

    pub fn select(&self, wanted: impl Fn(&Extension) -> bool) -> Set {
        self.extensions.iter().filter(|row| wanted(row)).fold(Set::NONE, |set, row| set | row.itself)
    }

    /// `set` and all that it requires.
    pub fn with_required(&self, set: Set) -> Set {
        let larger = self.members(set).fold(Set::NONE, |all, row| all | row.itself | row.requires);
        if larger == set { set } else { self.with_required(larger) }
    }

    /// `set` and all that requires any of it.
    pub fn with_dependents(&self, set: Set) -> Set {
        let larger = set | self.select(|row| row.requires.intersects(set));
        if larger == set { set } else { self.with_dependents(larger) }
    }
}
