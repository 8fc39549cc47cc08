//! Turns addresses into the frames of a report.

use trapbox_loader::Location;
use trapbox_machine::memory::Label;
use trapbox_unwind::CodeAddress;

use super::{
    Target,
    system::{is_system_code, is_system_file},
};
use crate::{
    Frame,
    report::{Address, base_name},
};

impl Target<'_> {
    /// The innermost function at the instruction at `pc`.
    pub fn frame_at(&self, pc: u64) -> Frame {
        self.frames_at(CodeAddress::Instruction(pc)).swap_remove(0)
    }

    /// Innermost first, and never none.
    pub fn frames_at(&self, address: CodeAddress) -> Vec<Frame> {
        let (pc, inside) = (address.value(), address.for_lookup());
        let mut base = Frame { pc: Address(pc), ..Frame::default() };
        let Some(mapping) = self.memory.mapping(self.space, inside) else { return vec![base] };
        if self.is_generated(inside) {
            (base.module, base.offset) = (Some(Frame::JIT.to_owned()), Some(Address(pc - mapping.start)));
            return self.locate_generated(inside).into_iter().map(|location| located(&base, location)).collect();
        }
        (base.module, base.system) = match &mapping.label {
            Label::File(file) => (Some(base_name(&file.path)), is_system_file(&file.path)),
            Label::Special(name) => (Some((*name).to_owned()), true),
            Label::Anonymous => (None, false),
        };
        let Some((binary, bias)) = self.binary_at(inside) else { return vec![base] };
        base.offset = Some(Address(pc.wrapping_sub(bias)));
        let inside = inside.wrapping_sub(bias);
        let frame = |location| {
            let system = base.system || is_system_code(&binary, inside, &location);
            Frame { system, ..located(&base, location) }
        };
        binary.locate(inside).into_iter().map(frame).collect()
    }

    fn locate_generated(&self, address: u64) -> Vec<Location> {
        self.modules.generated(self, address).map_or_else(|| vec![Location::default()], |it| it.locate(address))
    }

    /// What is wrong with the files that describe an address.
    pub fn notes_on(&self, address: u64, frame: &Frame) -> Vec<String> {
        match self.modules.generated(self, address) {
            Some(generated) => generated.notes.clone(),
            None => {
                let name = frame.module.as_deref().unwrap_or_default();
                let mut notes = self.binary_at(address).map(|(binary, _)| binary.notes(name)).unwrap_or_default();
                notes.extend(self.unread_file(address).map(|why| format!("{name} has no symbols or tables: {why}")));
                notes
            }
        }
    }

    /// `None` where no symbol holds the address.
    pub fn starts_function(&self, address: u64) -> Option<bool> {
        let (binary, bias) = self.binary_at(address)?;
        let symbol = binary.symbol_at(address.wrapping_sub(bias))?;
        Some(symbol.address.wrapping_add(bias) == address && symbol.size > 0 && !symbol.name.contains(".cold"))
    }
}

fn located(base: &Frame, location: Location) -> Frame {
    let Location { function, file: path, line, inlined, .. } = location;
    Frame { function, file: path.as_ref().map(|path| base_name(path.as_bytes())), path, line, inlined, ..base.clone() }
}
