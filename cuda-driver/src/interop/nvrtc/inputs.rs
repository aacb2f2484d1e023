//! The files that a compilation depends on, and whether they are still as they were.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use twox_hash::XxHash3_128;

/// Each file that was looked for, and what was found.
#[derive(Default)]
pub(super) struct Inputs(BTreeMap<PathBuf, String>);

/// The start of a state that is the hash of a file's contents. Any other is a [`stamp`].
const HASHED: char = '#';

impl Inputs {
    /// For a file that is missing, or that only an installer changes.
    pub(super) fn add_stamp(&mut self, path: &Path) {
        self.0.entry(path.to_owned()).or_insert_with(|| stamp(path));
    }

    /// For a file that someone may edit twice within one tick of the file system's clock.
    pub(super) fn add_contents(&mut self, path: &Path, contents: &[u8]) {
        self.0.insert(path.to_owned(), hash(contents));
    }

    /// A line for each file. `None` if a path cannot be written in one.
    pub(super) fn to_text(&self) -> Option<String> {
        let line = |(path, state): (&PathBuf, &String)| {
            let path = path.to_str().filter(|it| !it.contains(['\n', '\r']))?;
            Some(format!("{state} {path}\n"))
        };
        self.0.iter().map(line).collect()
    }
}

/// Whether all is as the text of some [`Inputs`] says.
pub(super) fn are_unchanged(text: &str) -> bool {
    text.lines().all(|line| match line.split_once(' ') {
        Some((state, path)) if state.starts_with(HASHED) => {
            fs::read(path).is_ok_and(|it| hash(&it) == state)
        }
        Some((state, path)) => stamp(path.as_ref()) == state,
        None => false,
    })
}

/// A file's size and the time of its last change, as one word.
pub(super) fn stamp(path: &Path) -> String {
    let Some(file) = path.metadata().ok().filter(fs::Metadata::is_file) else {
        return "missing".into();
    };
    let changed = file
        .modified()
        .ok()
        .and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    format!("{}@{}", file.len(), changed.unwrap_or_default().as_nanos())
}

fn hash(contents: &[u8]) -> String {
    format!("{HASHED}{:032x}", XxHash3_128::oneshot(contents))
}
