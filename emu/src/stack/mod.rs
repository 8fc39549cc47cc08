//! From addresses to modules, symbols and stacks.

use std::{cell::RefCell, collections::HashMap, path::PathBuf, rc::Rc};

use trapbox_linux::{Kernel, ThreadId};
use trapbox_loader::{Binary, Image};
use trapbox_machine::{
    Arch, Memory, Prot, Registers, SpaceId,
    memory::{Backing, Label},
};

use crate::{
    Frame,
    report::{Address, Method},
    runner::{Instrument, Now},
};

/// The files behind a sandbox's mappings, each read when a report first needs it.
pub(crate) struct Modules {
    binaries: RefCell<HashMap<(u64, u64), Option<Rc<Binary>>>>,
}

impl Modules {
    pub fn new(_methods: Option<Vec<Method>>, _debug_dirs: Vec<PathBuf>) -> Self {
        Self { binaries: RefCell::default() }
    }
}

/// The true call stacks of all threads.
#[derive(Default)]
pub(crate) struct CallRecorder;

impl Instrument for CallRecorder {}

pub(crate) struct Backtrace {
    pub frames: Vec<Frame>,
    pub end: String,
    pub notes: Vec<String>,
}

/// One address space, of a live guest or of a core file.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub arch: Arch,
    pub memory: &'a Memory,
    pub space: SpaceId,
    pub modules: &'a Modules,
    pub kernel: Option<&'a Kernel>,
}

impl<'a> Target<'a> {
    pub fn live(now: &Now<'a>) -> Self {
        Self { arch: now.arch, memory: now.memory, space: now.space, modules: now.modules, kernel: Some(now.kernel) }
    }

    /// The module that holds `address`, and its load bias.
    pub fn binary_at(&self, address: u64) -> Option<(Rc<Binary>, u64)> {
        let mapping = self.memory.mapping(self.space, address)?;
        let (Label::File(file), Backing::Object { id, offset }) = (&mapping.label, mapping.backing) else {
            return None;
        };
        let read_at = |offset, buffer: &mut [u8]| self.memory.read_object(id, offset, buffer).map(drop);
        let read =
            || Image::read(self.memory.object_length(id), &read_at).ok().map(|image| Rc::new(Binary::new(image)));
        let binary =
            self.modules.binaries.borrow_mut().entry((file.device, file.inode)).or_insert_with(read).clone()?;
        let bias = binary.image().bias_of_mapping(mapping.start, offset, mapping.prot.contains(Prot::EXEC))?;
        Some((binary, bias))
    }

    /// Whether `address` is mapped, and neither from an ELF file nor by the kernel: code there is `[jit]`.
    pub fn is_generated(&self, address: u64) -> bool {
        let mapping = self.memory.mapping(self.space, address);
        mapping.is_some_and(|mapping| mapping.label != Label::Special("[vdso]")) && self.binary_at(address).is_none()
    }

    /// A pointer to the function or object of this name, in any module.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let mut binaries = self.memory.mappings(self.space).filter_map(|mapping| self.binary_at(mapping.start));
        binaries.find_map(|(binary, bias)| Some(binary.symbol_named(name)?.pointer().wrapping_add(bias)))
    }

    /// The innermost function at the instruction at `pc`.
    pub fn frame_at(&self, pc: u64) -> Frame {
        let mut frame = Frame { pc: Address(pc), ..Frame::default() };
        let Some(mapping) = self.memory.mapping(self.space, pc) else { return frame };
        let base_name = |path: &str| path.rsplit('/').next().map(str::to_owned);
        if let (Some((binary, bias)), Label::File(file)) = (self.binary_at(pc), &mapping.label) {
            let location = binary.locate(pc.wrapping_sub(bias)).swap_remove(0);
            frame.module = base_name(&String::from_utf8_lossy(&file.path));
            frame.offset = Some(Address(pc.wrapping_sub(bias)));
            frame.file = location.file.as_deref().and_then(base_name);
            (frame.function, frame.path, frame.line) = (location.function, location.file, location.line);
            frame.inlined = location.inlined;
        } else {
            (frame.module, frame.offset) = (Some(Frame::JIT.to_owned()), Some(Address(pc - mapping.start)));
        }
        frame
    }

    /// At most about `most_frames` frames.
    pub fn backtrace(
        &self,
        registers: &Registers,
        _recorded: Option<(&CallRecorder, ThreadId)>,
        _most_frames: usize,
    ) -> Backtrace {
        Backtrace { frames: vec![self.frame_at(registers.pc)], end: "no-method".to_owned(), notes: Vec::new() }
    }
}
