//! What translated code calls.
//!
//! Safety, for all of them: `run` is the pointer that [`Run::enter`] put in the context, and it is still waiting.

use trapbox_machine::{Branch, BranchKind, Flow};

use super::Run;
use crate::{
    context::Context,
    host::{Callbacks, Routine, Site, SiteKind},
    ir::{Call, Reg},
    soft,
};

pub const CALLBACKS: Callbacks = Callbacks { locate, observe, routine };

fn site(run: &Run<'_, '_>, number: u32) -> Site {
    run.translator.cache.tables().sites[number as usize]
}

unsafe extern "C" fn locate(run: *mut (), number: u32, address: u64) -> usize {
    // SAFETY: see the module's comment.
    let run = unsafe { &mut *run.cast::<Run<'_, '_>>() };
    let SiteKind::Access(request) = site(run, number).kind else { unreachable!("only accesses are located") };
    run.locate(request, address).map_or_else(
        |refusal| {
            run.refusal = refusal;
            0
        },
        <*mut u8>::expose_provenance,
    )
}

unsafe extern "C" fn observe(run: *mut (), number: u32, to: u64, sp: u64) -> bool {
    // SAFETY: see the module's comment.
    let run = unsafe { &mut *run.cast::<Run<'_, '_>>() };
    let Site { at, kind: SiteKind::Branch { kind, length }, .. } = site(run, number) else {
        unreachable!("only branches are observed")
    };
    let from = at.pc;
    let to = run.translator.guest.position(to).pc;
    if to == from.wrapping_add(length.into()) && matches!(kind, BranchKind::Jump | BranchKind::IndirectJump) {
        return false;
    }
    let branch = Branch { kind, from, length, to, sp };
    run.job.probes.branches.as_mut().is_some_and(|observer| observer.branch(branch) == Flow::Stop)
}

unsafe extern "C" fn routine(run: *mut (), number: u32) {
    // SAFETY: see the module's comment.
    let translator = &mut *unsafe { &mut *run.cast::<Run<'_, '_>>() }.translator;
    let Context { state, arguments, .. } = &mut *translator.context;
    match &translator.cache.tables().routines[number as usize] {
        Routine::Vector(vector) => soft::vector(state, vector),
        Routine::Float(float) => soft::float(state, float, &translator.guest.float),
        Routine::Helper(Call { function, inputs, argument, .. }) => {
            let inputs = std::array::from_fn(|index| if inputs[index] == Reg::ZERO { 0 } else { arguments[index] });
            arguments[0] = function.call(state, inputs, *argument);
        }
    }
}
