//! The text of a compile error, which a constant cannot format.

/// Text of up to `N` bytes. A piece that does not fit is left out.
#[derive(Debug)]
#[doc(hidden)]
pub struct Message<const N: usize = 2048> {
    bytes: [u8; N],
    len: usize,
}

#[doc(hidden)]
impl<const N: usize> Message<N> {
    pub const fn new(pieces: &[&str]) -> Self {
        let mut message = Self {
            bytes: [0; N],
            len: 0,
        };
        message.push(pieces);
        message
    }

    pub(crate) const fn push(&mut self, mut pieces: &[&str]) -> &mut Self {
        while let [piece, rest @ ..] = pieces {
            let (_, room) = self.bytes.split_at_mut(self.len);
            if let Some((room, _)) = room.split_at_mut_checked(piece.len()) {
                room.copy_from_slice(piece.as_bytes());
                self.len += piece.len();
            }
            pieces = rest;
        }
        self
    }

    pub(crate) const fn number(&mut self, number: usize) -> &mut Self {
        if number >= 10 {
            self.number(number / 10);
        }
        self.push(&[["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"][number % 10]])
    }

    pub const fn text(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => "",
        }
    }
}
