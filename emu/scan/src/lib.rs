//! The instructions in a file that a CPU lacks, found without running it.

#![forbid(unsafe_code)]

mod allow;
mod arch;
mod dispatch;
mod functions;
mod sweep;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

pub use allow::AllowList;
use dispatch::{Dispatch, Reason};
use functions::Functions;
use object::{Object, read::archive::ArchiveFile};
use serde::Serialize;
use trapbox_isa::{Cpu, Reader};
use trapbox_loader::{FileKind, Image, LoadError, demangle, limits};

/// Why a file was not scanned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{file}: {why}")]
    Unusable { file: String, why: String },
    /// The CPU's name means nothing on the file's architecture.
    #[error("{file}: {why}")]
    WrongCpu { file: String, why: String },
}

/// The uses of one extension in one function.
#[derive(Serialize)]
pub struct Finding {
    /// `archive(member)` for a member of an archive.
    pub file: String,
    pub function: Option<String>,
    pub extension: &'static str,
    pub count: usize,
    /// Of the first use, as is `instruction`.
    pub address: String,
    pub instruction: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip)]
    symbol: Option<String>,
    #[serde(skip)]
    pub flags_avoiding: String,
}

#[derive(Default, Serialize)]
pub struct Scan {
    /// One for each architecture among the files.
    pub cpus: Vec<String>,
    /// What fails the scan.
    pub findings: Vec<Finding>,
    pub chosen_at_run_time: Vec<Finding>,
    pub allowed: Vec<Finding>,
    pub notes: Vec<String>,
}

impl Scan {
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    /// Without a CPU, each file is held against the default of its architecture.
    pub fn add_file(&mut self, path: &Path, cpu: Option<&str>, allow: &AllowList) -> Result<(), Error> {
        let images = open(path)?;
        if !images.iter().any(|(_, image)| sweep::has_code(image)) {
            self.notes.push(format!("{} has no code", path.display()));
        }
        let ifuncs = dispatch::ifunc_names(images.iter().map(|(_, image)| image));
        for (name, image) in &images {
            let cpu = cpu.map_or(Ok(Cpu::default_for(image.arch())), |cpu| Cpu::parse(image.arch(), cpu));
            let cpu = cpu.map_err(|error| Error::WrongCpu { file: name.clone(), why: error.to_string() })?;
            if !self.cpus.iter().any(|known| known == cpu.name()) {
                self.cpus.push(cpu.name().to_owned());
            }
            for finding in self.findings_in(name, image, &cpu, &ifuncs) {
                let names = [finding.function.as_deref(), finding.symbol.as_deref(), Some(&finding.address)];
                let list = match finding.reason {
                    Some(_) => &mut self.chosen_at_run_time,
                    None if allow.covers(&names, finding.extension) => &mut self.allowed,
                    None => &mut self.findings,
                };
                list.push(finding);
            }
        }
        Ok(())
    }

    fn findings_in(&mut self, file: &str, image: &Image, cpu: &Cpu, ifuncs: &dispatch::Names) -> Vec<Finding> {
        let functions = Functions::of(image);
        let swept = sweep::sweep(image, &functions, cpu);
        if swept.guessed_modes {
            self.notes.push(format!(
                "{file} has no mapping symbols, so ARM, Thumb and data were told apart by following its branches"
            ));
        }
        if swept.skipped > 0 {
            self.notes
                .push(format!("{file}: {} bytes among the code look like data, and were not scanned", swept.skipped));
        }
        if swept.uses.is_empty() {
            return Vec::new();
        }
        let dispatch = Dispatch::of(image, &functions, &swept, ifuncs);
        let mut groups = BTreeMap::new();
        for found in &swept.uses {
            let key = (functions.holding(found.section, found.address), found.extension, dispatch.reason(found));
            groups.entry(key).or_insert((found, 0)).1 += 1;
        }
        let finding = |((function, extension, reason), (first, count)): ((Option<usize>, _, _), (&sweep::Use, _))| {
            let symbol = function.and_then(|index| functions.all[index].name.clone());
            Finding {
                file: file.to_owned(),
                function: symbol.as_deref().map(|name| demangle(name).into_owned()),
                extension,
                count,
                address: format!("{:#x}", first.address),
                instruction: Reader::new(image.arch(), first.mode).next(first.bytes, first.address).text,
                reason,
                symbol,
                flags_avoiding: cpu.flags_avoiding(extension),
            }
        };
        groups.into_iter().map(finding).collect()
    }
}

