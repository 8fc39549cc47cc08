use super::{FileAbi, arm, generic_stat};

pub(super) const ABI: FileAbi = FileAbi { stat: generic_stat, stat64: generic_stat, ..arm::ABI };
