//! The report on a core file: the same stacks and diagnosis as for a live guest, without what only replay knows.

mod arch;
mod library_path;
mod memory;
mod modules;
mod trap;

use std::{
    ffi::OsStr,
    fs::File,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use arch::Operand;
use library_path::LibraryPath;
use memory::Rebuilt;
use modules::Mapper;
use trap::{Crash, Finding};
use trapbox_isa::{Cpu, Trap};
use trapbox_linux::{Kernel, Signal, SignalInfo};
use trapbox_loader::{
    Image, LoadError,
    core_file::{Core, CoreThread},
};
use trapbox_machine::Access;

use crate::{
    Arch, Builder, Cause, Error, ErrorKind, Outcome, Report,
    ground::symbols::Target,
    investigation::{
        diagnosis::{self, Case, Symptom},
        stack::{Backtrace, MOST_FRAMES, ThreadStacks},
    },
    report::{Thread, guest_text},
};

const AT_SYSINFO_EHDR: u64 = 33;

/// `settings` give the CPU, the machine's files and how to find stacks.
pub(crate) fn explain(
    mut settings: Builder,
    core_path: &Path,
    program: Option<&Path>,
    library_folders: &[PathBuf],
) -> Result<Report, Error> {
    let (core, file) = open_core(core_path).map_err(|error| unloadable(core_path, error))?;
    let program = program.map(|path| path.canonicalize().map_err(|error| Error::reading(path, &error))).transpose()?;
    if let Some(folder) = program.as_deref().and_then(Path::parent).filter(|folder| folder.parent().is_some()) {
        settings = settings.mount(folder, "");
    }
    let library_path = LibraryPath::read(library_folders)?;
    settings = library_path.folders().fold(settings, |settings, folder| settings.mount(folder, ""));
    // Nothing runs in it. It gives its view of files, so that a sysroot means the same as for a run.
    let sandbox = settings.empty(Arch::of(core.arch))?;
    let scene = sandbox.scene();
    let (files, cpu) = (&scene.guest.kernel, scene.cpu);

    let (image, path) = open_program(&core, program, files)?;
    let mut rebuilt =
        Rebuilt::new(&core, &file).map_err(|error| Error::host(format!("can't reserve memory: {error}")))?;
    let mut report = Report { from_core: true, ..Report::new(cpu, 0, 0, Outcome::Stopped) };
    let mut mapper = Mapper {
        core: &core,
        rebuilt: &mut rebuilt,
        files,
        library_path: &library_path,
        notes: &mut report.notes,
        mapped: Vec::new(),
    };
    mapper.map_all(image, path.as_os_str().as_bytes()).map_err(|why| {
        let (path, name) = (path.display(), guest_text(&core.name));
        let message = format!("{path} is not the program that this core is of: {why}\nhelp: give the very build of {name:?} that crashed with --exe");
        Error::new(ErrorKind::NotLoadable, message)
    })?;
    name_mappings(&core, &mut rebuilt);
    if core.missing_bytes > 0 {
        report.notes.push(format!(
            "the core is truncated by {} bytes: raise `ulimit -c`, or copy it again",
            core.missing_bytes
        ));
    }

    let target = Target {
        arch: core.arch,
        memory: &rebuilt.memory,
        space: rebuilt.space,
        pid: core.pid,
        modules: scene.modules,
        files,
        address_bits: core.address_bits.unwrap_or(Target::DEFAULT_ADDRESS_BITS),
        epoch: 0,
    };
    describe_crash(&core, cpu, target, &mut report);
    if core.threads.len() > 1 {
        let mut stacks = ThreadStacks::new();
        let describe =
            |thread: &CoreThread| describe_thread(&core, thread, stacks.next(&target, &thread.registers, None));
        report.threads = core.threads.iter().map(describe).collect();
        // The text shows the crashed thread among the others, so its stack must be as whole there.
        (report.threads[0].frames, report.threads[0].unwind_end) = (report.frames.clone(), report.unwind_end.clone());
    }
    Ok(report)
}

fn unloadable(path: &Path, error: LoadError) -> Error {
    match error {
        LoadError::Io(error) => Error::reading(path, &error),
        error => Error::new(ErrorKind::NotLoadable, format!("{}: {error}", path.display())),
    }
}

fn open_core(path: &Path) -> Result<(Core, Rc<File>), LoadError> {
    let (file, length) = trapbox_loader::open_regular(path)?;
    Ok((Core::read(length, &|offset, buffer| file.read_exact_at(buffer, offset))?, Rc::new(file)))
}

/// The given file, or else the one that the core names.
fn open_program(core: &Core, given: Option<PathBuf>, files: &Kernel) -> Result<(Image, PathBuf), Error> {
    let named = Mapper::program_path(core).and_then(|path| Some((files.read_file(path)?, path)));
    let (image, path) = match (given, named) {
        (Some(path), _) => (Image::open(&path), path),
        (None, Some((bytes, path))) => (Image::parse(&bytes), PathBuf::from(OsStr::from_bytes(path))),
        (None, None) => {
            let name = guest_text(Mapper::program_path(core).unwrap_or(&core.name));
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the core is of {name:?}: give that program with --exe"),
            ));
        }
    };
    let checked = image.and_then(|image| match (image.arch(), image.kind()) {
        (found, _) if found != core.arch => Err(LoadError::WrongArch { found, wanted: core.arch }),
        (_, kind @ (trapbox_loader::FileKind::Core | trapbox_loader::FileKind::Object)) => {
            Err(LoadError::NotAProgram(kind))
        }
        _ => Ok(image),
    });
    Ok((checked.map_err(|error| unloadable(&path, error))?, path))
}

