//! `/proc` and `/sys`.

#[derive(Clone, Copy)]
pub(crate) struct Virtual;

impl Virtual {
    pub const PROC: Self = Self;
    pub const SYS: Self = Self;

    pub fn kind(self) -> u32 {
        super::inode::kind::DIRECTORY
    }
}
