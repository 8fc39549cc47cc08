//! DWARF call frame information: finds the row of `.eh_frame` or `.debug_frame` that holds at an address.

mod augmentation;
mod rules;

use std::{
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Register, RegisterRule, UnwindContext, UnwindSection,
    UnwindTableRow, Vendor,
};
use rustc_hash::FxHashMap;
use trapbox_loader::{Binary, Bytes, LoadError};
use trapbox_machine::Arch;

pub(crate) use rules::Rules;

use crate::{End, Method, arch, registers::Index};

/// Rows of one function, and register rules kept for a whole table. Real ones stay far below.
const ROW_LIMIT: usize = 1 << 16;
const CACHE_LIMIT: usize = 1 << 21;
/// Instructions run and rules made, for each byte of a table. One pass over a real table takes under ten.
const WORK_PER_BYTE: usize = 256;

pub(crate) struct Table {
    arch: Arch,
    method: Method,
    bytes: Bytes,
    bases: BaseAddresses,
    /// What to add to the table's addresses to get those of the module's main file.
    shift: u64,
    /// Sorted. `.eh_frame_hdr` is not used for this: many tables have none, and it could disagree.
    index: Vec<(Range<u64>, usize)>,
    /// The first thing that kept an entry out of the index.
    damage: Option<gimli::Error>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    functions: FxHashMap<usize, Arc<Function>>,
    size: usize,
    /// Since the table was read. Any number of functions may share one long CIE, or push each other out of the cache.
    work: usize,
}

/// One FDE, evaluated.
struct Function {
    encoding: gimli::Encoding,
    return_column: Register,
    is_signal: bool,
    rows: Vec<Row>,
    /// Where the rows stop short of the function's end, and why.
    damage: Option<(u64, End)>,
}

struct Row {
    start: u64,
    cfa: CfaRule<usize>,
    return_address: Option<RegisterRule<usize>>,
    is_return_signed: bool,
    saved: Vec<(Index, RegisterRule<usize>)>,
}

/// gimli's default allows only four nested `DW_CFA_remember_state`.
struct DeepStorage;

impl gimli::UnwindContextStorage<usize> for DeepStorage {
    type Rules = [(Register, RegisterRule<usize>); 128];
    type Stack = Box<[UnwindTableRow<usize, Self>; 32]>;
}

/// Runs `$body` with `$section` as whichever of gimli's two section types the table is.
macro_rules! with_section {
    ($table:expr, |$section:ident| $body:expr) => {
        if $table.method == Method::EhFrame {
            with_section!($table, EhFrame, $section, $body)
        } else {
            with_section!($table, DebugFrame, $section, $body)
        }
    };
    ($table:expr, $kind:ident, $section:ident, $body:expr) => {{
        let mut $section = $kind::from($table.bytes.clone());
        $section.set_address_size($table.arch.word_size() as u8);
        $section.set_vendor(if $table.arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default });
        $body
    }};
}

impl Table {
    pub fn of_binary(binary: &Binary, method: Method) -> Result<Option<Self>, LoadError> {
        let image = binary.image();
        let mut bases = BaseAddresses::default();
        if method == Method::DebugFrame {
            return Ok(binary
                .debug_frame()?
                .map(|(bytes, shift)| Self::new(image.arch(), method, bytes, bases, shift)));
        }
        bases.eh_frame.text = image.section(".text").map(|section| section.address);
        bases.eh_frame.data = image.section(".got").map(|section| section.address);
        let table = |(address, bytes)| Self::new(image.arch(), method, bytes, bases.set_eh_frame(address), 0);
        Ok(image.eh_frame()?.map(table))
    }

    pub fn new(arch: Arch, method: Method, bytes: Bytes, bases: BaseAddresses, shift: u64) -> Self {
        let (index, cache) = Default::default();
        let mut table = Self { arch, method, bytes, bases, shift, index, damage: None, cache };
        with_section!(table, |section| table.build_index(&section));
        if table.damage == Some(gimli::Error::UnknownAugmentation) {
            table.bytes = augmentation::without_bare_letters(&table.bytes, method);
            (table.index, table.damage) = Default::default();
            with_section!(table, |section| table.build_index(&section));
        }
        table
    }

