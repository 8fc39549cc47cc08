//! aarch64's augmentations `B` (return addresses are signed with key B) and `G` (the stack is tagged).
//!
//! They carry no data and change nothing for a walk, but gimli refuses a CIE that has them.

use trapbox_loader::Bytes;

use crate::Method;

/// A copy of the table in which each CIE has lost those letters and gained as many `DW_CFA_nop`.
pub(super) fn without_bare_letters(table: &Bytes, method: Method) -> Bytes {
    const ID_AND_VERSION: usize = 5;
    let cie_id = if method == Method::EhFrame { [0; 4] } else { [0xff; 4] };
    let mut bytes = table.to_vec();
    let mut rest = &mut bytes[..];
    while let Some((length, after)) = rest.split_first_chunk_mut()
        && let Some((entry, after)) = after.split_at_mut_checked(u32::from_le_bytes(*length) as usize)
    {
        if entry.starts_with(&cie_id) && entry.get(ID_AND_VERSION) == Some(&b'z') {
            let letters = &mut entry[ID_AND_VERSION..];
            for bare in [b'B', b'G'] {
                if let Some(at) = letters.iter().take_while(|&&letter| letter != 0).position(|&letter| letter == bare) {
                    letters[at] = gimli::DW_CFA_nop.0;
                    letters[at..].rotate_left(1);
                }
            }
        }
        rest = after;
    }
    Bytes::new(bytes.into(), gimli::LittleEndian)
}
