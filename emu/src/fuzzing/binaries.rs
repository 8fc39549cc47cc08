//! Programs, objects, archives and cores.

use std::{cell::Cell, io::Read, path::Path};

use trapbox_loader::{
    Binary, DebugSearch, Executable, Image,
    link::{self, File, FileKind, Library, System},
};
use trapbox_scan::{AllowList, Scan};

use super::{assert_printable, assert_sound, files, folder_with};
use crate::{Builder, Error, ErrorKind, Report, Sandbox, report::Style, tools::scan};

/// A program, and the files that it finds when it looks for its debug information.
pub fn program(input: &[u8]) -> bool {
    let [program, companions @ ..] = files::<3>(input);
    read_headers(program);
    let Ok(image) = Image::parse(program) else { return false };
    let opened = Cell::new(0);
    let open = |_: &Path| {
        companions.get(opened.replace(opened.get() + 1)).filter(|file| !file.is_empty()).map(|file| Image::parse(file))
    };
    look_around(&Binary::with_debug_files(image, "/program".as_ref(), DebugSearch { open: &open, directories: &[] }));
    true
}

fn read_headers(file: &[u8]) -> bool {
    Executable::read(file.len() as u64, &|offset, buffer| (&file[offset as usize..]).read_exact(buffer)).is_ok()
}

fn look_around(binary: &Binary) {
    let image = binary.image();
    let symbols = image.symbols().iter().map(|symbol| symbol.address).take(16);
    for start in symbols.chain([image.entry(), u64::MAX]) {
        for address in [0, 8, 20].map(|offset| start.wrapping_add(offset)) {
            assert!(binary.locate(address).last().is_some_and(|outermost| !outermost.inlined));
            let _ = (binary.contents_at(address), image.bytes_at(address), image.bias_of_mapping(address, 0, true));
        }
    }
    let _ = (binary.runtime_start(), binary.notes(""), image.build_id_address());
    let _ = (binary.debug_frame(), image.eh_frame(), image.exidx());
}

/// A file for `trapbox scan`, held against a CPU that lacks much.
pub fn scan(input: &[u8]) -> bool {
    let (_folder, [path]) = folder_with([("file", input)]);
    let mut scan = Scan::default();
    let cpus = ["rv64im", "cortex-a53,-simd", "arm1176", "x86-64-v1"];
    let is_read = cpus.iter().any(|cpu| scan.add_file(&path, Some(cpu), &AllowList::default()).is_ok());
    [scan::text(&scan, Style::Plain), scan::json(&scan), scan::snapshot(&scan)]
        .iter()
        .for_each(|text| assert_printable(text));
    is_read
}

/// Objects, archives and libraries to link. What comes out must be an ELF file.
pub fn object(input: &[u8]) -> bool {
    let (mut objects, mut system, mut arch) = (Vec::new(), System::default(), None);
    for bytes in files::<3>(input).into_iter().filter(|bytes| !bytes.is_empty()) {
        let file = File { name: "file".to_owned(), bytes: bytes.to_vec() };
        let Ok((kind, Some(found))) = file.identify() else { return false };
        let _ = (file.float_abi(), file.global_pointer());
        match kind {
            FileKind::Library => system.libraries.extend(Library::parse("file", bytes, found)),
            _ => objects.push(file),
        }
        arch = arch.or(Some(found));
    }
    let Some(arch) = arch else { return false };
    system.interpreter = Some("/loader".to_owned());
    let far = [(".text.far".to_owned(), 0x4000_0000)];
    let options = link::Options {
        arch,
        base: 0x40_0000,
        page_size: 4096,
        placements: &far[..usize::from(input.windows(far[0].0.len()).any(|name| name == far[0].0.as_bytes()))],
        roots: &[],
        stubs: &["__aeabi_unwind_cpp_pr0", "__aeabi_unwind_cpp_pr1"],
        libraries: &[],
        search_path: &[],
        system: &|| &system,
    };
    let Ok(linked) = link::link(&objects, &options) else { return false };
    read_headers(&linked.elf);
    look_around(&Binary::new(Image::parse(&linked.elf).unwrap()));
    true
}

/// A program to run or a file to call into, up to the report on its end.
pub fn load(input: &[u8]) -> bool {
    let (folder, [path]) = folder_with([("file", input)]);
    let builder = confined(folder.path());
    judge(match read_headers(input) {
        true => builder.program(path).and_then(|mut sandbox| sandbox.run()),
        false => {
            let stubbed = builder.stub("__aeabi_unwind_cpp_pr0", 0).stub("__aeabi_unwind_cpp_pr1", 0);
            stubbed.files([path]).and_then(|mut sandbox| sandbox.call("exported").arg(0).run())
        }
    })
}

/// A core, its program and a library.
pub fn core(input: &[u8]) -> bool {
    let [core, program, library] = files(input);
    let (folder, [core, program, _]) = folder_with([("core", core), ("program", program), ("lib/2.so", library)]);
    judge(crate::tools::explain::explain(confined(folder.path()), &core, Some(&program), &[]))
}

fn confined(folder: &Path) -> Builder {
    Sandbox::builder().sysroot(folder).current_dir(folder).max_instructions(300).max_memory(16 << 20)
}

fn judge(result: Result<Report, Error>) -> bool {
    result.inspect(assert_sound).inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Host, "{error}")).is_ok()
}
