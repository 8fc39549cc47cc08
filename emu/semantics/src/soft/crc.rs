//! The step of CRC-32 and CRC-32C that CPUs have: bits are reflected, and nothing is inverted.

use crate::ir::Helper;

/// These take the old checksum and the data. Their argument is how many bytes of data count, from one to eight.
pub const CRC32: Helper = Helper { name: "crc32", run: |_, [old, data, _], bytes| update(&IEEE, old, data, bytes) };
pub const CRC32C: Helper =
    Helper { name: "crc32c", run: |_, [old, data, _], bytes| update(&CASTAGNOLI, old, data, bytes) };

/// What a byte adds to the checksum, by how many bytes follow it.
type Remainders = [[u32; 256]; 8];

static IEEE: Remainders = remainders(0xedb8_8320);
static CASTAGNOLI: Remainders = remainders(0x82f6_3b78);

const fn remainders(polynomial: u32) -> Remainders {
    let mut tables = [[0; 256]; 8];
    let mut byte = 0;
    while byte < 256 {
        let mut remainder = byte as u32;
        let mut bit = 0;
        while bit < 64 {
            remainder = remainder >> 1 ^ (polynomial * (remainder & 1));
            tables[bit / 8][byte] = remainder;
            bit += 1;
        }
        byte += 1;
    }
    tables
}

fn update(remainders: &Remainders, old: u64, data: u64, bytes: u32) -> u64 {
    let old = u64::from(old as u32);
    let tables = remainders[..bytes as usize].iter().rev();
    let terms = tables.zip((old ^ data).to_le_bytes()).map(|(table, byte)| table[usize::from(byte)]);
    terms.fold(old.unbounded_shr(8 * bytes), |sum, term| sum ^ u64::from(term))
}
