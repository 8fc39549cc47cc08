//! Reads files of the host without trusting their kind or their size.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::limits;

/// With its length. Opening a FIFO would wait for a writer.
pub fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    let metadata = path.metadata()?;
    if metadata.is_file() {
        Ok((File::open(path)?, metadata.len()))
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// All of a file or a pipe, unless it has more than `limit` bytes.
pub fn read_whole(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let limit = if metadata.is_file() { limit } else { limit.min(limits::STREAM_SIZE) };
    let too_large = || io::Error::other(format!("it is larger than {} MiB", limit >> 20));
    if metadata.len() > limit {
        return Err(too_large());
    }
    let mut bytes = reserve(metadata.len())?;
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Room for `size` bytes. An ordinary allocation would abort the process where the host has none.
pub(crate) fn reserve(size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match bytes.try_reserve_exact(size as usize) {
        Ok(()) => Ok(std::hint::black_box(bytes)),
        Err(_) => Err(io::Error::new(io::ErrorKind::OutOfMemory, format!("there is no memory for {size} bytes"))),
    }
}
