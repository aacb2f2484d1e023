//! Copies between the host and the device, each timed until its data has arrived.

use std::time::Duration;

use anyhow::Result;

use super::On;
use crate::libraries::Library;
use crate::measure::Target::{Rate, Under, Within};
use crate::measure::{BARE, CUDARC, Contenders, OURS, Row, Sampler, time, verify};
use crate::rig::{Rig, largest};

/// The size at which we must also beat cudarc, and at which pinned copies are timed.
/// Above it cudarc is left out: it makes the bare call, which takes up to a second.
const HEADLINE: usize = 256 << 20;

/// The rate that a download of that size into a new `Vec` should reach.
const VEC_GB_PER_S: f64 = 30.0;

const PINNED: &str = "pinned memory";

type SetUp = fn(&Rig, usize) -> Result<Contenders<'_>>;

pub fn rows(check: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    let bytes = HEADLINE.min(largest(check));
    for (name, title, upload) in [
        ("pinned-upload", "Upload 256 MiB of pinned memory", true),
        (
            "pinned-download",
            "Download 256 MiB into pinned memory",
            false,
        ),
    ] {
        let set_up = Row::new(name, title, &[Rate(0.98, BARE)], move |rig| {
            each_library!(rig, pinned(words(bytes), upload))
        });
        let mut row = set_up.set_up_once();
        row.bytes = Some(bytes);
        rows.push(row);
    }
    let staged = Row::new(
        "staged-upload",
        "Upload 256 MiB from a slice, against pinned memory",
        &[Rate(0.9, PINNED)],
        move |rig| {
            Ok(vec![
                (OURS, upload(rig, &rig.ours, words(bytes))?),
                (PINNED, pinned(rig, &rig.bare, words(bytes), true)?),
            ])
        },
    );
    let mut staged = staged.set_up_once();
    staged.bytes = Some(bytes);
    rows.push(staged);
    let sweeps: [(_, _, &[_], SetUp); 3] = [
        (
            "upload",
            "Upload from a slice",
            &[Rate(5.0, CUDARC)],
            |rig, len| each_library!(rig, upload(len), cudarc if len <= words(HEADLINE)),
        ),
        (
            "download-slice",
            "Download into a slice",
            &[Rate(2.5, CUDARC)],
            |rig, len| each_library!(rig, into_slice(len), cudarc if len <= words(HEADLINE)),
        ),
        (
            "download-vec",
            "Download into a new `Vec`",
            &[Rate(6.0, CUDARC), Under(HEADLINE as f64 / VEC_GB_PER_S)],
            |rig, len| each_library!(rig, into_vec(len), cudarc if len <= words(HEADLINE)),
        ),
    ];
    for (name, heading, at_headline, set_up) in sweeps {
        let sizes = std::iter::successors(Some(64), |bytes| Some(bytes * 4));
        for bytes in sizes.take_while(|bytes| *bytes <= largest(check)) {
            let (size, mut targets) = (size(bytes), vec![Within(1.1, BARE)]);
            if bytes == HEADLINE {
                targets.extend(at_headline);
            }
            let name = format!("{name}-{}", size.replace(' ', ""));
            let mut row = Row::new(name, size, &targets, move |rig| set_up(rig, words(bytes)));
            (row.bytes, row.sweep) = (Some(bytes), Some(heading));
            row.sets = if bytes <= 1 << 20 { 8 } else { 1 };
            row.time = Duration::from_millis(if bytes == HEADLINE { 1000 } else { 120 });
            rows.push(row);
        }
    }
    rows
}

fn words(bytes: usize) -> usize {
    bytes / size_of::<u32>()
}

fn size(bytes: usize) -> String {
    let power = bytes.ilog(1024);
    format!(
        "{} {}",
        bytes >> (10 * power),
        ["B", "KiB", "MiB", "GiB"][power as usize]
    )
}

/// The copies in one sample, which are several where one is too short to time.
fn batch(rig: &Rig, len: usize) -> usize {
    rig.scale((words(1 << 20) / len).clamp(1, 10), 1)
}

