//! Watches a guest register its generated tables. Runtimes keep them in private structures, so the calls are
//! the only sure way to learn of them.

use std::collections::BTreeMap;

use trapbox_linux::Event;
use trapbox_machine::Prot;

use crate::{
    ground::symbols::Target,
    runner::{Instrument, Needs, Now, Scene, Verdict},
};

const MOST_TABLES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Register,
    Deregister,
    /// The list of gdb's JIT interface has changed.
    Announce,
}

/// Each takes the table as its first argument, if it takes any.
const FUNCTIONS: [(&str, Action); 11] = [
    ("__register_frame", Action::Register),
    ("__register_frame_info", Action::Register),
    ("__register_frame_info_bases", Action::Register),
    ("__unw_add_dynamic_fde", Action::Register),
    ("__unw_add_dynamic_eh_frame_section", Action::Register),
    ("__deregister_frame", Action::Deregister),
    ("__deregister_frame_info", Action::Deregister),
    ("__deregister_frame_info_bases", Action::Deregister),
    ("__unw_remove_dynamic_fde", Action::Deregister),
    ("__unw_remove_dynamic_eh_frame_section", Action::Deregister),
    ("__jit_debug_register_code", Action::Announce),
];

/// Keeps [`crate::ground::symbols::Modules`] told of each process's tables. It must watch a run from its start.
#[derive(Default)]
pub(crate) struct Registrations {
    functions: BTreeMap<u64, (&'static str, Action)>,
    has_started: bool,
}

impl Registrations {
    /// For a replay that ends in this state. Without generated code it watches nothing, and costs nothing.
    pub fn leading_to(goal: &Target<'_>) -> Self {
        let mut registrations = Self::default();
        let mut code = goal.memory.mappings(goal.space).filter(|mapping| mapping.prot.contains(Prot::EXEC));
        if code.any(|mapping| goal.is_generated(mapping.start)) {
            registrations.look_in(goal);
        }
        registrations
    }

    /// Also watches the functions that are now mapped in a process.
    pub fn look_in(&mut self, target: &Target<'_>) {
        for function in FUNCTIONS {
            self.functions
                .extend(target.symbols(function.0).map(|pointer| (target.arch.code_address(pointer), function)));
        }
    }
}

impl Instrument for Registrations {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        if !std::mem::replace(&mut self.has_started, true) {
            now.modules.edit_registered(|processes| processes.clear());
        }
        needs.breakpoints.extend(self.functions.keys());
        needs.events |= !self.functions.is_empty();
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        let pc = now.registers.pc;
        let Some(&(name, action)) = self.functions.get(&pc) else { return Verdict::Continue };
        // Another program may have other code at this address.
        let address = now
            .target()
            .binary_at(pc)
            .and_then(|(binary, bias)| Some(binary.symbol_named(name)?.address.wrapping_add(bias)));
        if address == Some(pc) {
            let table = now.registers.gpr[usize::from(now.arch.convention().arguments[0])];
            now.modules.edit_registered(|processes| {
                let tables = processes.entry(now.pid.0).or_default();
                tables.retain(|&known| known != table || action == Action::Announce);
                tables.extend((action == Action::Register && tables.len() < MOST_TABLES).then_some(table));
            });
        }
        Verdict::Continue
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        let pid = |thread| scene.thread(thread).map(|now| now.pid.0);
        let (heir, owner) = match *event {
            Event::Spawned { parent, child } => (pid(child), pid(parent)),
            Event::Executed { thread } => (pid(thread), None),
            _ => (None, None),
        };
        if let Some(heir) = heir.filter(|heir| Some(*heir) != owner) {
            scene.modules.edit_registered(|processes| match owner.and_then(|owner| processes.get(&owner)).cloned() {
                Some(tables) => processes.insert(heir, tables),
                None => processes.remove(&heir),
            });
        }
        Verdict::Continue
    }
}
