//! The steps of an AES round, as FIPS 197 defines them.

/// In the field of AES.
const fn multiply(mut a: u8, mut b: u8) -> u8 {
    let mut product = 0;
    while b != 0 {
        product ^= a * (b & 1);
        (a, b) = (a << 1 ^ (0x1b * (a >> 7)), b >> 1);
    }
    product
}

/// The S-box and its inverse.
const BOXES: [[u8; 256]; 2] = {
    let mut boxes = [[0x63; 256], [0; 256]];
    // Three generates the field, and 0xf6 is its inverse.
    let (mut element, mut inverse) = (1, 1_u8);
    loop {
        let pair = inverse ^ inverse.rotate_left(1);
        let substitute = pair ^ pair.rotate_left(2) ^ inverse.rotate_left(4) ^ 0x63;
        (boxes[0][element as usize], boxes[1][substitute as usize]) = (substitute, element);
        (element, inverse) = (multiply(element, 3), multiply(inverse, 0xf6));
        if element == 1 {
            break boxes;
        }
    }
};

/// ShiftRows and SubBytes.
pub fn substitute(state: [u8; 16], inverse: bool) -> [u8; 16] {
    let step = if inverse { 13 } else { 5 };
    std::array::from_fn(|index| BOXES[usize::from(inverse)][usize::from(state[index * step % 16])])
}

/// MixColumns.
pub fn mix(state: [u8; 16], inverse: bool) -> [u8; 16] {
    let factors = if inverse { [14, 11, 13, 9] } else { [2, 3, 1, 1] };
    let term = |index: usize, row: usize| multiply(state[index & 12 | (index + row) & 3], factors[row]);
    std::array::from_fn(|index| (0..4).fold(0, |sum, row| sum ^ term(index, row)))
}
