//! Sandboxes made from objects, archives, libraries or an executable.

use std::{
    cell::OnceCell,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use trapbox_linux::Kernel;
use trapbox_loader::link::{self, File, FileKind, FloatAbi, Library, LinkError, Linked};
use trapbox_machine::Arch;

use super::{Caller, signature::name_of, system};
use crate::{Builder, Error, ErrorKind, Sandbox, sandbox::LinkSettings};

/// Low enough for the code models of every compiler.
const DEFAULT_BASE: u64 = 0x40_0000;
const LARGEST_FILE: u64 = 2 << 30;

struct Input {
    path: PathBuf,
    file: File,
    kind: FileKind,
}

#[doc(hidden)]
impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        Self::new(ErrorKind::NotLoadable, error)
    }
}

pub(super) fn open_paths(
    settings: Builder,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<Sandbox, Error> {
    let read = |path: &Path| {
        let path = in_sysroot(&settings, path).unwrap_or_else(|| path.to_owned());
        read_file(&settings, &path).map(|bytes| (path, bytes))
    };
    let files = paths.into_iter().map(|path| read(path.as_ref())).collect::<Result<_, Error>>()?;
    open(settings, files)
}

pub(super) fn open_object(settings: Builder, name: &str, bytes: Vec<u8>) -> Result<Sandbox, Error> {
    let file = File { name: name.to_owned(), bytes };
    match file.identify()?.0 {
        FileKind::Object | FileKind::Archive => open(settings, vec![(name.into(), file.bytes)]),
        _ => Err(Error::invalid(format!("{name} is linked already, and has to be loaded from a file"))),
    }
}

/// As for a program, an absolute path is looked up in the sysroot first.
fn in_sysroot(settings: &Builder, path: &Path) -> Option<PathBuf> {
    Some(settings.sysroot.as_ref()?.join(path.strip_prefix("/").ok()?))
        .filter(|path| host_path(settings, path).is_file())
}

fn host_path(settings: &Builder, path: &Path) -> PathBuf {
    settings.current_dir.as_deref().unwrap_or(Path::new("")).join(path)
}

fn open(mut settings: Builder, files: Vec<(PathBuf, Vec<u8>)>) -> Result<Sandbox, Error> {
    settings.is_for_calls = true;
    let mut inputs = Vec::new();
    for (path, bytes) in files {
        let file = File { name: path.display().to_string(), bytes };
        let (kind, arch) = file.identify()?;
        if let (Some(found), Some(wanted)) = (arch, settings.link.arch)
            && found != wanted
        {
            return Err(LinkError::WrongArch { file: file.name, found, wanted }.into());
        }
        settings.link.arch = settings.link.arch.or(arch);
        inputs.push(Input { path, file, kind });
    }
    let arch =
        settings.link.arch.ok_or_else(|| Error::new(ErrorKind::NotLoadable, "the files hold no machine code"))?;
    let float_abi = inputs.iter().find_map(|input| input.file.float_abi()).unwrap_or_default();
    match inputs.iter().find(|input| input.kind == FileKind::Executable) {
        Some(program) if inputs.len() > 1 || settings.link.base.is_some() || !settings.link.placements.is_empty() => {
            let name = &program.file.name;
            Err(Error::invalid(format!("{name} is an executable: it can't be moved, or linked with other files")))
        }
        Some(program) => open_executable(settings, program, float_abi),
        None => open_linked(settings, arch, inputs, float_abi),
    }
}

fn open_executable(settings: Builder, input: &Input, float_abi: FloatAbi) -> Result<Sandbox, Error> {
    let mut sandbox = settings.program(&input.path)?;
    // The entry point of a program that has no C library never runs.
    input.file.global_pointer().map_or(Ok(()), |address| sandbox.set_register("gp", address))?;
    let mut caller = Caller::new(&mut sandbox);
    caller.adopt(Vec::new(), float_abi)?;
    caller.start_executable()?;
    Ok(sandbox)
}

fn open_linked(settings: Builder, arch: Arch, inputs: Vec<Input>, float_abi: FloatAbi) -> Result<Sandbox, Error> {
    let stated: Vec<_> = inputs.iter().filter_map(|it| Some((it.file.name.clone(), it.file.float_abi()?))).collect();
    let mut linked = None;
    let mut libraries = Vec::new();
    let mut sandbox = settings.clone().start(arch, |kernel| {
        let first_object = inputs.iter().find(|input| input.kind != FileKind::Library);
        let name = first_object
            .and_then(|input| input.path.file_name())
            .map_or("[stubs]".into(), |name| name.to_string_lossy().into_owned());
        let mut image = link_inputs(&settings, kernel, inputs, &mut libraries)?;
        let thread =
            kernel.spawn_image(&name, std::mem::take(&mut image.elf), &settings.args, &settings.environment())?;
        linked = Some(image);
        Ok(thread)
    })?;
    let linked = linked.ok_or_else(|| Error::host("the files were not linked"))?;
    let mut caller = Caller::new(&mut sandbox);
    caller.calls_mut().notes = linked.notes.iter().cloned().chain(float_clash(stated, linked.dynamic)).collect();
    caller.adopt(libraries, float_abi)?;
    caller.start_linked(&linked)?;
    Ok(sandbox)
}

pub(super) fn read_file(settings: &Builder, path: &Path) -> Result<Vec<u8>, Error> {
    trapbox_loader::read_whole(&host_path(settings, path), LARGEST_FILE).map_err(|error| Error::reading(path, &error))
}

/// ld would refuse such files, but they work for as long as no float passes between them.
fn float_clash(mut stated: Vec<(String, FloatAbi)>, has_libc: bool) -> Option<String> {
    stated.extend(has_libc.then(|| ("the C library".to_owned(), FloatAbi::Hard)));
    let (first, abi) = stated.first()?;
    let (second, other) = stated.iter().find(|(_, other)| other != abi)?;
    Some(format!("{first} is {} and {second} is {}: floats that pass between them are wrong", abi.name(), other.name()))
}

/// Also gives the guest paths of the shared libraries.
fn link_inputs(
    settings: &Builder,
    kernel: &mut Kernel,
    inputs: Vec<Input>,
    paths: &mut Vec<Vec<u8>>,
) -> Result<Linked, Error> {
    let (arch, page_size) = (kernel.cpu().arch(), kernel.page_size());
    let (mut files, mut libraries, mut search_path) = (Vec::new(), Vec::new(), Vec::new());
    for Input { path, file, kind } in inputs {
        if kind != FileKind::Library {
            files.push(file);
            continue;
        }
        // Mappings are labelled with the file that a link such as `libz.so.1` leads to.
        let guest_path = kernel.show_file(&host_path(settings, &path).canonicalize().unwrap_or(path))?;
        let guest = Path::new(std::ffi::OsStr::from_bytes(&guest_path));
        let text = guest.to_str().ok_or_else(|| Error::invalid(format!("the path of {} is not UTF-8", file.name)))?;
        libraries.push(Library::parse(text, &file.bytes, arch)?);
        search_path.extend(guest.parent().map(|folder| folder.display().to_string()));
        paths.push(guest_path);
    }
    let LinkSettings { stubs, roots, placements, base, .. } = &settings.link;
    let (base, allowed) = (base.unwrap_or(DEFAULT_BASE), kernel.user_addresses());
    if !base.is_multiple_of(page_size) {
        return Err(Error::invalid(format!("objects can't start at {base:#x}: that is no multiple of the page size")));
    }
    if let Some(address) = placements.iter().map(|it| it.1).chain([base]).find(|address| !allowed.contains(address)) {
        let std::ops::Range { start, end } = allowed;
        return Err(Error::invalid(format!("{address:#x} is outside what a process may map, {start:#x}-{end:#x}")));
    }
    let system = OnceCell::new();
    let options = link::Options {
        arch,
        base,
        page_size,
        placements,
        roots: &roots.iter().map(String::as_str).collect::<Vec<_>>(),
        stubs: &stubs.iter().map(|(declaration, _)| name_of(declaration)).collect::<Vec<_>>(),
        libraries: &libraries,
        search_path: &search_path,
        system: &|| system.get_or_init(|| system::find(kernel, settings.sysroot.as_deref())),
    };
    Ok(link::link(&files, &options)?)
}

impl Caller<'_> {
    /// Notes which modules are the user's: the program that has just been loaded, and these libraries.
    fn adopt(&mut self, libraries: Vec<Vec<u8>>, float_abi: FloatAbi) -> Result<(), Error> {
        let now = self.sandbox.live()?;
        let program = match now.memory.mapping(now.space, self.entry_point()?).map(|mapping| &mapping.label) {
            Some(trapbox_machine::memory::Label::File(file)) => Some(file.path.clone()),
            _ => None,
        };
        self.calls_mut().modules = program.into_iter().chain(libraries).collect();
        self.calls_mut().float_abi = float_abi;
        Ok(())
    }
}
