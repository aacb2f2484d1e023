//! The hashes that tell whether output is stale. Committed signature files hold them, so they are
//! part of that format. They detect change; they are no defence against forgery.

use twox_hash::XxHash3_128;

use crate::{Format, image::text};

pub(super) fn of_bytes(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

/// A checkout or an editor may change the line ends, add a byte-order mark, or turn UTF-8 into UTF-16,
/// and the hash stays the same. Latin-1 is not recognised, so text with accents hashes differently in it.
pub(super) fn of_text(bytes: &[u8]) -> String {
    of_bytes(text::normalize(bytes).trim_ascii_end())
}

pub(super) fn of_image(format: Format, image: &[u8]) -> String {
    match format {
        Format::Ptx => of_text(image),
        _ => of_bytes(image),
    }
}

/// Hashes labelled values. A setting that is not used adds nothing, so that new settings leave
/// the hashes of existing build scripts alone.
#[derive(Default)]
pub(super) struct Fields(String);

impl Fields {
    pub(super) fn add(mut self, label: &str, values: impl IntoIterator<Item: ToString>) -> Self {
        for value in values {
            let value = value.to_string();
            self.0 += &format!("{label} {} {value}\n", value.len());
        }
        self
    }

    pub(super) fn finish(self) -> String {
        of_bytes(self.0.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::of_text;

    const MARK: &str = "\u{FEFF}";
    const SOURCE: &str = "// café\r\n__global__ void k() {}\r// ÿ\n\n";

    fn utf_16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    /// Version 0.1.0 gave these hashes. Never rewrite them: users have committed their like.
    #[test]
    fn text_in_each_encoding_keeps_its_released_hash() {
        let marked = format!("{MARK}{SOURCE}");
        let [little, big] = [u16::to_le_bytes, u16::to_be_bytes].map(|it| utf_16(&marked, it));
        for text in [SOURCE.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(of_text(text), "e659758ce9cb8177ec28bf872412057d");
        }

        let latin_1: Vec<u8> = SOURCE.chars().map(|c| c as u8).collect();
        for text in [&latin_1, &[MARK.as_bytes(), &latin_1].concat()] {
            assert_eq!(of_text(text), "b0162a335861125fafa00b7e38931305");
        }

        let long = format!("{MARK}{}", "// 🦀 é\r\n".repeat(5000));
        let [long, empty] = [&*long, MARK].map(|text| utf_16(text, u16::to_le_bytes));
        let lone_surrogate = [&little[..], &[0, 0xD8, b'x', 0]].concat();
        assert_eq!(of_text(&long), "95560068ba92ebe818c9115ce6232dcc");
        assert_eq!(of_text(&lone_surrogate), "24eca3c255a0d3fcfa568fdd20db825c");
        assert_eq!(of_text(&empty), "99aa06d3014798d86001c324468d497f");
    }
}
