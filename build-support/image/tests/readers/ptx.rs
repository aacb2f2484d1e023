use cuda_driver_image::{Class, Ptx, Space};
use proptest::prelude::*;

const HEADER: &str = ".version 8.0\n.target sm_90a, debug\n.address_size 64\n";
const SAMPLE: &str = r#"// .entry commented_out() { café
.version 8.0
.target sm_90a, debug
.address_size 64
.file 1 "/home/zoë/{.entry.cu", 0, 0
.extern .func (.param .b32 result) vprintf(.param .b64 a, .param .b64 b);
.extern .shared .align 16 .b8 dynamic[];
.extern .global .u32 elsewhere;
.visible .const .align 8 .b8 table[0x10] = {1, 2};
.visible .global .attribute(.managed) .align 4 .f32 grid[2][3], single = 0f3F800000;
.global .u64 addresses[] = {generic(table), generic(grid) + 4, 0};
.entry declared(.param .u32 a);
.func helper(.param .u64 .ptr .global .align 4 p) { ld.global.u32 %r1, [p]; ret; }
.visible .entry mixed(
    .param .u8 a, /* .param .u8 hidden, */
    .param .align 16 .b8 b[32],
    .param .u64 .ptr .global .align 1 c,
    .param.f64 d,
    .param .b32 e
)
.maxntid 256, 2
.minnctapersm 2
.pragma "nounroll";
.reqnctapercluster 2, 1, 1
{
    { .reg .b32 t; mov.b64 {t, t}, 0; } // }
}
.entry bare .reqntid 32 { ret; }
.section .debug_str { $L__info: .b8 1, 0 }
"#;

fn error(text: impl AsRef<[u8]>) -> String {
    Ptx::parse(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn declarations_are_read() {
    let ptx = Ptx::parse(SAMPLE.as_bytes()).unwrap();
    assert_eq!((ptx.version, &*ptx.target), ((8, 0), "sm_90a"));
    let [mixed, bare] = &ptx.signatures.kernels[..] else {
        panic!("{ptx:#?}")
    };
    let params: Vec<_> = mixed
        .params
        .iter()
        .map(|it| (it.size, it.align, it.class))
        .collect();
    assert_eq!(
        params,
        [
            (1, 1, Class::Integer),
            (32, 16, Class::Bytes),
            (8, 8, Class::Pointer),
            (8, 8, Class::Float),
            (4, 4, Class::Bits)
        ]
    );
    assert_eq!(
        (mixed.max_threads, mixed.required_cluster),
        (Some([256, 2, 1]), Some([2, 1, 1]))
    );
    assert_eq!(
        (&*bare.symbol, bare.required_threads),
        ("bare", Some([32, 1, 1]))
    );
    let variables: Vec<_> = ptx
        .signatures
        .variables
        .iter()
        .map(|it| (&*it.symbol, it.space, it.size, it.align))
        .collect();
    assert_eq!(
        variables,
        [
            ("table", Space::Constant, 16, 8),
            ("grid", Space::Global, 24, 4),
            ("single", Space::Global, 4, 4),
            ("addresses", Space::Global, 24, 8)
        ]
    );
}

#[test]
fn ptx_reads_the_same_however_it_was_saved() {
    let clean = Ptx::parse(SAMPLE.as_bytes()).unwrap();
    let windows = format!("\u{FEFF}{}", SAMPLE.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        SAMPLE.replace('\n', "\r").into_bytes(),
        SAMPLE.replace("    ", "\u{A0}").into_bytes(),
        SAMPLE.chars().map(|c| c as u8).collect(),
        format!("{SAMPLE}\0").into_bytes(),
    ] {
        let ptx = Ptx::parse(&bytes).unwrap();
        assert_eq!(ptx.signatures, clean.signatures);
        assert!(ptx.text.is_ascii() && !ptx.text.contains(['\r', '\0']));
        assert_eq!(ptx.text.lines().count(), SAMPLE.lines().count());
    }
}

#[test]
fn what_is_not_ptx_is_refused_with_the_reason() {
    assert!(error("// nothing\n").contains("empty"));
    assert!(error(b"\x7FELF\x02\x01").contains("cubin"));
    assert!(error("__global__ void k() {}").contains("expected `.version`"));
    for (rest, expected) in [
        (".entry k(.param .u32 a) { ret;", "cut short"),
        (
            ".entry k(.param .u31 a) {}",
            "line 4: expected a type, found `.u31`",
        ),
        (".entry k(.param .align 3 .b8 a[3]) {}", "alignment 3"),
        (".global .u64 a[4611686018427387904];", "overflows"),
        (".entry é() {}", "line 4: byte 0xc3"),
        (".address_size 32", "64 bits"),
        (".entry k {}\n.entry k {}", "line 5: `k` is defined twice"),
    ] {
        let error = error(format!("{HEADER}{rest}"));
        assert!(error.contains(expected), "{rest}: {error}");
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| {
        format!(
            "{HEADER}.entry k {}{}",
            "{".repeat(depth),
            "}".repeat(depth)
        )
    };
    assert!(Ptx::parse(nested(1024).as_bytes()).is_ok());
    assert!(error(nested(1025)).contains("deeper than 1024"));
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    assert!(
        Ptx::read(file.path())
            .unwrap_err()
            .to_string()
            .contains("1 GiB")
    );
}

/// Anything quadratic would take hours on these.
#[test]
fn fifty_megabytes_are_read() {
    let body = "\tld.param.u64 %rd1, [p]; // load\n".repeat(30);
    let kernel = |n| format!(".entry k{n}(.param .u64 p) {{\n{body}}}\n");
    let count = 50_000_000 / kernel(0).len();
    let kernels = String::from_iter((0..count).map(kernel));
    let ptx = Ptx::parse(format!("{HEADER}{kernels}").as_bytes()).unwrap();
    assert_eq!(ptx.signatures.kernels.len(), count);
    for piece in ["/*", "\"\\", ".visible ", ".global .u8 a;", "\r"] {
        _ = Ptx::parse(format!("{HEADER}{}", piece.repeat(1_000_000 / piece.len())).as_bytes());
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damage_never_panics_and_cleaning_is_final(
        bytes in crate::damaged(SAMPLE, &["{", "}", "(", "[", "\"", "/*", "//", ".entry", ".global", ".v4", ",", ";", "0x", "99999999999999999999"])
    ) {
        if let Ok(ptx) = Ptx::parse(&bytes) {
            prop_assert_eq!(Ptx::parse(ptx.text.as_bytes()).unwrap(), ptx);
        }
    }

    #[test]
    fn a_cut_never_changes_a_kernel(len in 0..SAMPLE.len()) {
        let whole = Ptx::parse(SAMPLE.as_bytes()).unwrap().signatures.kernels;
        if let Ok(ptx) = Ptx::parse(&SAMPLE.as_bytes()[..len]) {
            prop_assert!(whole.starts_with(&ptx.signatures.kernels));
        }
    }
}
