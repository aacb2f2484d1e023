//! Keeps NVRTC's output on disk, one file for each key.
//!
//! A file is written under a temporary name and then renamed, so no lock is needed and a kill leaves nothing half
//! done under a real name. Its checksum covers its key too, so one that is damaged or misplaced is a miss.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use twox_hash::XxHash3_128;

use super::compiled::Output;
use super::inputs::are_unchanged;

const EXTENSION: &str = "nvrtc";
const TEMPORARY_PREFIX: &str = "cuda-driver-nvrtc-";
/// A temporary file or folder that is this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);
/// The least that a file takes up on disk.
const BLOCK_BYTES: u64 = 4096;

/// Strings in a row, each after its length so that no two rows read alike.
#[derive(Default)]
pub(super) struct Fields(Vec<u8>);

impl Fields {
    pub(super) fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.0.extend((field.len() as u64).to_le_bytes());
        self.0.extend(field);
        self
    }

    pub(super) fn add_list(
        &mut self,
        list: impl ExactSizeIterator<Item: AsRef<[u8]>>,
    ) -> &mut Self {
        self.add(list.len().to_le_bytes());
        list.fold(self, Self::add)
    }

    pub(super) fn hash(&self) -> u128 {
        XxHash3_128::oneshot(&self.0)
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    rest.split_off(..usize::try_from(len).ok()?)
}

/// Makes files and folders that the cache will clear away if their process does not.
pub(super) fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX);
    builder
}

/// A folder that only this user can change.
pub(super) struct Cache<'a> {
    pub(super) folder: &'a Path,
    limit: u64,
}

impl<'a> Cache<'a> {
    /// Makes the folder if there is none.
    pub(super) fn open(folder: &'a Path, limit: u64) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        if !is_private(&folder.metadata()?) {
            return Err(io::Error::other(
                "another user owns it or can write to it, and so could choose the code that is loaded",
            ));
        }
        Ok(Self { folder, limit })
    }

    fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}.{EXTENSION}"))
    }

    /// `None` unless there is a whole entry whose inputs are unchanged.
    pub(super) fn get(&self, key: u128) -> Option<Output> {
        // Windows needs a file open for writing to change its time.
        let mut file = File::options()
            .read(true)
            .write(cfg!(windows))
            .open(self.path(key))
            .ok()?;
        file.metadata()
            .ok()
            .filter(|it| is_private(it) && it.len() <= self.limit)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (mut rest, sum) = bytes.split_last_chunk()?;
        if u128::from_le_bytes(*sum) != XxHash3_128::oneshot(rest)
            || take_field(&mut rest)? != key.to_le_bytes()
        {
            return None;
        }
        let mut text = || str::from_utf8(take_field(&mut rest)?).ok();
        let (inputs, record, log) = (text()?, text()?.into(), text()?.into());
        let image = take_field(&mut rest)
            .filter(|_| are_unchanged(inputs))?
            .into();
        // The time only decides what is evicted first, and a cache on a read-only disk is still of use.
        _ = file.set_modified(SystemTime::now());
        Some(Output { image, record, log })
    }

    /// Keeps the output, unless an input changed while it was being made or it would not fit.
    pub(super) fn put(
        &self,
        key: u128,
        inputs: &str,
        Output { image, record, log }: &Output,
    ) -> io::Result<()> {
        let mut entry = Fields::default();
        entry
            .add(key.to_le_bytes())
            .add(inputs)
            .add(record)
            .add(log)
            .add(image);
        entry.0.extend(entry.hash().to_le_bytes());
        if on_disk(entry.0.len() as u64) <= self.limit && are_unchanged(inputs) {
            let mut file = temporary().tempfile_in(self.folder)?;
            file.write_all(&entry.0)?;
            file.persist(self.path(key))?;
        }
        self.evict()
    }

    /// Removes the entries that were used longest ago until the rest fit. It leaves alone what is not the cache's,
    /// and does not mind if another process is first to remove something.
    fn evict(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for found in fs::read_dir(self.folder)?.flatten() {
            let (path, name) = (found.path(), found.file_name());
            let Ok(about) = found.metadata() else {
                continue;
            };
            let (name, used) = (name.to_string_lossy(), about.modified()?);
            if matches!(name.split_once('.'), Some((key, EXTENSION)) if key.len() == 32) {
                entries.push((used, on_disk(about.len()), path));
            } else if name.starts_with(TEMPORARY_PREFIX)
                && used.elapsed().is_ok_and(|it| it > ABANDONED_AFTER)
            {
                _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.iter().rev() {
            total += bytes;
            if total > self.limit {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn on_disk(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(BLOCK_BYTES)
}

#[cfg(unix)]
fn is_private(about: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: it has no conditions.
    about.uid() == unsafe { libc::geteuid() } && about.mode() & 0o022 == 0
}

/// On Windows a folder has the permissions of its parent, and a user's cache folder is private.
#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}
