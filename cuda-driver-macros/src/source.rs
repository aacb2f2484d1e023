//! Finds the image that a block names. For a block of functions that is the record of their signatures.

use std::env;
use std::path::{Path, PathBuf};

use cuda_driver_image::{Built, Interface, Ptx, Signatures};
use syn::LitStr;

use crate::syntax::Source;
use crate::triton;

pub(crate) struct Image {
    /// The file as the user named it.
    pub(crate) name: String,
    pub(crate) path: String,
    /// The path of the signature file, if a build script made the image.
    pub(crate) record: Option<String>,
    pub(crate) signatures: Signatures,
    /// Whether it has the members of structs, and the C++ types of every kernel that the compiler could name.
    /// PTX has neither, and nor has signature format 1.
    pub(crate) expects_types: bool,
}

impl Image {
    pub(crate) fn read(source: &Source) -> syn::Result<Self> {
        let (Source::File(name) | Source::Ptx(name) | Source::Interface(name)) = source;
        let failed = |error| syn::Error::new(name.span(), error);
        let (path, record, signatures, expects_types) = match source {
            Source::File(_) => {
                let built = Built::find(&name.value()).map_err(failed)?;
                (
                    built.image,
                    Some(built.record),
                    built.signatures,
                    built.version > 1,
                )
            }
            Source::Interface(_) => {
                let Interface { record, signatures } =
                    Interface::find(&name.value()).map_err(failed)?;
                (record, None, signatures, true)
            }
            Source::Ptx(_) => {
                let root = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
                let path = PathBuf::from(root).join(name.value());
                let mut ptx = Ptx::read(&path).map_err(failed)?;
                triton::name_scratch(&mut ptx);
                (path, None, ptx.signatures, false)
            }
        };
        Ok(Self {
            name: name.value(),
            path: includable(&path, name)?,
            record: record.map(|record| includable(&record, name)).transpose()?,
            signatures,
            expects_types,
        })
    }
}

/// The path as `include_bytes!` needs it.
fn includable(path: &Path, name: &LitStr) -> syn::Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        let message = format!(
            "cannot include `{}`: its path is not Unicode",
            path.display()
        );
        syn::Error::new(name.span(), message)
    })
}
