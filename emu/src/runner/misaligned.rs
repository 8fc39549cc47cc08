//! What becomes of an access that an engine has found misaligned: mostly a signal, but Linux may complete it.

use trapbox_isa::Trap;
use trapbox_linux::ThreadId;
use trapbox_machine::{Exception, Mode, Probes};

use super::{Guest, LONGEST_INSTRUCTION, Runner, Stretch};

/// How many instructions that Linux fixes up get a note each.
const MOST_NOTES: usize = 4;

impl Runner {
    pub(super) fn misaligned(
        &mut self,
        guest: &mut Guest,
        thread: ThreadId,
        address: u64,
        probes: Probes<'_>,
        stretch: &mut Stretch,
    ) {
        let arch = self.cpu.arch();
        let (registers, memory, space) = guest.kernel.context(thread);
        let (pc, mode) = (registers.pc, registers.mode(arch));
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = memory.peek(space, pc, &mut bytes);
        if !self.cpu.is_fixed_up(&bytes[..length], registers) {
            return self.raise(guest, thread, Trap::Exception(Exception::Misaligned { address }));
        }
        let retired = stretch.retired;
        self.assist(guest, thread, Probes { strict_alignment: false, ..probes }, stretch);
        let is_fixed_up = stretch.retired > retired;
        let (registers, ..) = guest.kernel.context(thread);
        if is_fixed_up && registers.mode(arch) != mode {
            // The kernel sets pc alone, so such a return can't change between ARM and Thumb.
            registers.jump(arch, if mode == Mode::Thumb { registers.pc | 1 } else { registers.pc & !3 });
        }
        if !is_fixed_up || guest.fixed_up.len() > MOST_NOTES || guest.fixed_up.contains(&pc) {
            return;
        }
        guest.fixed_up.push(pc);
        guest.kernel.note(if guest.fixed_up.len() > MOST_NOTES {
            "Linux fixed up further misaligned instructions".to_owned()
        } else {
            format!(
                "`{}` at {pc:#x} got the misaligned address {address:#x}. Linux fixes that up, slowly; \
                 a 64-bit kernel without COMPAT_ALIGNMENT_FIXUPS sends SIGBUS",
                trapbox_isa::disassemble(arch, mode, &bytes[..length], pc).text
            )
        });
    }
}