    fn build_index<Section: UnwindSection<Bytes>>(&mut self, section: &Section) {
        let mut entries = section.entries(&self.bases);
        let mut cies = FxHashMap::default();
        while let Some(entry) = entries.next().transpose() {
            let parsed = entry.and_then(|entry| match entry {
                CieOrFde::Cie(_) => Ok(None),
                CieOrFde::Fde(partial) => {
                    let cie = |section: &Section, bases: &BaseAddresses, offset: Section::Offset| {
                        let key: usize = gimli::UnwindOffset::into(offset);
                        cies.entry(key).or_insert_with(|| section.cie_from_offset(bases, offset)).clone()
                    };
                    partial.parse(cie).map(Some)
                }
            });
            match parsed {
                // The linker leaves the entries of discarded functions at address zero, over real code.
                Ok(Some(fde)) if fde.initial_address() != 0 && fde.len() > 0 => {
                    let start = self.arch.code_address(fde.initial_address());
                    self.index.push((start..start.saturating_add(fde.len()), fde.offset()));
                }
                Ok(_) => {}
                Err(error) => self.damage = self.damage.or(Some(error)),
            }
        }
        self.index.sort_by_key(|(range, _)| range.start);
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.index.iter().map(|(range, _)| range.clone())
    }

    /// `None` where the table is sound and says nothing of this run-time address.
    pub fn rules(&self, address: u64, bias: u64) -> Result<Option<Rules<'_>>, End> {
        let bias = bias.wrapping_add(self.shift);
        let address = address.wrapping_sub(bias);
        let end = self.index.partition_point(|(range, _)| range.start <= address);
        let Some(&(_, offset)) = self.index[..end].iter().rev().take(4).find(|(range, _)| range.contains(&address))
        else {
            return self.damage.map_or(Ok(None), |error| Err(End::bad_table(error)));
        };
        let function = self.function(offset)?;
        if let Some((_, damage)) = function.damage.as_ref().filter(|(from, _)| address >= *from) {
            return Err(damage.clone());
        }
        let row = function.rows.partition_point(|row| row.start <= address).checked_sub(1);
        Ok(row.map(|row| Rules { section: &self.bytes, bias, function, row }))
    }

    fn function(&self, offset: usize) -> Result<Arc<Function>, End> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = cache.functions.get(&offset) {
            return Ok(Arc::clone(function));
        }
        if cache.work > CACHE_LIMIT + WORK_PER_BYTE * self.bytes.len() {
            return Err(End::bad_table("its rules are far more than it holds"));
        }
        let function = with_section!(self, |section| self.evaluate(&section, offset, &mut cache.work));
        let function = Arc::new(function.map_err(End::bad_table)?);
        if cache.size > CACHE_LIMIT {
            (cache.functions, cache.size) = Default::default();
        }
        let size = function.rows.iter().map(|row| 3 + row.saved.len()).sum::<usize>();
        (cache.size, cache.work) = (cache.size + size, cache.work + size);
        cache.functions.insert(offset, Arc::clone(&function));
        Ok(function)
    }

    fn evaluate<Section: UnwindSection<Bytes>>(
        &self,
        section: &Section,
        offset: usize,
        work: &mut usize,
    ) -> gimli::Result<Function> {
        let fde = section.fde_from_offset(&self.bases, offset.into(), Section::cie_from_offset)?;
        *work += fde.entry_len() + fde.cie().entry_len();
        let (encoding, return_column) = (fde.cie().encoding(), fde.cie().return_address_register());
        let mut context = UnwindContext::<usize, DeepStorage>::new_in();
        let mut source = fde.rows(section, &self.bases, &mut context)?;
        let thumb_bit = fde.initial_address() - self.arch.code_address(fde.initial_address());
        let (mut rows, mut end) = (Vec::new(), 0);
        let damage = loop {
            match source.next_row() {
                Ok(None) => break None,
                Ok(Some(_)) if rows.len() == ROW_LIMIT => break Some(End::bad_table("a function has too many rows")),
                Ok(Some(row)) => {
                    rows.push(self.row(row, row.start_address().wrapping_sub(thumb_bit), return_column));
                    end = row.end_address().wrapping_sub(thumb_bit);
                }
                Err(error) => break Some(End::bad_table(error)),
            }
        };
        let damage = damage.map(|damage| (end, damage));
        Ok(Function { encoding, return_column, is_signal: fde.is_signal_trampoline(), rows, damage })
    }

    fn row(&self, row: &UnwindTableRow<usize, DeepStorage>, start: u64, return_column: Register) -> Row {
        let abi = arch::abi(self.arch);
        let sign_state = row.register(gimli::AArch64::RA_SIGN_STATE).filter(|_| self.arch == Arch::Aarch64);
        Row {
            start,
            cfa: row.cfa().clone(),
            return_address: row.register(return_column),
            // Where an expression computes the state, stripping is safe either way.
            is_return_signed: !matches!(sign_state, None | Some(RegisterRule::Constant(0))),
            saved: row
                .registers()
                .filter_map(|(register, rule)| Some((abi.index(register.0)?, rule.clone())))
                .collect(),
        }
    }
}
