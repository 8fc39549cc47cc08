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
}
