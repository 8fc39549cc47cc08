//! Relocations of branches, which may need a veneer or a switch between ARM and Thumb.

use trapbox_machine::{Arch, Mode};

use super::{
    arch::arm,
    howto::{Base, Jump},
    relocate::{Linker, Problem, Site, store},
    resolve::Definition,
};

/// Where a branch leads.
#[derive(Clone, Copy)]
struct Landing {
    /// With the addend, and without a Thumb bit.
    operand: u64,
    mode: Mode,
}

impl<'a> Linker<'_, 'a> {
    pub fn apply_branch(&mut self, site: &Site<'a>, jump: Jump, place: &mut [u8]) -> Result<(), Problem> {
        let past_symbol = site.relocation.addend.wrapping_add(jump.bias);
        if self.program.is_left_to_loader(site.target) {
            return match past_symbol {
                0 => self.branch_through_veneer(site, jump, place, 0),
                _ => Err("leads into the middle of a function that only the dynamic loader can find".into()),
            };
        }
        let is_label = matches!(site.target, Definition::Symbol(id) if !self.program.symbol(id).is_function());
        let pointer = self.address(site.target)?;
        // Only a function's symbol tells its instruction set. For a label, the instruction is believed.
        let is_thumb = match self.program.arch {
            Arch::Arm if is_label => {
                (jump.from == Mode::Thumb) != (jump.can_exchange && arm::exchanges(jump.from, place))
            }
            arch => arch.code_mode(pointer) == Mode::Thumb,
        };
        let landing = Landing {
            operand: self.program.arch.code_address(pointer).wrapping_add_signed(site.relocation.addend),
            mode: if is_thumb { Mode::Thumb } else { Mode::Standard },
        };
        let reaches = site.howto.field.holds(self.distance(site, jump, landing));
        if reaches && (landing.mode == jump.from || jump.can_exchange) || is_label && !jump.to_any_label {
            return self.store_branch(site, jump, place, landing);
        }
        let thumb_bit = i64::from(is_thumb && self.program.arch.code_mode(pointer) != Mode::Thumb);
        self.branch_through_veneer(site, jump, place, past_symbol.wrapping_add(thumb_bit))
    }

    fn branch_through_veneer(
        &mut self,
        site: &Site<'a>,
        jump: Jump,
        place: &mut [u8],
        addend: i64,
    ) -> Result<(), Problem> {
        let veneer = self.veneer(site.region, site.target, addend)?;
        let entry = if jump.from == Mode::Thumb { veneer } else { veneer + self.abi.veneer.entry };
        let landing = Landing { operand: entry.wrapping_add_signed(-jump.bias), mode: jump.from };
        self.store_branch(site, jump, place, landing)
    }

    fn distance(&self, site: &Site<'a>, jump: Jump, landing: Landing) -> i64 {
        let leaves_thumb = (jump.from, landing.mode) == (Mode::Thumb, Mode::Standard);
        self.value(site, if leaves_thumb { Base::AlignedPlace } else { Base::Place }, landing.operand)
    }

    fn store_branch(&self, site: &Site<'a>, jump: Jump, place: &mut [u8], landing: Landing) -> Result<(), Problem> {
        let distance = self.distance(site, jump, landing);
        if jump.can_exchange && landing.mode == Mode::Standard && distance % 4 != 0 {
            return Err("leads to ARM code that isn't aligned; if it is Thumb, give it `.type NAME, %function`".into());
        }
        store(site, place, landing.operand, distance)?;
        if jump.can_exchange {
            arm::set_exchange(jump.from, place, landing.mode != jump.from, distance);
        }
        Ok(())
    }
}
