//! What the image and the compiler's record tell of a module's kernels.

use std::collections::HashMap;

use cuda_driver_image::{Behaviour, Image, Kernel, Ptx, Record, RequiredShape, Signatures};

use crate::error::{Error, ErrorKind, Result};

pub(super) struct Catalog {
    /// `None` for machine code with no record, and for PTX that only the driver understands.
    signatures: Option<Signatures>,
    is_ptx: bool,
    /// What machine code tells by itself.
    shapes: HashMap<String, RequiredShape>,
}

impl Catalog {
    /// `record` is the signature file of an image that a build script or NVRTC made.
    pub(super) fn new(image: &Image, record: Option<&str>) -> Result<Self> {
        let refusal = |problem| Error::new(ErrorKind::InvalidImage, problem);
        let signatures = match (record, image.ptx()) {
            (Some(record), _) => match Record::parse(record.as_bytes()) {
                Ok(record) => Some(record.signatures),
                Err(error) => {
                    return Err(refusal(format!("its signature file is unusable: {error}")));
                }
            },
            (None, Some(text)) => match Ptx::parse(text.as_bytes()) {
                Ok(ptx) => Some(ptx.signatures),
                // Every other fact has a cautious answer, so the driver is left to judge the text.
                Err(error) if text.contains(".blocksareclusters") => {
                    return Err(refusal(format!(
                        "its PTX has to be read to find the kernels whose grids count clusters, but cannot be: {error}"
                    )));
                }
                Err(_) => None,
            },
            (None, None) => None,
        };
        let shapes = match image {
            Image::Binary { shapes, .. } => shapes.clone(),
            Image::Ptx(_) => HashMap::new(),
        };
        Ok(Self {
            signatures,
            is_ptx: image.ptx().is_some(),
            shapes,
        })
    }

    /// Whether it is PTX that only the driver understands, whose kernels may do anything to any variable.
    pub(super) fn is_unread(&self) -> bool {
        self.is_ptx && self.signatures.is_none()
    }

    /// What the code does that was made for `architecture`. `None` is machine code that its loader vouches for.
    pub(super) fn behaviour(&self, symbol: &str, architecture: u32) -> Option<Behaviour> {
        let recorded = self
            .kernel(symbol)
            .and_then(|it| it.behaviour_on(architecture));
        recorded.or_else(|| self.is_ptx.then(Behaviour::unknown))
    }

    pub(super) fn signatures(&self) -> Option<&Signatures> {
        self.signatures.as_ref()
    }

    /// What a kernel's launches must look like, given its behaviour if that is known.
    pub(super) fn shape(&self, symbol: &str, behaviour: Option<&Behaviour>) -> RequiredShape {
        let known = behaviour
            .map(|it| it.shape)
            .or_else(|| self.shapes.get(symbol).copied());
        known.unwrap_or_else(|| RequiredShape {
            block: self
                .kernel(symbol)
                .and_then(|kernel| kernel.required_threads),
            grid_counts_clusters: false,
        })
    }

    pub(super) fn kernel(&self, symbol: &str) -> Option<&Kernel> {
        self.signatures()?
            .kernels
            .iter()
            .find(|kernel| kernel.symbol == symbol)
    }

    /// The symbol of the only kernel with this C++ name.
    pub(super) fn symbol_of(&self, name: &str) -> Option<&str> {
        match self.signatures()?.kernels_named(name)[..] {
            [only] => Some(&only.symbol),
            _ => None,
        }
    }

    /// The symbol of a declared kernel. A block that has no image to look in has only the C++ name.
    pub(super) fn declared_symbol<'a>(&'a self, name: &'a str) -> &'a str {
        self.symbol_of(name).unwrap_or(name)
    }

    /// For each kernel, a name that finds it.
    pub(super) fn names(&self) -> Option<Vec<String>> {
        let mut kernels: Vec<_> = self.signatures()?.kernels.iter().collect();
        kernels.sort_by_key(|kernel| &kernel.name);
        let names = kernels
            .chunk_by(|a, b| a.name == b.name)
            .flat_map(|group| match group {
                [only] => vec![only.name.clone()],
                overloads => overloads.iter().map(ToString::to_string).collect(),
            });
        Some(names.collect())
    }
}
