//! What goes into the compiler, and what it says.

use std::{fs, thread};

use cuda_driver::ErrorKind::{Compilation, InvalidArgument, Unsupported};
use cuda_driver::nvrtc::Source;
use cuda_harness::{TestResult, cuda_test};

use crate::common::{ARCHITECTURE, assert_fails, compile, compiler, compilers, storing};

#[cuda_test(no_driver)]
fn errors_have_the_users_files_and_lines() -> TestResult {
    for compiler in compilers()? {
        let fails = |source: Source, parts: &[&str]| {
            assert_fails(
                compiler.compile_for(&source, ARCHITECTURE),
                Compilation,
                parts,
            );
        };
        fails(
            storing("\n").define("OTHER", 1),
            &[
                "cannot compile `store.cu`",
                "store.cu(3): error",
                "\"VALUE\"",
            ],
        );
        let header = "\u{FEFF}// café\r\n\r\n\r\n__device__ oops x;\r\n";
        fails(
            storing("#include \"my ops.h\"").header("my ops.h", header),
            &["my ops.h(4): error", "oops"],
        );
        fails(
            storing("#define VALUE 1").instantiate("nothing<int>"),
            &["Source::instantiate", "nothing"],
        );
        fails(
            storing("#define VALUE 1").option("--no-such-option"),
            &["--no-such-option"],
        );
        fails(
            storing("#include <stdint.h>"),
            &["store.cu(1)", "stdint.h", "<cuda/std/cstdint>"],
        );
        fails(
            Source::new("t.cu", "template <class T> __global__ void k(T) {}"),
            &["no kernel", "instantiate"],
        );
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn text_as_people_save_it_gives_the_same_code() -> TestResult {
    let clean = "#define VALUE \\\n 7\n__global__ void k(int* x) { *x = VALUE; }\n";
    let saved = format!("\u{FEFF}{}// é \\", clean.replace('\n', "\r\n"));
    let [clean, saved] = [clean, &saved].map(|text| compile(&Source::new("my kernels/k.cu", text)));
    let (clean, saved) = (clean?, saved?);
    assert!(clean.image().starts_with(b"\x7FELF"));
    assert!(clean.image() == saved.image());
    Ok(())
}

#[cuda_test(no_driver)]
fn a_define_reaches_the_source_as_it_is() -> TestResult {
    let checks = "constexpr int list[] = {LIST}; static_assert(sizeof list == 12 && sizeof TEXT == 9 && TWICE(2) == 4);";
    let source = storing(checks).define("VALUE", "wrong").define("VALUE", -1);
    compile(
        &source
            .define("LIST", "1, 2,3")
            .define("TEXT", r#""a  \" -Ib""#)
            .define("TWICE(x)", "(x + x)"),
    )?;
    Ok(())
}

#[cuda_test(no_driver)]
fn what_nvrtc_would_misread_is_refused() -> TestResult {
    let compiler = compiler()?;
    let good = || storing("").define("VALUE", 1);
    for (source, part) in [
        (good().define("A", "1\n2"), "line break"),
        (good().define("A=B", 1), "not a macro's name"),
        (good().header("a.h", "a\0b"), "a header has a NUL at byte 1"),
        (storing("\0"), "the text has a NUL at byte 0"),
        (good().option("-I/usr/include"), "Source::include"),
        (good().option("--pre-include=a.h"), "Source::header"),
        (good().option("-arch=sm_90"), "compile_for"),
        (good().option("-dlto"), "could not be loaded"),
    ] {
        assert_fails(
            compiler.compile_for(&source, ARCHITECTURE),
            InvalidArgument,
            &[part],
        );
    }
    for architecture in ["20", "hopper", "80 -G"] {
        assert_fails(
            compiler.compile_for(&good(), architecture),
            Unsupported,
            &[architecture, "only for"],
        );
    }
    Ok(())
}

#[cuda_test]
fn a_device_gets_code_for_its_own_architecture() -> TestResult {
    let device = cuda_driver::Device::get(0)?;
    let capability = device.compute_capability()?;
    let check = format!(
        "static_assert(__CUDA_ARCH__ == {}{}0);",
        capability.major, capability.minor
    );
    let compiled = compiler()?.compile(&storing(&check).define("VALUE", 1), device)?;
    assert!(compiled.image().starts_with(b"\x7FELF"));
    Ok(())
}

#[cuda_test(no_driver)]
fn cudas_own_headers_need_no_setting() -> TestResult {
    #[cuda_driver::kernels(Halves)]
    unsafe extern "C" {
        fn convert(x: half::f16, y: &mut [half::bf16]);
    }
    let text = "#include <cuda_fp16.h>\n#include \"cuda_bf16.h\"\n\
                __global__ void convert(half x, nv_bfloat16* y) { *y = __float2bfloat16(__half2float(x)); }";
    for compiler in compilers()? {
        compiler
            .compile_for(&Source::new("halves.cu", text), "sm_90a")?
            .check::<Halves>()?;
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn structs_in_headers_on_disk_are_seen() -> TestResult {
    #[derive(Clone, Copy, cuda_driver::Param)]
    #[repr(C)]
    struct Range {
        low: f32,
        high: f32,
    }
    #[cuda_driver::kernels(Ranges)]
    unsafe extern "C" {
        fn width(range: Range, out: &mut [f32]);
    }
    let root = tempfile::tempdir()?;
    let folder = root.path().join("my headers, é");
    fs::create_dir_all(folder.join("lib"))?;
    // They include each other, by ever longer paths.
    fs::write(
        folder.join("lib/all.h"),
        "#ifndef ALL\n#define ALL\n#include \"../lib/range.h\"\n#endif\n",
    )?;
    fs::write(
        folder.join("lib/range.h"),
        "#include \"../lib/all.h\"\r\nstruct Range { float low, high; };\r\n",
    )?;
    let text = "#include <lib/all.h>\n__global__ void width(Range r, float* out) { *out = r.high - r.low; }";
    Ok(compile(&Source::new("width.cu", text).include(folder))?.check::<Ranges>()?)
}

#[cuda_test(no_driver)]
fn a_thread_with_a_small_stack_compiles_deep_source() -> TestResult {
    let compiler = compiler()?;
    let source = storing("").define(
        "VALUE",
        format!("{}1{}", "(*x + ".repeat(500), ")".repeat(500)),
    );
    let thread = thread::Builder::new().stack_size(128 << 10);
    let thread = thread.spawn(move || compiler.compile_for(&source, ARCHITECTURE))?;
    assert!(
        !thread
            .join()
            .expect("it does not panic")?
            .image()
            .is_empty()
    );
    Ok(())
}
