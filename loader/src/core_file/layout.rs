//! Where the notes of a core file keep each register. One table serves reading and writing.

use trapbox_machine::{Arch, Registers, Slot};

pub const NT_PRSTATUS: u32 = 1;
pub const NT_FPREGSET: u32 = 2;

/// A note that holds registers of the thread whose `NT_PRSTATUS` came last.
pub struct RegisterNote {
    pub owner: &'static str,
    pub kind: u32,
    /// Of the whole note, as Linux writes it.
    pub size: usize,
    /// Offset, size and register.
    fields: Vec<(usize, usize, Slot)>,
    /// Writes what no register holds.
    complete: fn(&mut [u8], &Registers),
}

/// Offsets in `struct elf_prstatus` and `struct elf_prpsinfo`.
pub struct StatusLayout {
    /// Of 16 bits.
    pub signal: usize,
    /// Of 32 bits.
    pub thread_id: usize,
    pub registers: usize,
    /// In `elf_prpsinfo`, of 32 bits.
    pub process_id: usize,
    /// In `elf_prpsinfo`: 16 bytes of name, and then 80 of the command line, which end the structure.
    pub process_name: usize,
}

impl StatusLayout {
    pub fn of(arch: Arch) -> Self {
        match arch.word_size() {
            8 => Self { signal: 12, thread_id: 32, registers: 112, process_id: 24, process_name: 40 },
            _ => Self { signal: 12, thread_id: 24, registers: 72, process_id: 12, process_name: 28 },
        }
    }
}

impl RegisterNote {
    /// `NT_PRSTATUS` first.
    pub fn all(arch: Arch) -> Vec<Self> {
        (super::arch::abi(arch).notes)()
    }

    pub fn new(owner: &'static str, kind: u32, size: usize) -> Self {
        Self { owner, kind, size, fields: Vec::new(), complete: |_, _| {} }
    }

    /// After `words` registers comes one more word, `pr_fpvalid`.
    pub fn status(arch: Arch, words: usize, slots: impl IntoIterator<Item = Slot>) -> Self {
        let (start, word) = (StatusLayout::of(arch).registers, arch.word_size());
        Self::new("CORE", NT_PRSTATUS, start + word * (words + 1)).with(start, word, slots)
    }

    pub fn with(mut self, start: usize, size: usize, slots: impl IntoIterator<Item = Slot>) -> Self {
        self.fields.extend(slots.into_iter().enumerate().map(|(n, slot)| (start + n * size, size, slot)));
        self
    }

    pub fn completed_by(self, complete: fn(&mut [u8], &Registers)) -> Self {
        Self { complete, ..self }
    }

    /// `None` where the note is too short.
    pub fn decode(&self, note: &[u8], registers: &mut Registers) -> Option<()> {
        for &(offset, size, slot) in &self.fields {
            let mut bytes = [0; 16];
            bytes[..size].copy_from_slice(note.get(offset..offset + size)?);
            registers.set(slot, u128::from_le_bytes(bytes));
        }
        Some(())
    }

    /// The note's bytes.
    pub fn encode(&self, registers: &Registers) -> Vec<u8> {
        let mut note = vec![0; self.size];
        for &(offset, size, slot) in &self.fields {
            note[offset..offset + size].copy_from_slice(&registers.get(slot).to_le_bytes()[..size]);
        }
        (self.complete)(&mut note, registers);
        note
    }
}