/// Gives `body` host memory of this length, which holds zeros if it is going to be verified.
fn with_landing<R>(rig: &Rig, len: usize, check: bool, body: impl FnOnce(&mut [u32]) -> R) -> R {
    let mut landing = rig.landing.borrow_mut();
    if check {
        landing.clear();
    }
    landing.resize(len, 0);
    body(&mut landing)
}

/// A stream, and a buffer that holds `len` random words.
fn filled<L: Library>(rig: &Rig, library: &L, len: usize) -> Result<On<L::Buffer, L::Stream>> {
    let stream = library.stream()?;
    let held = library.upload(&stream, rig.random(len))?;
    Ok(On { held, stream })
}

/// A stream, and a buffer of zeros. Memory that is only allocated may still hold an earlier row's right answer.
fn cleared<L: Library>(rig: &Rig, library: &L, len: usize) -> Result<On<L::Buffer, L::Stream>> {
    let stream = library.stream()?;
    let held = with_landing(rig, len, true, |zeros| library.upload(&stream, zeros))?;
    Ok(On { held, stream })
}

fn verify_buffer<L: Library>(
    rig: &Rig,
    library: &L,
    stream: &L::Stream,
    buffer: &L::Buffer,
    len: usize,
) -> Result<()> {
    with_landing(rig, len, true, |found| {
        library.read(stream, buffer, found)?;
        verify(found, rig.random(len))
    })
}

fn upload<'a, L: Library>(rig: &'a Rig, library: &'a L, len: usize) -> Result<Sampler<'a>> {
    let (mut state, data) = (cleared(rig, library, len)?, rig.random(len));
    Ok(Box::new(move |check| {
        let (stream, buffer) = state.parts();
        let each = time(batch(rig, len), || {
            library.write(stream, data, buffer)?;
            library.synchronize(stream)
        })?;
        if check {
            verify_buffer(rig, library, stream, buffer, len)?;
        }
        Ok(each)
    }))
}

fn into_slice<'a, L: Library>(rig: &'a Rig, library: &'a L, len: usize) -> Result<Sampler<'a>> {
    let mut state = filled(rig, library, len)?;
    Ok(Box::new(move |check| {
        let (stream, buffer) = state.parts();
        with_landing(rig, len, check, |found| {
            let each = time(batch(rig, len), || library.read(stream, buffer, found))?;
            if check {
                verify(found, rig.random(len))?;
            }
            Ok(each)
        })
    }))
}

/// Dropping the last `Vec` of a sample is not timed.
fn into_vec<'a, L: Library>(rig: &'a Rig, library: &'a L, len: usize) -> Result<Sampler<'a>> {
    let mut state = filled(rig, library, len)?;
    Ok(Box::new(move |check| {
        let ((stream, buffer), mut found) = (state.parts(), Vec::new());
        let each = time(batch(rig, len), || {
            library.download(stream, buffer).map(|new| found = new)
        })?;
        if check {
            verify(&found, rig.random(len))?;
            // The allocator may hand the memory to the next contender.
            std::hint::black_box(&mut found).fill(0);
            std::hint::black_box(&found);
        }
        Ok(each)
    }))
}

fn pinned<'a, L: Library>(
    rig: &'a Rig,
    library: &'a L,
    len: usize,
    upload: bool,
) -> Result<Sampler<'a>> {
    let (mut host, mut state) = match upload {
        true => (library.pin(rig.random(len))?, cleared(rig, library, len)?),
        false => (
            with_landing(rig, len, true, |zeros| library.pin(zeros))?,
            filled(rig, library, len)?,
        ),
    };
    Ok(Box::new(move |check| {
        let (stream, buffer) = state.parts();
        let whole = time(1, || {
            match upload {
                true => library.write_pinned(stream, &host, buffer),
                false => library.read_pinned(stream, buffer, &mut host),
            }?;
            library.synchronize(stream)
        })?;
        if check && upload {
            verify_buffer(rig, library, stream, buffer, len)?;
        } else if check {
            library.look(&host, |found| verify(found, rig.random(len)))??;
        }
        Ok(whole)
    }))
}
