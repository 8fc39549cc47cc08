//! What a JIT has said of its own code: tables through `__register_frame` or gdb's interface, names in a perf map.

mod gdb;
pub(crate) mod perf_map;
pub(crate) mod table;

use perf_map::PerfMap;
use trapbox_loader::AddressMap;
use trapbox_unwind::{Location, Module, Process};

use super::Target;

/// Of all registered tables together, and of all files in gdb's interface.
const MOST_BYTES: u64 = 256 << 20;

/// For one process at one moment.
pub(super) struct Generated {
    registered: AddressMap<Module>,
    for_gdb: AddressMap<Module>,
    perf_map: PerfMap,
    pub notes: Vec<String>,
}

impl Generated {
    /// `tables` are the addresses that were given to `__register_frame`, oldest first.
    pub fn read(target: &Target<'_>, tables: &[u64]) -> Self {
        let mut notes = Vec::new();
        let perf_map = target.files.read_file(format!("/tmp/perf-{}.map", target.pid).as_bytes());
        Self {
            registered: by_address(table::read_all(target, target.arch, tables)),
            for_gdb: by_address(gdb::modules(target, &mut notes).into_iter().rev()),
            perf_map: PerfMap::parse(&perf_map.unwrap_or_default()),
            notes,
        }
    }

    /// The module to unwind with. A registered table is the one that exceptions would use.
    pub fn tables_at(&self, address: u64) -> Option<&Module> {
        self.registered.get(address).or_else(|| self.for_gdb.get(address))
    }

    /// Innermost first, and never none.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        let mut locations =
            self.for_gdb.get(address).map_or_else(|| vec![Location::default()], |it| it.locate(address));
        if let Some(outermost) = locations.last_mut().filter(|location| location.function.is_none()) {
            outermost.function = self.perf_map.name_at(address).map(str::to_owned);
        }
        locations
    }
}

/// A JIT reuses addresses, so the last module counts.
fn by_address(modules: impl IntoIterator<Item = Module>) -> AddressMap<Module> {
    modules.into_iter().flat_map(|module| Vec::from_iter(module.code().map(|code| (code, module.clone())))).collect()
}

/// The caller bounds `length`.
fn copy(process: &dyn Process, address: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    process.read(address, &mut bytes).then_some(bytes)
}
