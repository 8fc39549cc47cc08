//! A CPU: a profile with extensions added or taken away.

use std::{fmt, sync::Arc};

use trapbox_machine::Arch;

use crate::{
    arch::{self, isa},
    extension::{Base, Catalog, Profile, Set, Support},
};

/// What a guest runs on. Cheap to clone.
#[derive(Clone)]
pub struct Cpu {
    arch: Arch,
    name: Arc<str>,
    pub(crate) profile: &'static Profile,
    /// As [`Profile::model`].
    pub(crate) model: u32,
    /// The extensions that the CPU's name spells out.
    pub(crate) named: Set,
    /// What is legal.
    pub(crate) allowed: Set,
    /// The part of `allowed` that trapbox can run, which is all that the guest is told of.
    pub(crate) advertised: Set,
}

/// What `/proc/cpuinfo` tells that is up to the kernel.
#[derive(Clone, Copy, Debug)]
pub struct System {
    pub processors: usize,
    /// The width of virtual addresses.
    pub address_bits: u32,
}

/// An architecture's profiles, from the oldest to the newest.
pub fn profiles(arch: Arch) -> impl Iterator<Item = Cpu> {
    isa(arch).catalog.profiles.iter().map(move |profile| Cpu::new(arch, profile.name, profile.into()))
}

impl Cpu {
    pub(crate) fn new(arch: Arch, name: &str, Base { profile, extensions, model }: Base) -> Self {
        let catalog = isa(arch).catalog;
        let allowed = catalog.with_required(extensions | catalog.mandatory);
        let advertised = allowed - catalog.select(|row| row.support == Support::Absent);
        Self { arch, name: name.into(), profile, model, named: Set::NONE, allowed, advertised }
    }

    pub fn default_for(arch: Arch) -> Self {
        let catalog = isa(arch).catalog;
        let profile = catalog.profile(catalog.default_profile).unwrap_or(&catalog.profiles[0]);
        Self::new(arch, profile.name, profile.into())
    }

    pub(crate) fn catalog(&self) -> &'static Catalog {
        isa(self.arch).catalog
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// As [`Cpu::parse`] takes it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One line on the profile that this CPU starts from.
    pub fn description(&self) -> &'static str {
        self.profile.description
    }

    /// Whether the extension's instructions are legal, be they emulated or not.
    pub fn has(&self, extension: &str) -> bool {
        self.catalog().find(extension).is_some_and(|set| self.allowed.contains(set))
    }

    /// Whether it checks the targets of indirect branches in guarded pages.
    #[inline]
    pub fn has_bti(&self) -> bool {
        self.arch == Arch::Aarch64 && self.allowed.contains(arch::aarch64::BTI)
    }

    /// Whether the CPU has the extension and trapbox can run it. Only then is the guest told of it.
    pub fn advertises(&self, extension: &str) -> bool {
        self.catalog().find(extension).is_some_and(|set| self.advertised.contains(set))
    }

    pub fn extensions(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.catalog().names(self.allowed)
    }

    /// The extensions that the CPU has and trapbox can't run.
    pub fn not_emulated(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.catalog().names(self.allowed - self.advertised)
    }

    /// Those of [`Self::not_emulated`] that were asked for one by one, as in `+sve` or `rv64gcv`.
    pub fn named_and_not_emulated(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.catalog().names(self.named & (self.allowed - self.advertised))
    }

    /// The same CPU with every extension that trapbox knows of.
    pub fn with_everything(&self) -> Self {
        Self::new(self.arch, &self.name, Base { profile: self.profile, extensions: Set::ALL, model: self.model })
    }

    /// What `--cpu` must be for the extension to be legal: the oldest profile that has it, or else this CPU with
    /// the extension added.
    pub fn first_with(&self, extension: &str) -> String {
        let keeps_the_rest = |cpu: &Cpu| cpu.allowed.contains(self.allowed);
        match profiles(self.arch).find(|cpu| cpu.has(extension) && keeps_the_rest(cpu)) {
            Some(cpu) => cpu.name().to_owned(),
            None => format!("{},+{extension}", self.name),
        }
    }

    /// The options that keep gcc and clang from using an extension that this CPU lacks.
    pub fn flags_avoiding(&self, extension: &str) -> String {
        let catalog = self.catalog();
        let unwanted = catalog.find(extension).unwrap_or_default();
        if catalog.with_required(self.profile.extensions).intersects(unwanted) {
            (isa(self.arch).flags_without)(self, extension)
        } else {
            self.profile.compiler_flags.to_owned()
        }
    }

    /// `AT_HWCAP` and `AT_HWCAP2`.
    pub fn hwcap(&self) -> [u64; 2] {
        (isa(self.arch).hwcap)(self)
    }

    /// `AT_PLATFORM`.
    pub fn platform(&self) -> Option<&'static str> {
        (isa(self.arch).platform)(self)
    }

    /// The text of `/proc/cpuinfo`.
    pub fn cpuinfo(&self, system: System) -> String {
        (0..system.processors).map(|index| (isa(self.arch).cpuinfo)(self, index, system)).collect()
    }

    /// The answer of `riscv_hwprobe`; `None` for a key that Linux doesn't know.
    pub fn hwprobe(&self, key: i64) -> Option<u64> {
        (self.arch == Arch::Riscv64).then(|| arch::riscv64::hwprobe(self, key)).flatten()
    }

    /// The bits of those rows whose extensions are all advertised.
    pub(crate) fn feature_bits(&self, features: &[Feature]) -> u64 {
        self.advertised_among(features).fold(0, |bits, Feature(bit, ..)| bits | 1 << bit)
    }

    pub(crate) fn feature_names(&self, features: &[&[Feature]]) -> String {
        let names = features.iter().flat_map(|word| self.advertised_among(word)).map(|Feature(_, name, _)| *name);
        names.filter(|name| !name.is_empty()).collect::<Vec<_>>().join(" ")
    }

    fn advertised_among<'a>(&self, features: &'a [Feature]) -> impl Iterator<Item = &'a Feature> {
        features.iter().filter(|Feature(_, _, needs)| self.advertised.contains(*needs))
    }
}

/// A bit of a word that a guest can query, its name in `/proc/cpuinfo` if it has one, and what it stands for.
pub(crate) struct Feature(pub u8, pub &'static str, pub Set);

impl fmt::Debug for Cpu {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Cpu({} {})", self.arch, self.name)
    }
}

impl PartialEq for Cpu {
    fn eq(&self, other: &Self) -> bool {
        let identity = |cpu: &Self| (cpu.arch, cpu.profile.name, cpu.model, cpu.allowed);
        identity(self) == identity(other)
    }
}

impl Eq for Cpu {}
