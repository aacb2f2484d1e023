//! The hashes that tell whether output is stale. Committed signature files hold them, so they are
//! part of that format. They detect change; they are no defence against forgery.

use twox_hash::XxHash3_128;

use crate::{Format, image::text};

pub(super) fn of_bytes(bytes: &[u8]) -> String {
    format!("{:032x}", XxHash3_128::oneshot(bytes))
}

/// The same for every encoding and line end that a checkout or an editor may give the text.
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
