//! What a JIT has said of its own code: tables through `__register_frame` or gdb's interface, names in a perf map.

mod gdb;
mod perf_map;
mod registrations;
mod table;

use perf_map::PerfMap;
pub(crate) use registrations::Registrations;
use trapbox_unwind::{Location, Module};

use super::Target;

/// For one process at one moment.
pub(super) struct Generated {
    registered: Vec<Module>,
    for_gdb: Vec<Module>,
    perf_map: PerfMap,
    pub notes: Vec<String>,
}

impl Generated {
    /// `tables` are the addresses that were given to `__register_frame`, oldest first.
    pub fn read(target: &Target<'_>, tables: &[u64]) -> Self {
        let mut notes = Vec::new();
        let perf_map = target.files.read_file(format!("/tmp/perf-{}.map", target.pid).as_bytes());
        Self {
            registered: tables.iter().rev().filter_map(|&address| table::read(target, address)).collect(),
            for_gdb: gdb::modules(target, &mut notes),
            perf_map: PerfMap::parse(&perf_map.unwrap_or_default()),
            notes,
        }
    }

    /// The module to unwind with. A registered table is the one that exceptions would use.
    pub fn tables_at(&self, address: u64) -> Option<&Module> {
        self.registered.iter().find(|module| module.contains(address)).or_else(|| self.symbols_at(address))
    }

    fn symbols_at(&self, address: u64) -> Option<&Module> {
        self.for_gdb.iter().find(|module| module.contains(address))
    }

    /// Innermost first, and never none.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        let mut locations = self.symbols_at(address).map_or_else(|| vec![Location::default()], |it| it.locate(address));
        if let Some(outermost) = locations.last_mut().filter(|location| location.function.is_none()) {
            outermost.function = self.perf_map.name_at(address).map(str::to_owned);
        }
        locations
    }
}
