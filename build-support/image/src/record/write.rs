//! Writes a signature file.

use std::fmt;

use super::{ANSWERS, CLASSES, CONSTNESS, MAGIC, PLAIN_KINDS, Record, SPACES, word_for};
use crate::behaviour::{Answer, Behaviour, IndexLimits};
use crate::signatures::{Kernel, Kind, Type};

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
        for kernel in &self.signatures.kernels {
            write_kernel(f, kernel)?;
        }
        for it in &self.signatures.variables {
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
        for it in &self.signatures.structs {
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
}

fn write_kernel(f: &mut fmt::Formatter<'_>, kernel: &Kernel) -> fmt::Result {
    writeln!(f, "kernel {} {}", kernel.symbol, kernel.name)?;
    for alias in &kernel.aliases {
        writeln!(f, "  alias {alias}")?;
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
    for (word, holds) in [
        ("grid-counts-clusters", it.shape.grid_counts_clusters),
        ("follows-pointers", it.follows_pointers),
    ] {
        if holds {
            writeln!(f, "    {word}")?;
        }
    }
    for (word, answer) in [
        ("waits", it.waits),
        ("dynamic-shared", it.dynamic_shared),
        ("thread-y", it.reads_thread_index[0]),
        ("thread-z", it.reads_thread_index[1]),
        ("block-y", it.reads_block_index[0]),
        ("block-z", it.reads_block_index[1]),
    ] {
        if answer != Answer::No {
            writeln!(f, "    {word} {}", word_for(ANSWERS, &answer))?;
        }
    }
    let IndexLimits {
        blocks_x,
        threads_x,
        threads,
    } = it.index_limits;
    for (word, most) in [
        ("most-blocks-x", blocks_x),
        ("most-threads-x", threads_x),
        ("most-threads", threads),
    ] {
        if most != u64::MAX {
            writeln!(f, "    {word} {most}")?;
        }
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
