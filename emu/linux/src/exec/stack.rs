//! The stack that a program starts with: arguments, environment and auxiliary vector.

use trapbox_loader::Executable;
use trapbox_machine::SpaceId;

use super::{Failure, Invocation};
use crate::{
    Errno, Kernel, USER_ID,
    abi::{Encoder, NANOSECONDS},
    arch,
    time::TICK,
};

/// What each of the program's own host paths takes on the stack, whatever its length: `PATH_MAX`.
const PATH_ROOM: usize = 4096;

const AT_NULL: u64 = 0;
const AT_PHDR: u64 = 3;
const AT_PHENT: u64 = 4;
const AT_PHNUM: u64 = 5;
const AT_PAGESZ: u64 = 6;
const AT_BASE: u64 = 7;
const AT_FLAGS: u64 = 8;
const AT_ENTRY: u64 = 9;
const AT_UID: u64 = 11;
const AT_EUID: u64 = 12;
const AT_GID: u64 = 13;
const AT_EGID: u64 = 14;
const AT_PLATFORM: u64 = 15;
const AT_HWCAP: u64 = 16;
const AT_CLKTCK: u64 = 17;
const AT_SECURE: u64 = 23;
const AT_RANDOM: u64 = 25;
const AT_HWCAP2: u64 = 26;
const AT_EXECFN: u64 = 31;
const AT_MINSIGSTKSZ: u64 = 51;

impl Kernel {
    /// Returns the stack pointer.
    pub(super) fn build_stack(
        &mut self,
        space: SpaceId,
        invocation: &Invocation,
        headers: &Executable,
        bias: u64,
        interpreter_bias: u64,
    ) -> Result<u64, Failure> {
        let too_long = || Failure::new(Errno::E2BIG, "its arguments and environment are too long").routine();
        let Invocation { path, arguments, environment, host_paths } = invocation;
        // So that nothing else on the stack moves with the folder that the program is in.
        let slack =
            |string: &Vec<u8>| if host_paths.contains(string) { PATH_ROOM.saturating_sub(string.len()) } else { 0 };

        // From the bottom up: random bytes, the platform, the arguments, the environment, the path and a null word.
        let mut data = vec![0; 16];
        self.random_bytes(&mut data);
        let add = |data: &mut Vec<u8>, string: &[u8]| {
            data.extend(string.iter().chain(&[0]));
            (data.len() - string.len() - 1) as u64
        };
        let platform = self.cpu.platform().map(|name| add(&mut data, name.as_bytes()));
        // The program's name is the first argument, or for a script comes after the interpreter and its option.
        data.resize(data.len() + arguments.iter().take(3).map(slack).sum::<usize>(), 0);
        let mut pointers: Vec<u64> =
            arguments.iter().chain(environment).chain([path]).map(|string| add(&mut data, string)).collect();
        data.resize(data.len() + slack(path), 0);
        let size = (data.len() + self.arch.word_size()) as u64;
        let base = self.spaces[space].stack.end.checked_sub(size).ok_or_else(too_long)?;
        pointers.iter_mut().for_each(|offset| *offset += base);
        let (argv, rest) = pointers.split_at(arguments.len());
        let (envp, path) = (&rest[..environment.len()], rest[environment.len()]);

        let mut auxv = self.machine_auxv();
        let phdr = if headers.phdr_address == 0 { 0 } else { headers.phdr_address.wrapping_add(bias) };
        auxv.extend([(AT_PHDR, phdr), (AT_PHENT, headers.phdr_entry_size), (AT_PHNUM, headers.phdr_count)]);
        auxv.extend([(AT_BASE, interpreter_bias), (AT_FLAGS, 0), (AT_ENTRY, headers.entry.wrapping_add(bias))]);
        auxv.extend([AT_UID, AT_EUID, AT_GID, AT_EGID].map(|key| (key, USER_ID.into())));
        auxv.extend([(AT_SECURE, 0), (AT_RANDOM, base), (AT_EXECFN, path)]);
        auxv.extend(platform.map(|offset| (AT_PLATFORM, base + offset)));
        auxv.push((AT_NULL, 0));

        let table = Encoder::new(self.arch).word(argv.len() as u64).words(argv.iter().copied()).word(0);
        let table = table
            .words(envp.iter().copied())
            .word(0)
            .words(auxv.iter().flat_map(|&(key, value)| [key, value]))
            .finish();
        let sp = base.saturating_sub(table.len() as u64) & !15;
        self.memory.write(space, sp, &table).and_then(|()| self.memory.write(space, base, &data)).map_err(|fault| {
            if self.memory.is_exhausted() { Failure::new(Errno::ENOMEM, fault.kind.to_string()) } else { too_long() }
        })?;
        let space = &mut self.spaces[space];
        (space.arguments, space.environment, space.auxv) = (pointers[0]..rest[0], rest[0]..path, auxv.into());
        Ok(sp)
    }

    fn machine_auxv(&self) -> Vec<(u64, u64)> {
        let [hwcap, hwcap2] = self.cpu.hwcap();
        vec![
            (AT_MINSIGSTKSZ, arch::abi(self.arch).min_signal_stack),
            (AT_HWCAP, hwcap),
            (AT_HWCAP2, hwcap2),
            (AT_PAGESZ, self.page_size),
            (AT_CLKTCK, NANOSECONDS / TICK),
        ]
    }
}