fn name_mappings(core: &Core, rebuilt: &mut Rebuilt) {
    const AT_RANDOM: u64 = 25;
    core.files.iter().for_each(|file| rebuilt.name_data_file(file));
    for (key, name) in [(AT_RANDOM, "[stack]"), (AT_SYSINFO_EHDR, "[vdso]")] {
        core.auxv_entry(key).into_iter().for_each(|address| rebuilt.name(address, name));
    }
}

fn describe_thread(core: &Core, thread: &CoreThread, Backtrace { frames, end, .. }: Backtrace) -> Thread {
    Thread {
        id: thread.id,
        pid: core.pid,
        name: guest_text(&core.name),
        waiting_for: None,
        frames,
        unwind_end: Some(end.name()),
    }
}

fn describe_crash(core: &Core, cpu: &Cpu, target: Target<'_>, report: &mut Report) {
    let thread = &core.threads[0];
    let signal = Signal::new(thread.signal.into());
    let info = core.signal_info.filter(|info| info.signal == i32::from(thread.signal));
    let crash =
        |signal| Crash { cpu, memory: target.memory, space: target.space, registers: &thread.registers, signal, info };
    let finding = signal.filter(|signal| signal.is_crash()).and_then(|signal| crash(signal).find());
    if let Some(signal) = signal {
        report.outcome = outcome(signal, info.map(|info| info.code).or(finding.as_ref().map(|finding| finding.code)));
    }

    report.set_registers(&thread.registers);
    let mut registers = thread.registers.clone();
    registers.pc = finding.as_ref().map_or(registers.pc, |finding| finding.pc);
    let Backtrace { frames, end, notes } = Backtrace::of(&target, &registers, None, MOST_FRAMES);
    (report.frames, report.unwind_end) = (frames, Some(end.name()));
    report.notes.extend(notes);

    let (profile, cpu) = (cpu, machine_cpu(cpu, finding.as_ref(), &mut report.notes));
    report.cpu = cpu.name().to_owned();
    let case = Case { cpu: &cpu, target, registers: &registers, branches: &[], frames: &report.frames };
    report.code = case.code_around_pc();
    let symptom = match (&finding, signal) {
        (&Some(Finding { trap: Trap::Memory(fault), knows_access: false, .. }), _) if fault.access == Access::Read => {
            Symptom::Access(fault)
        }
        (Some(finding), _) => Symptom::Trap(finding.trap),
        (None, Some(Signal::ABRT)) => Symptom::Abort,
        (None, Some(signal)) if signal.is_crash() => Symptom::Signal(signal),
        _ => return,
    };
    report.fault = diagnosis::diagnose(&case, symptom).map(|(fault, _)| fault);
    if report.fault.is_none() {
        report.notes.push("nothing in the core shows that the instruction at pc raised the signal".to_owned());
    }
    if let Some(finding) = &finding {
        qualify(report, finding, profile, &cpu);
    }
}

/// Says where a core tells less than a run, and replaces the hints that are meant for one.
fn qualify(report: &mut Report, finding: &Finding, profile: &Cpu, machine: &Cpu) {
    let Some(fault) = &mut report.fault else { return };
    match (finding.trap, finding.operand) {
        (Trap::MissingExtension(name), _) if fault.cause == Cause::MissingExtension && profile.has(name) => {
            fault.hint = format!("build with {}, or test for {name} at run time", machine.flags_avoiding(name));
        }
        (Trap::Exception(_), Some(Operand { alignment, .. })) => {
            fault.hint = format!("align the data to {alignment} bytes, or use the unaligned form of the instruction");
        }
        (_, Some(Operand { is_exact: false, .. })) => report.notes.push(
            "which bytes the instruction touched depends on a mask or on the length of vectors: \
             the address is that of the nearest one that it can't access"
                .to_owned(),
        ),
        _ => {}
    }
}

fn outcome(signal: Signal, code: Option<i32>) -> Outcome {
    match code {
        Some(code) => diagnosis::signal_outcome(&SignalInfo::with_code(signal, code)),
        None => Outcome::Signal { signal: signal.to_string(), number: signal.number(), si_code: "unknown".to_owned() },
    }
}

/// The profile, without an extension that the machine has shown that it lacks.
fn machine_cpu(profile: &Cpu, finding: Option<&Finding>, notes: &mut Vec<String>) -> Cpu {
    let Some(Finding { trap: Trap::MissingExtension(extension), .. }) = finding else { return profile.clone() };
    if !profile.has(extension) {
        return profile.clone();
    }
    notes.push(format!(
        "{} has {extension}, but the machine refused the instruction: its CPU is another, or its kernel has turned {extension} off",
        profile.name()
    ));
    trap::without(profile, extension).unwrap_or_else(|| profile.clone())
}
