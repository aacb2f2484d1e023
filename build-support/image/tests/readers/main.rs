//! The readers of PTX and of signature files, on good, odd and damaged input.

mod bodies;
mod ptx;
mod record;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// `text` with a few stretches replaced by one of `pieces` or by any bytes.
fn damaged(text: &'static str, pieces: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![3 => select(pieces).prop_map(Vec::from), 1 => vec(any::<u8>(), 0..4)];
    vec((any::<Index>(), 0..12_usize, piece), 1..5).prop_map(|edits| {
        let mut bytes = Vec::from(text.as_bytes());
        for (at, len, piece) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + len), piece);
        }
        bytes
    })
}
