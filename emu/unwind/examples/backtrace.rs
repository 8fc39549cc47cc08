//! Prints each thread's stack from a core file: `backtrace CORE PROGRAM`.
//!
//! Shared libraries are opened at the paths that the core names. Any reader of core files will do in place of
//! trapbox's own.

use std::{env, error::Error, fs};

use trapbox_loader::{Image, core_file::Core};
use trapbox_unwind::{Arch, Module, Process, Registers, Unwinder};

const AT_ENTRY: u64 = 9;
const CPSR_THUMB: u64 = 1 << 5;

struct Dump {
    bytes: Vec<u8>,
    core: Core,
    modules: Vec<Module>,
}

impl Process for Dump {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let found = self.core.segments.iter().find(|it| it.addresses().contains(&address)).and_then(|segment| {
            let dumped = self.bytes.get(segment.offset as usize..)?.get(..segment.file_size as usize)?;
            dumped.get((address - segment.vaddr) as usize..)?.get(..buffer.len())
        });
        found.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }

    fn module(&self, address: u64) -> Option<Module> {
        self.modules.iter().find(|module| module.contains(address)).cloned()
    }
}

fn open(core: &str, program: &str) -> Result<Dump, Box<dyn Error>> {
    let bytes = fs::read(core)?;
    let core = Core::read(bytes.len() as u64, &|offset, buffer| {
        buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
        Ok(())
    })?;
    let entry = core.auxv_entry(AT_ENTRY).ok_or("the core doesn't say where the program is")?;
    let mut modules = vec![Module::open(program, entry.wrapping_sub(Image::open(program.as_ref())?.entry()), &[])?];
    let libraries = core
        .files
        .iter()
        .filter(|file| file.offset == 0)
        .filter_map(|file| Module::open(str::from_utf8(&file.path).ok()?, file.addresses.start, &[]).ok());
    modules.extend(libraries);
    Ok(Dump { bytes, core, modules })
}

fn registers(core: &Core, thread: usize) -> Result<Registers, Box<dyn Error>> {
    let arch = match core.arch.name() {
        "riscv64" => Arch::Riscv64,
        "aarch64" => Arch::Aarch64,
        "arm" => Arch::Arm,
        _ => Arch::X86_64,
    };
    let dumped = &core.threads[thread].registers;
    let is_thumb = arch == Arch::Arm && dumped.flags & CPSR_THUMB != 0;
    let mut registers = Registers::new(arch, dumped.pc | u64::from(is_thumb));
    for register in core.arch.registers().iter().filter(|it| matches!(it.slot, trapbox_machine::Slot::Gpr(_))) {
        registers.set(register.name, dumped.get(register.slot) as u64)?;
    }
    Ok(registers)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, core, program] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: backtrace CORE PROGRAM".into());
    };
    let dump = open(core, program)?;
    let unwinder = Unwinder::new(&dump);
    for (index, thread) in dump.core.threads.iter().enumerate() {
        println!("thread {}", thread.id);
        let mut walk = unwinder.walk(registers(&dump.core, index)?);
        for frame in &mut walk {
            let address = frame.address.for_lookup();
            for location in
                dump.module(address).map_or_else(|| vec![Default::default()], |module| module.locate(address))
            {
                let function = location.function.as_deref().unwrap_or("?");
                println!("  {:#x} {} ({})", frame.address.value(), function.escape_debug(), frame.method);
            }
        }
        walk.end().inspect(|end| println!("  {end}"));
    }
    Ok(())
}
