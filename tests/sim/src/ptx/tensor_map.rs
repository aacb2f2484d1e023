//! What the 128 bytes of a tensor map hold. The layout is the simulator's own.

pub const MAX_RANK: usize = 5;
/// The last word of a map is this plus the checksum of the others.
const MARK: u64 = u64::from_le_bytes(*b"tiledmap");

#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    pub size: u64,
    /// In bytes. That of the first dimension is the size of an element.
    pub stride: u64,
    /// How many elements a tile spans, of which it takes every `step`th.
    pub tile: u32,
    pub step: u32,
}

#[derive(Debug)]
pub struct TensorMap {
    pub address: u64,
    /// What the address must be a multiple of.
    pub align: u8,
    /// The bytes that the swizzle spans, or zero.
    pub span: u8,
    pub fills_nan: bool,
    /// Whether a copy neither interleaves nor rounds its elements.
    pub is_plain: bool,
    /// Innermost first.
    pub dimensions: Vec<Dimension>,
}

impl TensorMap {
    pub fn encode(&self) -> [u8; 128] {
        let mut bytes = [0; 128];
        let (words, _) = bytes.as_chunks_mut();
        let rank = self.dimensions.len() as u8;
        words[0] = self.address.to_le_bytes();
        words[1] = [
            rank,
            self.align,
            self.span,
            self.fills_nan.into(),
            self.is_plain.into(),
            0,
            0,
            0,
        ];
        for (pair, it) in words[2..].chunks_mut(2).zip(&self.dimensions) {
            pair[0] = (it.size << 16 | u64::from(it.tile)).to_le_bytes();
            pair[1] = (it.stride << 16 | u64::from(it.step)).to_le_bytes();
        }
        words[15] = MARK.wrapping_add(checksum(&words[..15])).to_le_bytes();
        bytes
    }

    /// `None` unless the bytes are as [`Self::encode`] left them.
    pub fn decode(bytes: &[u8; 128]) -> Option<Self> {
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| u64::from_le_bytes(words[index]);
        let [rank, align, span, fills_nan, is_plain, ..] = words[1];
        (word(15) == MARK.wrapping_add(checksum(&words[..15]))).then(|| Self {
            address: word(0),
            align,
            span,
            fills_nan: fills_nan == 1,
            is_plain: is_plain == 1,
            dimensions: (1..=usize::from(rank))
                .map(|pair| Dimension {
                    size: word(2 * pair) >> 16,
                    stride: word(2 * pair + 1) >> 16,
                    tile: (word(2 * pair) as u16).into(),
                    step: (word(2 * pair + 1) as u16).into(),
                })
                .collect(),
        })
    }
}

fn checksum(words: &[[u8; 8]]) -> u64 {
    words.iter().fold(0, |sum, &word| {
        sum.rotate_left(7) ^ u64::from_le_bytes(word)
    })
}
