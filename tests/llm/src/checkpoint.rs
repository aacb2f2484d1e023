//! A model on disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::Config;
use crate::files::{self, CONFIG, INDEX, WEIGHTS, weight_files};

/// A folder whose weights have been found to be those that its configuration describes.
#[derive(Debug)]
pub struct Checkpoint {
    config: Config,
    tensors: BTreeMap<String, Tensor>,
}

#[derive(Debug)]
struct Tensor {
    file: PathBuf,
    start: u64,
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
    /// Reads the configuration and the list of tensors.
    ///
    /// # Errors
    /// If a file is missing or damaged, or the weights and the configuration disagree.
    pub fn open(folder: &Path) -> Result<Self> {
        let mut checkpoint = Self {
            config: Config::read(folder)?,
            tensors: BTreeMap::new(),
        };
        ensure!(
            [WEIGHTS, INDEX].iter().any(|it| folder.join(it).exists()),
            "{} has neither {WEIGHTS} nor {INDEX}; `save_pretrained` of `transformers` converts other formats",
            folder.display()
        );
        for name in weight_files(folder)? {
            let path = folder.join(name);
            (checkpoint.add(&path)).with_context(|| format!("cannot read {}", path.display()))?;
        }
        // As in `transformers`, a model that has this tensor uses it.
        checkpoint.config.is_tied &= !checkpoint.tensors.contains_key("lm_head.weight");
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
        let (data, contents) = read_header(files::open(path)?)
            .context("it is cut short, damaged, or not a safetensors file")?;
        for (name, info) in contents.tensors() {
            let tensor = Tensor {
                file: path.into(),
                start: data + info.data_offsets.0 as u64,
                element: info.dtype,
                shape: info.shape.clone(),
            };
            ensure!(
                matches!(tensor.element, Dtype::BF16 | Dtype::F16 | Dtype::F32),
                "`{name}` holds {}, and only BF16, F16 and F32 are supported",
                tensor.element
            );
            if let Some(Tensor { file, .. }) = self.tensors.insert(name.clone(), tensor) {
                bail!("`{name}` is also in {}", file.display());
            }
        }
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
        // Some files repeat the frequencies.
        unused.retain(|name, _| !name.ends_with(".inv_freq"));
        match unused.keys().next() {
            Some(name) => bail!("the model has no place for `{name}`"),
            None => Ok(()),
        }
    }

    /// The piece's elements row by row, rounded to bf16.
    pub(crate) fn read(&self, piece: &Piece) -> Result<Vec<bf16>> {
        let tensor = &self.tensors[&piece.name];
        let elements = tensor.read(&piece.rows, &piece.columns);
        elements.with_context(|| format!("cannot read {}", tensor.file.display()))
    }
}

/// Where the tensors' bytes begin, and the list of them. `SafeTensors` would need the whole file in memory.
fn read_header(mut file: BufReader<File>) -> Result<(u64, Metadata)> {
    let mut len = [0; size_of::<u64>()];
    file.read_exact(&mut len)?;
    let header = file.by_ref().take(u64::from_le_bytes(len));
    let contents: Metadata = serde_json::from_reader(header)?;
    let data = file.stream_position()?;
    let (found, expected) = (
        file.get_ref().metadata()?.len() - data,
        contents.data_len() as u64,
    );
    ensure!(
        found == expected,
        "it has {found} bytes of weights, and lists {expected}"
    );
    Ok((data, contents))
}

impl Tensor {
    fn read(&self, rows: &Range<usize>, columns: &Range<usize>) -> Result<Vec<bf16>> {
        let size = self.element.bitsize() / 8;
        let mut row = vec![0; self.shape[self.shape.len() - 1] * size];
        let mut file = BufReader::with_capacity(1 << 20, File::open(&self.file)?);
        file.seek(SeekFrom::Start(
            self.start + (rows.start * row.len()) as u64,
        ))?;
        let mut elements = Vec::with_capacity(rows.len() * columns.len());
        for _ in rows.clone() {
            file.read_exact(&mut row)?;
            let bytes = &row[columns.start * size..columns.end * size];
            let (pairs, quads) = (bytes.as_chunks().0.iter(), bytes.as_chunks().0.iter());
            match self.element {
                Dtype::BF16 => elements.extend(pairs.map(|&it| bf16::from_le_bytes(it))),
                Dtype::F16 => {
                    elements.extend(pairs.map(|&it| bf16::from_f32(f16::from_le_bytes(it).into())))
                }
                _ => elements.extend(quads.map(|&it| bf16::from_f32(f32::from_le_bytes(it)))),
            }
        }
        Ok(elements)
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
