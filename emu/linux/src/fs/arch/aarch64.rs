use super::{FileAbi, GENERIC_STAT, arm};

pub(super) const ABI: FileAbi = FileAbi { stat: GENERIC_STAT, stat64: GENERIC_STAT, ..arm::ABI };
