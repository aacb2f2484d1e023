//! Writes a signature file.

use std::fmt;

use super::{
    ANSWERS, AXES, CLASSES, CONSTNESS, MAGIC, PLAIN_KINDS, REACHES, Record, SPACES, word_for,
};
use crate::behaviour::{Answer, Behaviour, Reach};
use crate::signatures::{Kernel, Kind, Signatures, Type};

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{MAGIC} {}", self.version)?;
        writeln!(f, "source {}", self.source)?;
        writeln!(f, "format {}", self.format.extension())?;
        writeln!(f, "image {}", self.image_hash)?;
        writeln!(f, "options {}", self.options_hash)?;
        for (hash, path) in &self.inputs {
            writeln!(f, "input {hash} {path}")?;
        }
        write_signatures(f, &self.signatures)
    }
}

/// All that follows a file's heading.
pub(crate) fn write_signatures(f: &mut fmt::Formatter<'_>, signatures: &Signatures) -> fmt::Result {
    for kernel in &signatures.kernels {
        write_kernel(f, kernel)?;
    }
    for it in &signatures.variables {
        let (space, class) = (word_for(SPACES, &it.space), word_for(CLASSES, &it.class));
        writeln!(
            f,
            "variable {} {space} {} {} {class} {}",
            it.symbol, it.size, it.align, it.name
        )?;
        write_type(f, it.ty.as_ref())?;
        if it.escapes {
            writeln!(f, "  escapes")?;
        }
    }
    for it in &signatures.functions {
        writeln!(f, "function {}", it.name)?;
        write_type(f, Some(&it.result))?;
        for param in &it.params {
            writeln!(f, "  takes")?;
            write_type(f, param.ty.as_ref())?;
        }
    }
    for it in &signatures.structs {
        writeln!(f, "struct {}", it.name)?;
        if let Some(reason) = &it.hidden {
            writeln!(f, "  hidden {reason}")?;
        }
        for member in &it.members {
            writeln!(f, "  member {} {}", member.offset, member.name)?;
            write_type(f, Some(&member.ty))?;
        }
    }
    writeln!(f, "end")
}

fn write_kernel(f: &mut fmt::Formatter<'_>, kernel: &Kernel) -> fmt::Result {
    writeln!(f, "kernel {} {}", kernel.symbol, kernel.name)?;
    for alias in &kernel.aliases {
        writeln!(f, "  alias {alias}")?;
    }
    if !kernel.param_names.is_empty() {
        writeln!(f, "  names {}", kernel.param_names.join(" "))?;
    }
    write_shape(f, "  max-threads", kernel.max_threads)?;
    write_shape(f, "  required-threads", kernel.required_threads)?;
    write_shape(f, "  required-cluster", kernel.required_cluster)?;
    for it in &kernel.params {
        writeln!(
            f,
            "  param {} {} {}",
            it.size,
            it.align,
            word_for(CLASSES, &it.class)
        )?;
        write_type(f, it.ty.as_ref())?;
    }
    (kernel.behaviours.iter()).try_for_each(|behaviour| write_behaviour(f, behaviour))
}

fn write_shape(f: &mut fmt::Formatter<'_>, word: &str, shape: Option<[u32; 3]>) -> fmt::Result {
    shape.map_or(Ok(()), |[x, y, z]| writeln!(f, "{word} {x} {y} {z}"))
}

fn write_behaviour(f: &mut fmt::Formatter<'_>, it: &Behaviour) -> fmt::Result {
    writeln!(f, "  code {}", it.architecture)?;
    write_shape(f, "    block", it.shape.block)?;
    for pointer in &it.pointers {
        let offset = pointer
            .offset
            .map_or("any".into(), |offset| offset.to_string());
        let stores = word_for(ANSWERS, &pointer.stores);
        writeln!(
            f,
            "    pointer {} {offset} {stores} {}",
            pointer.param, pointer.align
        )?;
    }
    for (symbol, writes) in &it.variables {
        writeln!(f, "    uses {} {symbol}", word_for(ANSWERS, writes))?;
    }
    if it.shape.grid_counts_clusters {
        writeln!(f, "    grid-counts-clusters")?;
    }
    if it.has_effects {
        writeln!(f, "    has-effects")?;
    }
    if it.follows_pointers != Reach::Nothing {
        let reach = word_for(REACHES, &it.follows_pointers);
        writeln!(f, "    follows-pointers {reach}")?;
    }
    let mut write_answer = |fact: &str, answer| match answer {
        Answer::No => Ok(()),
        _ => writeln!(f, "    {fact} {}", word_for(ANSWERS, &answer)),
    };
    write_answer("waits", it.waits)?;
    write_answer("dynamic-shared", it.dynamic_shared)?;
    for (word, answers) in [
        ("thread-index", it.reads_thread_index),
        ("block-index", it.reads_block_index),
    ] {
        for &(name, axis) in AXES {
            write_answer(&format!("{word} {name}"), answers[axis])?;
        }
    }
    for (extents, most) in it.index_limits.iter() {
        writeln!(f, "    index-limit {most} {extents}")?;
    }
    Ok(())
}

fn write_type(f: &mut fmt::Formatter<'_>, mut next: Option<&Type>) -> fmt::Result {
    while let Some(Type {
        spelling,
        size,
        align,
        is_const,
        kind,
    }) = next
    {
        let word;
        (word, next) = match kind {
            Kind::Pointer(pointee) => ("pointer", Some(&**pointee)),
            Kind::Array(element) => ("array", Some(&**element)),
            plain => (word_for(PLAIN_KINDS, plain), None),
        };
        let constness = word_for(CONSTNESS, is_const);
        writeln!(f, "    type {word} {size} {align} {constness} {spelling}")?;
    }
    Ok(())
}
