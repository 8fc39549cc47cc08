//! The devices in `/dev`. None of them is the host's.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    Null,
    Zero,
    Full,
    Random,
    UnlimitedRandom,
    /// Opens the caller's terminal.
    Terminal,
    /// Opens a new pseudo-terminal.
    PtyFactory,
}

pub(super) const DEVICES: [(&str, Device); 7] = [
    ("null", Device::Null),
    ("zero", Device::Zero),
    ("full", Device::Full),
    ("random", Device::Random),
    ("urandom", Device::UnlimitedRandom),
    ("tty", Device::Terminal),
    ("ptmx", Device::PtyFactory),
];

pub(super) const LINKS: [(&str, &str); 4] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];

impl Device {
    /// Linux's major and minor numbers.
    pub fn numbers(self) -> (u32, u32) {
        match self {
            Self::Null => (1, 3),
            Self::Zero => (1, 5),
            Self::Full => (1, 7),
            Self::Random => (1, 8),
            Self::UnlimitedRandom => (1, 9),
            Self::Terminal => (5, 0),
            Self::PtyFactory => (5, 2),
        }
    }
}
