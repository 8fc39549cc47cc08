//! The one syscall table. Each subject keeps its rows beside its handlers; they are joined here at compile time.

mod call;
mod describe;
mod dispatch;
pub(crate) mod kinds;
#[cfg(test)]
mod manual;
mod numbers;
mod tags;

pub(crate) use call::{Attempt, Call, Suspend, SysResult, checked_time};
pub use describe::Described;
pub(crate) use dispatch::Blocked;
pub(crate) use kinds::{Arg, Names, named_bits};
use numbers::NUMBERS;
pub(crate) use numbers::Sysno;
use trapbox_machine::Arch;

use crate::{arch, fs, futex, net, process, signal, system, time, vm};

const SUBJECTS: &[Subject] = &[
    process::clone::SYSCALLS,
    process::reap::SYSCALLS,
    process::jobs::SYSCALLS,
    process::credentials::SYSCALLS,
    process::limits::SYSCALLS,
    process::attributes::SYSCALLS,
    process::policy::SYSCALLS,
    futex::SYSCALLS,
    signal::SYSCALLS,
    time::syscalls::SYSCALLS,
    time::timer_syscalls::SYSCALLS,
    vm::map::SYSCALLS,
    vm::advice::SYSCALLS,
    fs::calls::open::SYSCALLS,
    fs::calls::io::SYSCALLS,
    fs::calls::descriptors::SYSCALLS,
    fs::calls::splice::SYSCALLS,
    fs::calls::status::SYSCALLS,
    fs::calls::attributes::SYSCALLS,
    fs::calls::directories::SYSCALLS,
    fs::calls::poll::SYSCALLS,
    fs::calls::epoll::SYSCALLS,
    fs::calls::events::SYSCALLS,
    net::calls::sockets::SYSCALLS,
    net::calls::messages::SYSCALLS,
    net::calls::options::SYSCALLS,
    crate::ipc::SYSCALLS,
    fs::calls::message_queues::SYSCALLS,
    system::SYSCALLS,
    arch::RISCV64_SYSCALLS,
    arch::ARM_SYSCALLS,
    arch::X86_64_SYSCALLS,
];

pub(crate) struct Subject {
    #[cfg(test)]
    pub title: &'static str,
    pub rows: &'static [Row],
}

pub(crate) struct Row {
    pub sysno: Sysno,
    pub arguments: &'static [Arg],
    pub result: Arg,
    pub handler: fn(&mut Call<'_>) -> SysResult,
    /// How it differs from Linux, for the manual.
    #[cfg(test)]
    pub remark: &'static str,
}

/// Builds a [`Subject`] from its title and rows of `name(argument kinds) [-> result kind] => handler[, "remark"];`.
macro_rules! syscalls {
    ($title:literal; $($name:ident($($argument:expr),*) $(-> $result:ident)? => $handler:expr $(, $remark:literal)?;)*) => {{
        #[allow(unused_imports, reason = "some subjects' syscalls take no arguments")]
        use $crate::syscall::kinds::{Arg::*, IOCTL_REQUESTS, fcntl_argument, open_mode};
        $crate::syscall::Subject {
            #[cfg(test)]
            title: $title,
            rows: &[$($crate::syscall::Row {
                sysno: $crate::syscall::Sysno::$name,
                arguments: &[$($argument),*],
                result: [$($result,)? Long][0],
                handler: $handler,
                #[cfg(test)]
                remark: concat!($($remark)?),
            }),*],
        }
    }};
}
pub(crate) use syscalls;

/// Above every ordinary syscall number.
const NUMBER_LIMIT: usize = 512;

static BY_NUMBER: [[Option<Sysno>; NUMBER_LIMIT]; 4] = {
    let mut table = [[None; NUMBER_LIMIT]; 4];
    let mut index = 0;
    while index < NUMBERS.len() * 4 {
        let (sysno, _, numbers) = NUMBERS[index / 4];
        if let Some(number) = numbers[index % 4]
            && (number as usize) < NUMBER_LIMIT
        {
            table[index % 4][number as usize] = Some(sysno);
        }
        index += 1;
    }
    table
};

static ROWS: [Option<&Row>; NUMBERS.len()] = {
    let mut table = [None; NUMBERS.len()];
    let mut subject = 0;
    while subject < SUBJECTS.len() {
        let mut rows = SUBJECTS[subject].rows;
        while let [row, rest @ ..] = rows {
            assert!(table[row.sysno as usize].is_none(), "a syscall has two rows");
            table[row.sysno as usize] = Some(row);
            rows = rest;
        }
        subject += 1;
    }
    table
};

impl Sysno {
    pub fn from_number(arch: Arch, number: u64) -> Option<Self> {
        match BY_NUMBER[arch as usize].get(number as usize) {
            Some(&sysno) => sysno,
            // arm's private syscalls have numbers far above the rest.
            None => NUMBERS.iter().find(|row| row.2[arch as usize].map(u64::from) == Some(number)).map(|row| row.0),
        }
    }

    pub fn name(self) -> &'static str {
        NUMBERS[self as usize].1
    }

    #[cfg(test)]
    pub fn number(self, arch: Arch) -> Option<u32> {
        NUMBERS[self as usize].2[arch as usize]
    }

    /// `None` where it isn't implemented.
    pub fn row(self) -> Option<&'static Row> {
        ROWS[self as usize]
    }

    /// The size of each field of this syscall's `timespec`.
    pub fn time_size(self, arch: Arch) -> usize {
        if arch.word_size() == 8 || self.name().ends_with("time64") { 8 } else { 4 }
    }
}
