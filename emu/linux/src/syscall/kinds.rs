//! What a syscall's arguments are, so that a trace can show them.

/// Values with the names that Linux's headers give them.
pub(crate) type Names = &'static [(u64, &'static str)];

/// Defines constants, and the [`Names`] of them all.
macro_rules! named_bits {
    ($visibility:vis $all:ident: $type:ty; $($name:ident = $value:expr,)*) => {
        $(const $name: $type = $value;)*
        $visibility const $all: $crate::syscall::Names = &[$(($name as u64, stringify!($name))),*];
    };
}
pub(crate) use named_bits;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arg {
    /// An `int`.
    Int,
    /// A signed word.
    Long,
    /// An unsigned word.
    Size,
    /// 64 bits: on arm, the next even pair of registers.
    Offset,
    Hex,
    /// Permission bits.
    Octal,
    Pointer,
    Fd,
    /// A descriptor or `AT_FDCWD`.
    DirFd,
    /// A path or another C string.
    Str,
    /// A null-terminated array of C strings.
    Strings,
    /// Bytes that are read; the next argument is their count.
    InBytes,
    /// Bytes that are filled; the result is their count.
    OutBytes,
    /// An array of `iovec` that is read; the next argument is its length.
    InVectors,
    OutVectors,
    /// An array of `pollfd`; the next argument is its length.
    PollFds,
    /// A socket address; the next argument is its size.
    SocketAddress,
    /// Two descriptors that are filled.
    OutFdPair,
    OutStat,
    OutStatx,
    /// An `int` that is one of these.
    Enum(Names),
    /// An `int` made of these bits.
    Flags(Names),
    /// An `int` whose bits under the mask are one of the first names, and whose other bits are among the second.
    EnumAndFlags(u64, Names, Names),
    OpenFlags,
    Signal,
    InSignalSet,
    OutSignalSet,
    InSignalAction,
    OutSignalAction,
    InTimespec,
    OutTimespec,
    InLimit,
    OutLimit,
    OutWaitStatus,
    OutStr,
    InTimeval,
    /// The first argument is its size.
    InFdSet,
    InEpollEvent,
    /// The result is their count.
    OutEpollEvents,
    InMessage,
    OutMessage,
    /// The next argument points to its size.
    OutSocketAddress,
    OutSystemName,
    /// `clone_args`, with the names of its flags.
    InClone(Names),
    /// A request, shown in hex where it is none of these.
    Ioctl(Names),
    /// Its kind depends on the argument before it. `None` where it is not looked at.
    ByPrevious(fn(u32) -> Option<Arg>),
}

impl Arg {
    /// Whether it points to something that the syscall fills.
    pub fn is_filled(self) -> bool {
        use Arg::*;
        matches!(
            self,
            OutBytes
                | OutVectors
                | PollFds
                | OutFdPair
                | OutStat
                | OutStatx
                | OutSignalSet
                | OutSignalAction
                | OutTimespec
                | OutLimit
                | OutWaitStatus
                | OutStr
                | OutEpollEvents
                | OutMessage
                | OutSocketAddress
                | OutSystemName
        )
    }
}

/// The mode counts only with `O_CREAT` or `O_TMPFILE`.
pub(crate) fn open_mode(flags: u32) -> Option<Arg> {
    (flags & 0o2000_0100 != 0).then_some(Arg::Octal)
}

/// By the command's number.
pub(crate) fn fcntl_argument(command: u32) -> Option<Arg> {
    match command {
        1 | 3 | 9 | 11 | 1032 | 1034 => None,
        0 | 8 | 1030 | 1031 => Some(Arg::Int),
        2 => Some(Arg::Flags(&[(1, "FD_CLOEXEC")])),
        4 => Some(Arg::OpenFlags),
        _ => Some(Arg::Hex),
    }
}

#[rustfmt::skip]
pub(crate) const IOCTL_REQUESTS: Names = &[
    (0x5401, "TCGETS"), (0x5402, "TCSETS"), (0x5403, "TCSETSW"), (0x5404, "TCSETSF"), (0x540b, "TCFLSH"),
    (0x540e, "TIOCSCTTY"), (0x540f, "TIOCGPGRP"), (0x5410, "TIOCSPGRP"), (0x5413, "TIOCGWINSZ"), (0x5414, "TIOCSWINSZ"),
    (0x541b, "FIONREAD"), (0x5421, "FIONBIO"), (0x5450, "FIONCLEX"), (0x5451, "FIOCLEX"), (0x802c_542a, "TCGETS2"),
    (0x8004_5430, "TIOCGPTN"), (0x4004_5431, "TIOCSPTLCK"), (0x4004_9409, "FICLONE"),
];
