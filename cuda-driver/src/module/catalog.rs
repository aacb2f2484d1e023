//! What the compiler recorded of a module's kernels, for look-ups by name.

use std::sync::OnceLock;

use cuda_driver_image::{Image, Kernel, Ptx, Record, Signatures};

/// The names and parameters of the kernels, where the image or its build tells them.
pub(super) struct Catalog {
    /// An embedded image and its signature file. They are read on first use, since declared
    /// kernels were checked at compile time and have no need of them.
    embedded: (&'static [u8], Option<&'static str>),
    signatures: OnceLock<Option<Signatures>>,
}

impl Catalog {
    pub(super) fn embedded(image: &'static [u8], record: Option<&'static str>) -> Self {
        Self {
            embedded: (image, record),
            signatures: OnceLock::new(),
        }
    }

    /// Empty for a binary image, and for PTX that only the driver understands.
    pub(super) fn read(image: &Image) -> Self {
        let signatures = image.ptx().and_then(|text| from_ptx(text.as_bytes()));
        Self {
            embedded: (&[], None),
            signatures: signatures.into(),
        }
    }

    fn signatures(&self) -> Option<&Signatures> {
        let read = || match self.embedded {
            (_, Some(record)) => Some(Record::parse(record.as_bytes()).ok()?.signatures),
            (image, None) => from_ptx(image),
        };
        self.signatures.get_or_init(read).as_ref()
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

fn from_ptx(text: &[u8]) -> Option<Signatures> {
    Some(Ptx::parse(text).ok()?.signatures)
}
