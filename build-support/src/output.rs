//! An image and its signature file, as they lie in a folder.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::{hash, plan::Plan};
use crate::{
    Format,
    error::{Error, Result, bail},
    image::{
        Interface, Ptx, Record, Signatures,
        built::{FOLDER, RECORD_EXTENSION, file_stem},
        text,
    },
};

pub(super) struct Output {
    pub(super) record: Record,
    pub(super) image: Vec<u8>,
}

/// The path of one of a source's files in `folder`.
pub(super) fn path_in(folder: &Path, source: &str, extension: &str) -> PathBuf {
    folder.join(file_stem(source)).with_extension(extension)
}

impl Output {
    /// Reads the pair, and checks that the two belong together.
    pub(super) fn read(folder: &Path, source: &str) -> Result<Self> {
        let mut record = Record::read(&path_in(folder, source, RECORD_EXTENSION))?;
        let path = path_in(folder, source, record.format.extension());
        let image = match record.format {
            Format::Ptx if record.version == 1 => {
                let ptx = Ptx::read(&path)?;
                add_behaviours(&mut record.signatures, ptx.signatures);
                ptx.text.into_bytes()
            }
            Format::Ptx => Ptx::clean(&text::read(&path)?)
                .map_err(|error| error.context(format!("cannot read `{}` as PTX", path.display())))?
                .into_bytes(),
            _ => text::read(&path)?,
        };
        if record.source != source || record.image_hash != hash::of_image(record.format, &image) {
            bail!(
                "`{}` is not the image that its signature file describes",
                path.display()
            );
        }
        Ok(Self { record, image })
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let path = |extension| path_in(folder, &self.record.source, extension);
        for format in [Format::Ptx, Format::Fatbin] {
            if format == self.record.format {
                write_if_changed(&path(format.extension()), &self.image)?;
            } else {
                _ = fs::remove_file(path(format.extension()));
            }
        }
        write_if_changed(&path(RECORD_EXTENSION), self.record.to_string().as_bytes())
    }
}

/// Format 1 does not record what kernels do, but the PTX beside it shows that.
fn add_behaviours(recorded: &mut Signatures, from_ptx: Signatures) {
    let kernels = from_ptx.kernels.into_iter();
    let mut behaviours: BTreeMap<_, _> = kernels.map(|it| (it.symbol, it.behaviours)).collect();
    for kernel in &mut recorded.kernels {
        kernel.behaviours = behaviours.remove(&kernel.symbol).unwrap_or_default();
    }
    let variables = from_ptx.variables.into_iter();
    let escapes: BTreeMap<_, _> = variables.map(|it| (it.symbol, it.escapes)).collect();
    for variable in &mut recorded.variables {
        variable.escapes = escapes.get(&variable.symbol) == Some(&true);
    }
}

/// Writes a file and the folders above it. One that is already right keeps its date.
pub(super) fn write_if_changed(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, contents))
        .map_err(Error::io("write", path))
}

/// Returns one of the folders under `OUT_DIR` that the macros read, with this plan's names reserved in it.
///
/// The script's first builder empties them, so that a source which is no longer built, or no longer
/// builds, cannot be found there.
pub(super) fn claim(plan: &Plan, name: &str) -> Result<PathBuf> {
    /// The source and the settings that each file stands for in this run of the script.
    static CLAIMS: Mutex<BTreeMap<PathBuf, (String, String)>> = Mutex::new(BTreeMap::new());

    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    if claims.is_empty() {
        for folder in [FOLDER, Interface::FOLDER].map(|it| plan.out_dir.join(it)) {
            match fs::remove_dir_all(&folder) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::io("empty", &folder)(error));
                }
                _ => {}
            }
        }
    }
    let folder = plan.out_dir.join(name);
    let variant = if name == FOLDER {
        "`Kernels::source`"
    } else {
        "a file"
    };
    for source in &plan.sources {
        let claim = (source.name.clone(), plan.options_hash(source));
        if *claims
            .entry(folder.join(file_stem(&source.name)))
            .or_insert_with(|| claim.clone())
            != claim
        {
            bail!(
                "cannot build `{}` twice with different settings; give each variant a name of its \
                 own with {variant} and an `#include`",
                source.name
            );
        }
    }
    Ok(folder)
}
