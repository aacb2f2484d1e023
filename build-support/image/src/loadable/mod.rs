//! Checks an image before the driver sees it.
//!
//! `cuModuleLoadData` takes a pointer and no length: it trusts the offsets in a binary image and
//! the terminator of a textual one. Every check here is one pass over the input, and the only
//! nesting is a cubin inside a fatbin.

mod binary;
mod cubin;
pub mod fatbin;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::c_void;

use self::binary::damaged;
use crate::behaviour::RequiredShape;
use crate::error::{Error, Result};
use crate::ptx::Ptx;

/// PTX, a cubin or a fatbin that the driver can read without leaving its bounds.
#[derive(Debug)]
pub enum Image {
    /// ASCII text, followed by a NUL.
    Ptx(String),
    /// A cubin or a fatbin.
    Binary {
        /// The driver reads headers in place, so the bytes are kept aligned.
        words: Vec<u128>,
        /// By symbol. It leaves out compressed code, and kernels whose architectures disagree.
        shapes: HashMap<String, RequiredShape>,
    },
}

impl Image {
    /// Checks an image of any of the three kinds.
    ///
    /// # Errors
    /// If it is none of them, or is cut short or damaged.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let found = if bytes.starts_with(cubin::MAGIC) {
            cubin::check(bytes).map_err(|fault| damaged("cubin", &fault))?
        } else if bytes.starts_with(fatbin::MAGIC) {
            fatbin::check(bytes).map_err(|fault| damaged("fatbin", &fault))?
        } else {
            return clean_ptx(bytes).map(Self::Ptx).map_err(Error::new);
        };
        let mut shapes = HashMap::new();
        for (symbol, shape) in found {
            let known = shapes
                .entry(String::from_utf8_lossy(symbol).into_owned())
                .or_insert(shape);
            known.block.take_if(|block| Some(*block) != shape.block);
            known.grid_counts_clusters &= shape.grid_counts_clusters;
        }
        // Always at least one zero byte longer, which ends a fatbin's last text.
        let (whole, rest) = bytes.as_chunks();
        let mut last = [0; size_of::<u128>()];
        last[..rest.len()].copy_from_slice(rest);
        let words = whole
            .iter()
            .copied()
            .chain([last])
            .map(u128::from_ne_bytes)
            .collect();
        Ok(Self::Binary { words, shapes })
    }

    /// What the driver is given.
    pub fn as_ptr(&self) -> *const c_void {
        match self {
            Self::Ptx(text) => text.as_ptr().cast(),
            Self::Binary { words, .. } => words.as_ptr().cast(),
        }
    }

    /// A fatbin with only the PTX of this one, if it has machine code too. It is for a driver that refuses the whole
    /// because the machine code is from a newer toolkit.
    pub fn without_machine_code(&self) -> Option<Self> {
        let Self::Binary { words, .. } = self else {
            return None;
        };
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
        Self::new(&fatbin::only_ptx(&bytes)?).ok()
    }

    /// The text, if this is PTX.
    pub fn ptx(&self) -> Option<&str> {
        match self {
            Self::Ptx(text) => Some(text.trim_end_matches('\0')),
            Self::Binary { .. } => None,
        }
    }
}

/// The text as the driver's compiler wants it. Its syntax is left to that compiler, whose log
/// says more than we could.
fn clean_ptx(bytes: &[u8]) -> Result<String, String> {
    const UNKNOWN: &str = "the image is not PTX, a cubin or a fatbin";
    let text = Ptx::clean(bytes).map_err(|error| format!("{UNKNOWN}: {error}"))?;
    if text.contains(".version") {
        Ok(text + "\n\0")
    } else if text.trim().is_empty() {
        Err("the image is empty; it should hold PTX, a cubin or a fatbin".into())
    } else if text.contains("__global__") {
        Err("the image is CUDA C++; compile it first, with `cuda-driver-build` for example".into())
    } else {
        Err(format!(
            "{UNKNOWN}: it is text with no `.version` directive"
        ))
    }
}
