//! A model on disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use crate::Config;
use crate::files::{CONFIG, weight_files};

/// A folder whose weights have been found to be those that its configuration describes.
#[derive(Debug)]
pub struct Checkpoint {
    config: Config,
    files: Vec<(PathBuf, Mmap)>,
    tensors: BTreeMap<String, Tensor>,
}

#[derive(Debug)]
struct Tensor {
    file: usize,
    start: usize,
    element: Dtype,
    shape: Vec<usize>,
}

/// A rectangle of a tensor. A vector is one row.
pub(crate) struct Piece {
    pub name: String,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Checkpoint {
    /// Maps the folder's weights into memory. They must not be changed until this is dropped.
    ///
    /// # Errors
    /// If a file is missing or damaged, or the weights and the configuration disagree.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut checkpoint = Self {
            config: Config::read(folder)?,
            files: Vec::new(),
            tensors: BTreeMap::new(),
        };
        for name in weight_files(folder)? {
            let path = folder.join(name);
            (checkpoint.add(&path)).with_context(|| format!("cannot read {}", path.display()))?;
        }
        checkpoint.check().with_context(|| {
            let config = folder.join(CONFIG);
            format!("the weights do not match {}", config.display())
        })?;
        Ok(checkpoint)
    }

    /// The model's sizes and constants.
    pub fn config(&self) -> &Config {
        &self.config
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        // SAFETY: as with every program that maps weights, the user must not change the file meanwhile.
        let bytes = unsafe { Mmap::map(&File::open(path)?) }?;
        let (header, contents) = SafeTensors::read_metadata(&bytes)
            .context("it is cut short, damaged, or not a safetensors file")?;
        for (name, info) in contents.tensors() {
            let tensor = Tensor {
                file: self.files.len(),
                start: size_of::<u64>() + header + info.data_offsets.0,
                element: info.dtype,
                shape: info.shape.clone(),
            };
            ensure!(
                matches!(tensor.element, Dtype::BF16 | Dtype::F16 | Dtype::F32),
                "`{name}` holds {}, and only BF16, F16 and F32 are supported",
                tensor.element
            );
            if let Some(Tensor { file, .. }) = self.tensors.insert(name.clone(), tensor) {
                bail!("`{name}` is also in {}", self.files[file].0.display());
            }
        }
        self.files.push((path.into(), bytes));
        Ok(())
    }

    /// A tensor that would go unused is refused too: with a bias or a layer left out, the model would run and be wrong.
    fn check(&self) -> Result<()> {
        let mut unused: BTreeMap<_, _> = self.tensors.iter().collect();
        for (name, shape) in shapes(&self.config) {
            let found = (unused.remove(&name)).with_context(|| format!("`{name}` is missing"))?;
            ensure!(
                found.shape == shape,
                "`{name}` has the shape {:?}, where {shape:?} is expected",
                found.shape
            );
        }
        // Some files repeat what follows from the rest.
        unused.retain(|name, _| *name != "lm_head.weight" && !name.ends_with(".inv_freq"));
        match unused.keys().next() {
            Some(name) => bail!("the model has no place for `{name}`"),
            None => Ok(()),
        }
    }

    /// The piece's elements row by row, rounded to bf16.
    pub(crate) fn read(&self, piece: &Piece) -> Vec<bf16> {
        let tensor = &self.tensors[&piece.name];
        let (size, width) = (
            tensor.element.bitsize() / 8,
            tensor.shape[tensor.shape.len() - 1],
        );
        let mut elements = Vec::with_capacity(piece.len());
        for row in piece.rows.clone() {
            let start = tensor.start + (row * width + piece.columns.start) * size;
            let bytes = &self.files[tensor.file].1[start..][..piece.columns.len() * size];
            let (pairs, quads) = (bytes.as_chunks().0.iter(), bytes.as_chunks().0.iter());
            match tensor.element {
                Dtype::BF16 => elements.extend(pairs.map(|&it| bf16::from_le_bytes(it))),
                Dtype::F16 => {
                    elements.extend(pairs.map(|&it| bf16::from_f32(f16::from_le_bytes(it).into())))
                }
                _ => elements.extend(quads.map(|&it| bf16::from_f32(f32::from_le_bytes(it)))),
            }
        }
        elements
    }
}

impl Piece {
    pub fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }
}

/// The name and shape of every tensor. A matrix has a row for each output.
fn shapes(config: &Config) -> impl Iterator<Item = (String, Vec<usize>)> {
    let (width, inner, vocabulary) = (config.width, config.inner_width, config.vocabulary);
    let [queries, keys] = [config.queries, config.keys].map(|heads| heads * config.head_len);
    let layers = (0..config.layers).flat_map(move |layer| {
        [
            ("input_layernorm", vec![width]),
            ("self_attn.q_proj", vec![queries, width]),
            ("self_attn.k_proj", vec![keys, width]),
            ("self_attn.v_proj", vec![keys, width]),
            ("self_attn.o_proj", vec![width, queries]),
            ("post_attention_layernorm", vec![width]),
            ("mlp.gate_proj", vec![inner, width]),
            ("mlp.up_proj", vec![inner, width]),
            ("mlp.down_proj", vec![width, inner]),
        ]
        .map(|(name, shape)| (format!("model.layers.{layer}.{name}.weight"), shape))
    });
    let ends = [
        ("model.embed_tokens.weight".into(), vec![vocabulary, width]),
        ("model.norm.weight".into(), vec![width]),
    ];
    let head = (!config.is_tied).then(|| ("lm_head.weight".into(), vec![vocabulary, width]));
    ends.into_iter().chain(layers).chain(head)
}
