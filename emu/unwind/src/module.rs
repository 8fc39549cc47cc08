//! A file's tables and symbols, placed at the address where the file was loaded.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use trapbox_loader::{AddressMap, Binary, Bytes, DebugSearch, Image, SymbolKind};
use trapbox_machine::Arch;

use crate::{End, Error, Location, Method, cfi, exidx};

/// A program, a shared library or a JIT's table. Tables are read on first use; clones share them.
#[derive(Clone)]
pub struct Module {
    tables: Arc<Tables>,
    /// A run-time address is a file address plus this.
    bias: u64,
}

type LazyTable = OnceLock<Result<Option<cfi::Table>, End>>;

#[derive(Default)]
struct Tables {
    binary: Option<Arc<Binary>>,
    code: AddressMap<()>,
    /// The linker's stubs: `.plt`, and `.iplt` in a static program.
    plt: Range<u64>,
    iplt: Range<u64>,
    eh_frame: LazyTable,
    debug_frame: LazyTable,
    exidx: OnceLock<exidx::Table>,
}

impl Module {
    /// Reads an ELF file, and finds its separate debug file as gdb would, in `debug_directories` first.
    /// `bias` is what the loader added to the file's addresses: zero for a program that isn't position-independent.
    pub fn open(path: impl AsRef<Path>, bias: u64, debug_directories: &[PathBuf]) -> Result<Self, Error> {
        let path = path.as_ref().canonicalize().map_err(Error::new)?;
        let image = Image::open(&path).map_err(Error::new)?;
        let search = DebugSearch { open: &DebugSearch::open_on_host, directories: debug_directories };
        Ok(Self::from_binary(Binary::with_debug_files(image, &path, search)).with_bias(bias))
    }

    /// As [`Module::open`], for an ELF file in memory. No other file is read.
    pub fn parse(bytes: &[u8], bias: u64) -> Result<Self, Error> {
        Ok(Self::from_binary(Binary::new(Image::parse(bytes).map_err(Error::new)?)).with_bias(bias))
    }

    /// A table in the format of `.eh_frame`, such as a JIT gives to `__register_frame`, which lies at `address`.
    pub fn from_eh_frame(arch: crate::Arch, bytes: &[u8], address: u64) -> Self {
        Self::from_table(arch.machine(), bytes, address)
    }

    /// The same file loaded elsewhere.
    pub fn with_bias(&self, bias: u64) -> Self {
        Self { tables: Arc::clone(&self.tables), bias }
    }

    /// Whether a run-time address lies in the module's code.
    pub fn contains(&self, address: u64) -> bool {
        self.tables.code.get(self.file_address(address)).is_some()
    }

    /// The functions and source lines at a run-time address, the innermost inlined one first. Never empty.
    /// For a frame, pass [`crate::CodeAddress::for_lookup`].
    pub fn locate(&self, address: u64) -> Vec<Location> {
        self.binary().map_or_else(|| vec![Location::default()], |binary| binary.locate(self.file_address(address)))
    }

