//! Images are made up here, field by field, since no compiler's binaries are committed.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Image;

const NAMES: &[u8] = b"\0.names\0.symbols\0.text\0kernel\0\0\0";
const SYMBOLS_AT: usize = 64 + NAMES.len();
const SECTIONS_AT: usize = SYMBOLS_AT + 2 * 24 + 16;

fn put(bytes: &mut Vec<u8>, fields: &[(usize, usize)]) {
    for &(value, width) in fields {
        bytes.extend(&(value as u128).to_le_bytes()[..width]);
    }
}

/// Names, two symbols, code, five section headers and one segment.
fn cubin() -> Vec<u8> {
    let (code_at, segments_at) = (SYMBOLS_AT + 48, SECTIONS_AT + 5 * 64);
    let mut bytes = b"\x7fELF\x02\x01\x01".to_vec();
    put(
        &mut bytes,
        &[
            (0, 9),
            (2, 2),
            (190, 2),
            (1, 4),
            (0, 8),
            (segments_at, 8),
            (SECTIONS_AT, 8),
        ],
    );
    put(
        &mut bytes,
        &[(90, 4), (64, 2), (56, 2), (1, 2), (64, 2), (5, 2), (1, 2)],
    );
    bytes.extend(NAMES);
    bytes.extend([0; 24]);
    put(
        &mut bytes,
        &[(23, 4), (0x12, 1), (0x10, 1), (3, 2), (0, 8), (16, 8)],
    );
    bytes.extend([0xcc; 16]);
    let shared_memory = (17, 8, code_at, 1 << 20, 0);
    let sections = [
        (0, 0, 0, 0, 0),
        (1, 3, 64, NAMES.len(), 0),
        (8, 2, SYMBOLS_AT, 48, 1),
        (17, 1, code_at, 16, 2),
        shared_memory,
    ];
    for (name, kind, offset, size, link) in sections {
        put(
            &mut bytes,
            &[
                (name, 4),
                (kind, 4),
                (0, 16),
                (offset, 8),
                (size, 8),
                (link, 4),
                (0, 4),
                (0, 16),
            ],
        );
    }
    put(
        &mut bytes,
        &[
            (1, 4),
            (5, 4),
            (code_at, 8),
            (0, 16),
            (16, 8),
            (16, 8),
            (8, 8),
        ],
    );
    bytes
}

/// A fatbin of `(kind, flags, compressed size, code)` entries.
fn fatbin(entries: &[(usize, usize, usize, &[u8])]) -> Vec<u8> {
    let mut content = Vec::new();
    for &(kind, flags, compressed, code) in entries {
        put(
            &mut content,
            &[
                (kind, 2),
                (0x101, 2),
                (64, 4),
                (code.len(), 8),
                (compressed, 4),
                (0, 8),
            ],
        );
        put(&mut content, &[(90, 4), (0, 8), (flags, 8), (0, 16)]);
        content.extend(code);
    }
    let mut bytes = Vec::new();
    put(
        &mut bytes,
        &[(0xba55_ed50, 4), (1, 2), (16, 2), (content.len(), 8)],
    );
    bytes.extend(content);
    bytes
}

fn whole_fatbin() -> Vec<u8> {
    fatbin(&[(2, 0x11, 0, &cubin()), (1, 0x8011, 5, b"12345\0\0\0")])
}

fn refusal(bytes: &[u8]) -> String {
    Image::new(bytes)
        .expect_err("the image should be refused")
        .to_string()
}

#[test]
fn a_whole_image_is_accepted_and_every_shorter_one_refused() {
    for image in [cubin(), whole_fatbin()] {
        assert!(Image::new(&image).is_ok());
        for len in 4..image.len() {
            assert!(
                refusal(&image[..len]).contains("truncated"),
                "{len} of {}",
                image.len()
            );
        }
    }
}

#[test]
fn offsets_that_lead_outside_a_cubin_are_refused() {
    let section = |index: usize, field: usize| SECTIONS_AT + 64 * index + field;
    for (at, complaint) in [
        (section(3, 24 + 7), "a section ends at byte"),
        (section(3, 32 + 1), "a section ends at byte"),
        (section(3, 0), "name or link of section 3"),
        (section(3, 40), "name or link of section 3"),
        (SYMBOLS_AT - 1, "terminated names"),
        (SYMBOLS_AT + 24, "symbol 1"),
        (SYMBOLS_AT + 24 + 6, "symbol 1"),
        (section(5, 32 + 1), "a segment ends at byte"),
        (62, "section 255"),
        (18, "machine 255"),
    ] {
        let mut image = cubin();
        image[at] = 0xff;
        assert!(
            refusal(&image).contains(complaint),
            "byte {at}: {}",
            refusal(&image)
        );
    }
}

#[test]
fn a_fatbin_is_refused_for_a_bad_entry() {
    let cut = &cubin()[..200];
    assert!(refusal(&fatbin(&[(1, 0, 0, b"ptx\0"), (2, 0, 0, cut)])).contains("in entry 1"));
    assert!(refusal(&fatbin(&[(1, 0x2000, 9, b"12345678")])).contains("compressed code"));
    assert!(refusal(&fatbin(&[])).contains("no entries"));
}

#[test]
fn a_fatbin_of_many_entries_is_accepted() {
    let cubin = cubin();
    assert!(Image::new(&fatbin(&vec![(2, 0, 0, &cubin[..]); 50_000])).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_never_causes_a_panic(
        is_fatbin: bool,
        damage in vec((any::<prop::sample::Index>(), prop_oneof![Just(0), Just(255), any::<u8>()], 1..9_usize), 1..6),
    ) {
        let mut image = if is_fatbin { whole_fatbin() } else { cubin() };
        for (at, byte, len) in damage {
            let at = at.index(image.len());
            image[at..].iter_mut().take(len).for_each(|old| *old = byte);
        }
        _ = Image::new(&image);
    }

    #[test]
    fn accepted_text_is_ascii_with_one_final_nul(comment in vec(any::<u8>(), 0..40)) {
        let text = [b".version 7.0\r\n/*", &comment[..], b"*/"].concat();
        if let Ok(Image::Ptx(text)) = Image::new(&text) {
            prop_assert!(text.is_ascii() && !text.contains('\r'));
            prop_assert_eq!(text.find('\0'), Some(text.len() - 1));
        }
    }
}
