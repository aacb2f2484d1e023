//! Copies and kernels that overlap on several streams: by themselves, or by events placed by hand.

use anyhow::Result;

use super::On;
use crate::libraries::{Fence, Library, after_step};
use crate::measure::Target::Within;
use crate::measure::{BARE, Row, Sampler, time, verify};
use crate::rig::Rig;

const CHUNKS: usize = 16;

/// A chunk is 8 MiB, and its kernel takes about as long as copying it.
const CHUNK_LEN: usize = 2 << 20;
const KERNEL_NANOSECONDS: usize = 150_000;

pub fn rows() -> Vec<Row> {
    let rows = [
        Row::new(
            "double-buffering",
            "Double buffering, 16 chunks of 8 MiB",
            &[Within(1.05, BARE)],
            |rig| each_library!(rig, pipeline(false)),
        ),
        Row::new(
            "pipeline",
            "Three-stage pipeline, 16 chunks of 8 MiB",
            &[Within(1.05, BARE)],
            |rig| each_library!(rig, pipeline(true)),
        ),
    ];
    rows.map(Row::set_up_once).into()
}

/// The buffers of one chunk in flight, and an event for each stage that has used them.
struct Slot<L: Library> {
    input: L::Buffer,
    output: L::Buffer,
    uploaded: Fence,
    computed: Fence,
    downloaded: Fence,
}

/// Uploads and computes each chunk in one of two slots, and with `download`, brings it back too.
fn pipeline<'a, L: Library>(rig: &'a Rig, library: &'a L, download: bool) -> Result<Sampler<'a>> {
    let (len, nanoseconds) = (
        rig.scale(CHUNK_LEN, 64),
        rig.scale(KERNEL_NANOSECONDS, 1000) as u32,
    );
    let chunks = move || rig.random(CHUNKS * len).chunks(len);
    let pin = |count| {
        chunks()
            .take(count)
            .map(|chunk| library.pin(chunk))
            .collect::<Result<Vec<_>>>()
    };
    let (sources, mut results) = (pin(CHUNKS)?, pin(if download { CHUNKS } else { 0 })?);
    let streams = [library.stream()?, library.stream()?, library.stream()?];
    let slot = || {
        anyhow::Ok(Slot::<L> {
            input: library.allocate(&streams[0], len)?,
            output: library.allocate(&streams[0], len)?,
            uploaded: Fence::new()?,
            computed: Fence::new()?,
            downloaded: Fence::new()?,
        })
    };
    let held = [slot()?, slot()?];
    library.synchronize(&streams[0])?;
    let mut state = On {
        held,
        stream: streams,
    };
    Ok(Box::new(move |check| {
        let ([up, compute, down], slots) = state.parts();
        let whole = time(1, || {
            for (index, source) in sources.iter().enumerate() {
                let slot = &mut slots[index % 2];
                slot.computed.wait(library, up)?;
                library.write_pinned(up, source, &mut slot.input)?;
                slot.uploaded.record(library, up)?;
                slot.uploaded.wait(library, compute)?;
                if download {
                    slot.downloaded.wait(library, compute)?;
                }
                library.step(compute, nanoseconds, &slot.input, &mut slot.output)?;
                slot.computed.record(library, compute)?;
                if download {
                    slot.computed.wait(library, down)?;
                    library.read_pinned(down, &slot.output, &mut results[index])?;
                    slot.downloaded.record(library, down)?;
                }
            }
            library.synchronize(if download { down } else { compute })
        })?;
        if check {
            for (result, chunk) in results.iter().zip(chunks()) {
                library.look(result, |found| verify(found, &after_step(chunk)))??;
            }
            for (slot, chunk) in slots.iter().zip(chunks().skip(CHUNKS - 2)) {
                verify(
                    &library.download(compute, &slot.output)?,
                    &after_step(chunk),
                )?;
            }
        }
        Ok(whole)
    }))
}