    /// The rules that `.eh_frame` or `.debug_frame` gives for a run-time address.
    pub(crate) fn rules(&self, method: Method, address: u64) -> Result<Option<cfi::Rules<'_>>, End> {
        let cell = if method == Method::EhFrame { &self.tables.eh_frame } else { &self.tables.debug_frame };
        let table = cell.get_or_init(|| match self.binary() {
            Some(binary) => cfi::Table::of_binary(binary, method).map_err(End::bad_table),
            None => Ok(None),
        });
        table.as_ref().map_err(End::clone)?.as_ref().map_or(Ok(None), |table| table.rules(address, self.bias))
    }

    pub(crate) fn exidx_program(&self, address: u64) -> Result<Option<Vec<u8>>, End> {
        let Some(image) = self.binary().map(|binary| binary.image()) else { return Ok(None) };
        self.tables.exidx.get_or_init(|| exidx::Table::new(image)).program(image, self.file_address(address))
    }

    /// The run-time addresses of the function that holds `address`, where a symbol tells where it is entered.
    pub(crate) fn function(&self, address: u64) -> Option<Range<u64>> {
        let Some(symbol) = self.binary()?.symbol_at(self.file_address(address)) else {
            return self.plt_header(address);
        };
        let is_entered_at_start = symbol.kind <= SymbolKind::Ifunc && !symbol.name.contains(".cold");
        let start = symbol.address.wrapping_add(self.bias);
        (is_entered_at_start && symbol.size > 0).then(|| start..start.saturating_add(symbol.size))
    }

    /// The code that lazy binding goes through is a function without a symbol.
    fn plt_header(&self, address: u64) -> Option<Range<u64>> {
        let (plt, size) = (&self.tables.plt, crate::arch::abi(self.binary()?.image().arch()).plt_header?);
        let start = plt.start.wrapping_add(self.bias);
        Some(start..start.saturating_add(size)).filter(|header| !plt.is_empty() && header.contains(&address))
    }

    /// Whether the address is in the code that the kernel starts a program at.
    pub(crate) fn is_entry_code(&self, address: u64) -> bool {
        // Without symbols: start-up code makes its call within this many bytes.
        const START_UP_LENGTH: u64 = 48;
        let Some(binary) = self.binary() else { return false };
        let (entry, address) = (binary.image().arch().code_address(binary.image().entry()), self.file_address(address));
        let by_symbol = binary.symbol_at(address).map(|it| it.address == entry || it.name == "_dl_start_user");
        entry != 0 && by_symbol.unwrap_or(address.wrapping_sub(entry) < START_UP_LENGTH)
    }

    /// Whether the address is in a linker's stub that leaves the stack alone, which few linkers describe.
    pub(crate) fn is_in_plt_entry(&self, address: u64) -> bool {
        let Some(image) = self.binary().map(|binary| binary.image()) else { return false };
        let (address, Tables { plt, iplt, .. }) = (self.file_address(address), &*self.tables);
        let is_past = |header| plt.contains(&address) && address - plt.start >= header;
        iplt.contains(&address) || crate::arch::abi(image.arch()).plt_header.is_some_and(is_past)
    }

    /// Copies what the file has at a run-time address, and says how many bytes that was.
    pub(crate) fn read_file(&self, address: u64, buffer: &mut [u8]) -> usize {
        let bytes = self.binary().and_then(|binary| binary.image().bytes_at(self.file_address(address)));
        let bytes = bytes.as_deref().unwrap_or_default();
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        length
    }
}

// For trapbox itself, whose types are not part of this crate's promise.
#[doc(hidden)]
impl Module {
    pub fn from_binary(binary: Binary) -> Self {
        let image = binary.image();
        let code = image.code_ranges().into_iter().map(|range| (range, ())).collect();
        let [plt, iplt] = [".plt", ".iplt"].map(|name| image.section(name).map_or(0..0, |it| it.addresses()));
        let tables = Tables { code, plt, iplt, binary: Some(Arc::new(binary)), ..Tables::default() };
        Self { tables: Arc::new(tables), bias: 0 }
    }

    pub fn from_table(arch: Arch, bytes: &[u8], address: u64) -> Self {
        let bases = gimli::BaseAddresses::default().set_eh_frame(address);
        let table = cfi::Table::new(arch, Method::EhFrame, Bytes::new(bytes.into(), gimli::LittleEndian), bases, 0);
        let code = table.ranges().map(|range| (range, ())).collect();
        let tables = Tables { code, eh_frame: Ok(Some(table)).into(), ..Tables::default() };
        Self { tables: Arc::new(tables), bias: 0 }
    }

    /// In file addresses.
    pub fn code(&self) -> impl Iterator<Item = Range<u64>> {
        self.tables.code.ranges()
    }

    pub fn binary(&self) -> Option<&Arc<Binary>> {
        self.tables.binary.as_ref()
    }

    pub fn file_address(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    pub fn bias(&self) -> u64 {
        self.bias
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Module")
            .field("code", &Vec::from_iter(self.code()))
            .field("bias", &self.bias)
            .finish_non_exhaustive()
    }
}
