use cuda_driver_image::{Kernel, Record, Signatures};
use proptest::prelude::*;

const FORMAT_1: &str = include_str!("../../../tests/fixtures/version-1/prebuilt/blas-f5969bfe.sig");
const SAMPLE: &str = include_str!("../../../tests/fixtures/version-2/prebuilt/blas-f5969bfe.sig");

fn error(text: &str) -> String {
    Record::parse(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn a_signature_file_is_written_as_it_was_read() {
    for text in [FORMAT_1, SAMPLE] {
        assert!(
            Record::parse(text.as_bytes())
                .unwrap()
                .to_string()
                .lines()
                .eq(text.lines())
        );
    }
}

#[test]
fn a_newer_version_is_refused_with_the_way_out() {
    let error = error(&SAMPLE.replacen("signatures 2", "signatures 3", 1));
    assert!(
        error.contains("version 3") && error.contains("update"),
        "{error}"
    );
}

#[test]
fn unknown_lines_are_skipped_but_a_merge_conflict_is_not() {
    let with = |line: &str| SAMPLE.replacen("kernel saxpy", &format!("{line}\nkernel saxpy"), 1);
    assert_eq!(
        Record::parse(with("later 1").as_bytes()).unwrap(),
        Record::parse(SAMPLE.as_bytes()).unwrap()
    );
    assert!(error(&with("<<<<<<< HEAD")).contains("does not belong"));
}

#[test]
fn types_nest_to_a_limit() {
    let deep = format!(
        "param 8 8 integer\n{}variable",
        "type pointer 8 8 mut p\n".repeat(100_000)
    );
    assert!(error(&SAMPLE.replacen("variable", &deep, 1)).contains("deeper than 32"));
}

#[test]
fn a_name_matches_however_it_is_spelt() {
    let kernel = |name: &str| Kernel {
        symbol: "_Z".into(),
        name: name.into(),
        ..Kernel::default()
    };
    for (recorded, written, matches) in [
        ("a::k<unsigned int, 4ul>", "::a::k< unsigned,4 >", true),
        ("k<__half>", "k<half>", true),
        ("k<float const*>", "k<const float *>", true),
        ("k<(unsigned char)4>", "k<4>", true),
        ("k<float* const>", "k<const float*>", false),
        ("k<unsigned int>", "k<int>", false),
        ("a::k", "k", false),
    ] {
        let signatures = Signatures {
            kernels: vec![kernel(recorded)],
            ..Signatures::default()
        };
        assert_eq!(
            signatures.kernels_named(written).len(),
            usize::from(matches),
            "{written}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damage_never_panics_and_what_is_read_can_be_written(
        bytes in crate::damaged(SAMPLE, &["\n", " ", "\ntype pointer 8 8 mut p\n", "\nparam ", "\nend\n", "-1", "99999999999999999999"])
    ) {
        if let Ok(record) = Record::parse(&bytes) {
            prop_assert_eq!(Record::parse(record.to_string().as_bytes()).unwrap(), record);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_refused(len in 0..SAMPLE.trim_end().len()) {
        prop_assert!(Record::parse(&SAMPLE.as_bytes()[..len]).is_err());
    }
}
