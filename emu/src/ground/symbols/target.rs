//! One address space, whether a live guest's or a core file's.

use std::sync::Arc;

use trapbox_linux::Kernel;
use trapbox_loader::Binary;
use trapbox_machine::{Arch, Memory, Prot, Registers, SpaceId, memory::Label};
use trapbox_unwind::{Module, Process, Unwinder};

use super::Modules;

/// Of the page through which the host calls the guest.
pub(crate) const HOST_LABEL: &str = "[trapbox]";

/// Pages of code that no guest has written.
const SUPPLIED_PAGES: [&str; 3] = [HOST_LABEL, "[vdso]", "[vectors]"];

/// Marks the mappings of a core's library that isn't at hand. The core may have some of its bytes, but never all.
pub(crate) const ABSENT_INODE: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub arch: Arch,
    pub memory: &'a Memory,
    pub space: SpaceId,
    pub pid: u32,
    pub modules: &'a Modules,
    /// Whose view of files holds debug files and perf maps.
    pub files: &'a Kernel,
    /// The width of an address, above which aarch64 keeps authentication codes.
    pub address_bits: u32,
    /// What a JIT has said of its code is read again when this changes.
    pub epoch: u64,
}

impl Target<'_> {
    pub const DEFAULT_ADDRESS_BITS: u32 = 48;

    /// The ELF file that is mapped at `address`.
    pub fn file_at(&self, address: u64) -> Option<Module> {
        self.modules.of_mapping(self, self.memory.mapping(self.space, address)?)
    }

    /// Why the ELF file at `address` is not read, if it is too large.
    pub(super) fn unread_file(&self, address: u64) -> Option<String> {
        self.modules.why_unread(self, self.memory.mapping(self.space, address)?)
    }

    /// The symbols and lines of the ELF file at `address`, and its load bias.
    pub fn binary_at(&self, address: u64) -> Option<(Arc<Binary>, u64)> {
        self.file_at(address).and_then(|module| Some((Arc::clone(module.binary()?), module.bias())))
    }

    /// Whether `address` is mapped, and neither from an ELF file nor by the kernel: code there is `[jit]`.
    pub fn is_generated(&self, address: u64) -> bool {
        let Some(mapping) = self.memory.mapping(self.space, address) else { return false };
        match &mapping.label {
            Label::Special(name) => !SUPPLIED_PAGES.contains(name),
            Label::Anonymous => true,
            Label::File(file) if file.inode == ABSENT_INODE => false,
            Label::File(_) => {
                mapping.object().is_some_and(|id| self.memory.object_length(id) > 0)
                    && self.file_at(address).is_none()
                    && self.unread_file(address).is_none()
            }
        }
    }

    /// A pointer to the function or object of this name, in any module.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.symbols(name).next()
    }

    /// The same, from each module that defines it.
    pub fn symbols(&self, name: &str) -> impl Iterator<Item = u64> {
        let mut previous = None;
        let modules = self.memory.mappings(self.space).filter_map(move |mapping| {
            let is_new = previous.replace(&mapping.label) != Some(&mapping.label);
            self.modules.of_mapping(self, mapping).filter(|_| is_new)
        });
        modules
            .filter_map(move |module| Some(module.binary()?.symbol_named(name)?.pointer().wrapping_add(module.bias())))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.memory.peek_number(self.space, address, self.arch.word_size())
    }

    /// Where a function that began with these registers would return to. On arm it has the Thumb bit.
    pub fn link(&self, registers: &Registers) -> Option<u64> {
        match self.arch.convention().link {
            Some(number) => Some(trapbox_isa::strip_pointer(self.arch, registers.gpr[usize::from(number)])),
            None => self.word(registers.sp(self.arch)),
        }
    }

    pub fn is_host_page(&self, address: u64) -> bool {
        self.memory.mapping(self.space, address).is_some_and(|mapping| mapping.label == Label::Special(HOST_LABEL))
    }

    /// With the methods that the user has permitted.
    pub fn unwinder(&self) -> Unwinder<'_> {
        Unwinder::new(self).methods(self.modules.unwinder_methods()).address_bits(self.address_bits)
    }
}

impl Process for Target<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.memory.peek(self.space, address, buffer) == buffer.len()
    }

    fn module(&self, address: u64) -> Option<Module> {
        self.file_at(address).or_else(|| self.modules.generated(self, address)?.tables_at(address).cloned())
    }

    fn is_code(&self, address: u64) -> bool {
        self.memory.mapping(self.space, address).is_some_and(|mapping| mapping.prot.contains(Prot::EXEC))
    }
}
