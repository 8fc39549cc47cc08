//! MiniDebugInfo: an ELF file of symbols, packed with xz into `.gnu_debugdata`.

use crate::{Image, LoadError, host_file::reserve, limits};

pub(crate) fn read(image: &Image) -> Option<Result<Image, LoadError>> {
    Some(image.section_bytes(image.section(".gnu_debugdata")?).and_then(|packed| unpack(packed, image.bytes().len())))
}

fn unpack(mut packed: &[u8], file_size: usize) -> Result<Image, LoadError> {
    let size = unpacked_size(packed).ok_or_else(|| LoadError::malformed("it is not plain xz data"))?;
    limits::check("bytes once unpacked", size, limits::expanded_size(file_size))?;
    let mut bytes = reserve(size)?;
    lzma_rs::xz_decompress(&mut packed, &mut bytes).map_err(LoadError::malformed)?;
    Image::parse(&bytes)
}

/// Adds up the headers of the LZMA2 chunks, since the decoder takes no limit.
fn unpacked_size(xz: &[u8]) -> Option<u64> {
    let byte = |at: usize| xz.get(at).map(|&byte| usize::from(byte));
    let length = |at: usize| Some((byte(at)? << 8 | byte(at + 1)?) + 1);
    let check_size = match byte(7)? {
        0 => 0,
        kind => 4 << ((kind.min(15) - 1) / 3),
    };
    let (mut at, mut total) = (12, 0);
    while byte(at)? != 0 {
        let has_one_filter = byte(at + 1)? & 3 == 0;
        at += has_one_filter.then_some(4 * (byte(at)? + 1))?;
        while let control @ 1.. = byte(at)? {
            let size = length(at + 1)?;
            let (unpacked, packed) = match control {
                ..0x80 => (size, 3 + size),
                _ => (((control & 0x1f) << 16) + size, 5 + usize::from(control >= 0xc0) + length(at + 3)?),
            };
            total += unpacked as u64;
            at += packed;
        }
        at = (at + 1).next_multiple_of(4) + check_size;
    }
    Some(total)
}