/// The file, or the objects in it if it is an archive, each with its name.
fn open(path: &Path) -> Result<Vec<(String, Image)>, Error> {
    let name = path.display().to_string();
    let unusable =
        |name: &str, why: &dyn std::fmt::Display| Error::Unusable { file: name.to_owned(), why: why.to_string() };
    let image = |name: String, image: Result<Image, LoadError>| match image {
        Ok(image) => match why_code_is_absent(&image) {
            Some(why) => Err(unusable(&name, &why)),
            None => Ok((name, image)),
        },
        Err(error) => Err(unusable(&name, &error)),
    };
    let Some(bytes) = read_archive(path).map_err(|error| Error::Unreadable { path: path.to_owned(), error })? else {
        return Ok(vec![image(name, Image::open(path))?]);
    };
    let damaged = |error: object::Error| unusable(&name, &format!("the archive is damaged: {error}"));
    let archive = ArchiveFile::parse(bytes.as_slice()).map_err(damaged)?;
    if archive.is_thin() {
        return Err(unusable(&name, &"a thin archive holds only names: give its objects instead"));
    }
    let mut images = Vec::new();
    for member in archive.members() {
        let member = member.map_err(damaged)?;
        if member.name().len() > limits::NAME_SIZE {
            return Err(unusable(&name, &"the archive is damaged: a member's name has no end"));
        }
        // Rust's libraries keep their metadata in a member.
        if !member.name().ends_with(b".rmeta") {
            let name = format!("{name}({})", String::from_utf8_lossy(member.name()));
            images.push(image(name, Image::parse(member.data(bytes.as_slice()).map_err(damaged)?))?);
        }
    }
    Ok(images)
}

/// A scan of such a file would pass without having seen the code.
fn why_code_is_absent(image: &Image) -> Option<String> {
    if image.kind() == FileKind::Core {
        return Some("a core file has no code of its own to scan".to_owned());
    }
    let is_slim = |file: object::File<'_>| file.symbol_by_name("__gnu_lto_slim").is_some();
    if image.kind() == FileKind::Object
        && !sweep::has_code(image)
        && object::File::parse(image.bytes()).is_ok_and(is_slim)
    {
        return Some(
            "it holds GCC's intermediate code only: scan what is linked from it, or compile it with -fno-lto"
                .to_owned(),
        );
    }
    for section in image.sections().iter().filter(|section| section.is_code && section.size > 0) {
        match image.section_bytes(section) {
            Err(error) => return Some(error.to_string()),
            Ok([]) if section.name() == ".text" => {
                return Some("its code was stripped, as in a debug file: scan the program itself".to_owned());
            }
            Ok(_) => {}
        }
    }
    let length = image.bytes().len() as u64;
    let needed =
        image.segments().filter(|it| it.file_size > 0).map(|it| it.offset.saturating_add(it.file_size)).max()?;
    (needed > length).then(|| LoadError::Truncated { what: "a segment", needed, length }.to_string())
}

fn read_archive(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if !path.metadata()?.is_file() {
        return Ok(None);
    }
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    (&file).take(8).read_to_end(&mut bytes)?;
    if bytes != b"!<arch>\n" && bytes != b"!<thin>\n" {
        return Ok(None);
    }
    trapbox_loader::read_whole(path, limits::FILE_SIZE).map(Some)
}
