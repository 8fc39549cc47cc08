//! `ar` archives, whose members are linked only when they define something that is wanted.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use object::read::archive::ArchiveFile;
use trapbox_machine::Arch;

use super::{
    File, LinkError,
    object::{Binding, Home, Object, Symbol, identify},
};

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n")
}

pub struct Archive<'a> {
    name: &'a str,
    file: ArchiveFile<'a>,
    members: Vec<Member<'a>>,
    /// The first member that defines each symbol.
    definers: HashMap<&'a [u8], usize>,
}

struct Member<'a> {
    name: &'a [u8],
    bytes: &'a [u8],
    offset: u64,
    taken: bool,
    /// Those that it gives a value.
    variables: OnceCell<HashSet<&'a str>>,
}

impl<'a> Archive<'a> {
    pub fn parse(source: &'a File) -> Result<Self, LinkError> {
        let (name, bytes) = (source.name.as_str(), source.bytes.as_slice());
        let damaged = |why| LinkError::malformed(name, why);
        let file = ArchiveFile::parse(bytes).map_err(damaged)?;
        if file.is_thin() {
            let why = "is a thin archive, which holds only names: give its objects instead";
            return Err(LinkError::Unusable { file: name.to_owned(), why });
        }
        let read = |member: object::Result<object::read::archive::ArchiveMember<'a>>| {
            let member = member.map_err(damaged)?;
            if member.name().len() > crate::limits::NAME_SIZE {
                return Err(LinkError::malformed(name, "a member's name has no end"));
            }
            Ok(Member {
                name: member.name(),
                bytes: member.data(bytes).map_err(damaged)?,
                offset: member.file_range().0,
                taken: false,
                variables: OnceCell::new(),
            })
        };
        let members = file.members().map(read).collect::<Result<_, _>>()?;
        Ok(Self { name, file, members, definers: HashMap::new() })
    }

    pub fn contents(&self) -> impl Iterator<Item = &'a [u8]> {
        self.members.iter().map(|member| member.bytes)
    }

    pub fn arch(&self) -> Option<Arch> {
        self.contents().find_map(|bytes| Some(identify("", bytes).ok()?.1))
    }

    /// Learns which member defines what: from the archive's index, or else from the members themselves.
    pub fn indexed(mut self, arch: Arch) -> Result<Self, LinkError> {
        let damaged = |why| LinkError::malformed(self.name, why);
        if let Some(symbols) = self.file.symbols().map_err(damaged)? {
            for symbol in symbols {
                let symbol = symbol.map_err(damaged)?;
                let offset = self.file.member(symbol.offset()).map_err(damaged)?.file_range().0;
                if let Ok(index) = self.members.binary_search_by_key(&offset, |member| member.offset) {
                    self.definers.entry(symbol.name()).or_insert(index);
                }
            }
            return Ok(self);
        }
        for index in self.objects() {
            for symbol in self.open(index, arch)?.symbols {
                if symbol.binding != Binding::Local && symbol.home != Home::Undefined {
                    self.definers.entry(symbol.name.as_bytes()).or_insert(index);
                }
            }
        }
        Ok(self)
    }

    /// The member that defines `symbol`, unless it was taken before.
    pub fn take(&mut self, symbol: &str, arch: Arch) -> Option<Result<Object<'a>, LinkError>> {
        let index = *self.definers.get(symbol.as_bytes())?;
        (!std::mem::replace(&mut self.members[index].taken, true)).then(|| self.open(index, arch))
    }

    /// Whether the member that defines `symbol` gives it a value, and not only room as a common symbol.
    pub fn initialises(&self, symbol: &str, arch: Arch) -> bool {
        let Some(&index) = self.definers.get(symbol.as_bytes()) else { return false };
        let variables = self.members[index].variables.get_or_init(|| {
            let symbols = self.open(index, arch).into_iter().flat_map(|object| object.symbols);
            let is_variable =
                |it: &Symbol| it.binding == Binding::Strong && it.home != Home::Undefined && !it.is_function();
            symbols.filter(is_variable).map(|it| it.name).collect()
        });
        variables.contains(symbol)
    }

    pub fn take_all(self, arch: Arch) -> Result<Vec<Object<'a>>, LinkError> {
        self.objects().into_iter().map(|index| self.open(index, arch)).collect()
    }

    /// Archives may hold other things too, such as a Rust crate's metadata.
    fn objects(&self) -> Vec<usize> {
        (0..self.members.len()).filter(|&index| self.members[index].bytes.starts_with(b"\x7fELF")).collect()
    }

    fn open(&self, index: usize, arch: Arch) -> Result<Object<'a>, LinkError> {
        let member = &self.members[index];
        Object::parse(format!("{}({})", self.name, member.name.escape_ascii()), member.bytes, arch)
    }
}
