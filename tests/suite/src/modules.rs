//! Loading images at run time, and finding kernels by name.

use cuda_driver::{Args, ByValue, Context, Driver, ErrorKind, LaunchConfig, Module, Result};
use cuda_harness::{TestResult, cuda_test, workspace_root};

use crate::launches::{Basics, assert_refused, start};

const PTX: &str = include_str!("../kernels/launches.ptx");

#[cuda_driver::kernels(Late)]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);

    /// The source has it only for GPUs yet to come.
    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn guarded(out: &mut [i32]);

    safe static absent: u32;
}

#[cuda_driver::kernels(WrongType)]
#[allow(dead_code, reason = "it never loads")]
unsafe extern "C" {
    fn saxpy(n: i32, a: f64, x: &[f32], y: &mut [f32]);
}

#[cuda_driver::kernels(WrongSize)]
#[allow(dead_code, reason = "it never loads")]
unsafe extern "C" {
    static weights: [f32; 5];
}

fn load(image: impl AsRef<[u8]>) -> Result<Module> {
    // SAFETY: each image here is clang's PTX, perhaps edited into text that does not compile, or
    // is refused before the driver sees it.
    unsafe { Module::load(&Context::primary(0)?, image.as_ref()) }
}

/// Runs the module's saxpy, with generic element and scalar types as a tensor library has them.
fn check_saxpy(module: &Module) -> Result<()> {
    let stream = module.context().create_stream()?;
    let (x, mut y) = (stream.upload(&[1.0f32, 2.0])?, stream.zeros(2)?);
    let saxpy = module.typed_kernel::<(i32, ByValue<f32>, &[f32], &mut [f32])>("saxpy")?;
    for _ in 0..2 {
        // SAFETY: both buffers have two elements.
        unsafe { saxpy.launch(&stream, LaunchConfig::threads(2), (2, 3.0, &x, &mut y)) }?;
    }
    assert_eq!(module.context().create_stream()?.download(&y)?, [6.0, 12.0]);
    Ok(())
}

#[cuda_test]
fn ptx_loads_as_editors_save_it() -> TestResult {
    let accented = format!("// Größe, naïve, 核\n{PTX}");
    let utf16 = "\u{feff}".encode_utf16().chain(accented.encode_utf16());
    for image in [
        PTX.into(),
        format!("{PTX}\0").into_bytes(),
        format!("\u{feff}{accented}")
            .replace('\n', "\r\n")
            .into_bytes(),
        [b"/* Gr\xf6\xdfe */", PTX.as_bytes()].concat(),
        utf16.flat_map(u16::to_le_bytes).collect(),
    ] {
        check_saxpy(&load(image)?)?;
    }
    Ok(())
}

#[cuda_test]
fn a_file_loads_and_a_missing_one_is_named() -> TestResult {
    let context = Context::primary(0)?;
    let folder = workspace_root().join("tests/suite/kernels");
    // SAFETY: the files are clang's PTX, or no image at all.
    let load = |name| unsafe { Module::load_file(&context, folder.join(name)) };
    check_saxpy(&load("launches.ptx")?)?;
    assert_refused(load("nowhere.ptx"), &["cannot load", "nowhere.ptx"]);
    assert_refused(load("launches.cu"), &["launches.cu", "CUDA C++"]);
    Ok(())
}

#[cuda_test]
fn what_is_not_a_whole_image_is_refused() {
    let mut half_a_cubin = b"\x7fELF\x02\x01\x01".to_vec();
    half_a_cubin.resize(100, 0);
    for (at, byte) in [(18, 190), (41, 4), (58, 64), (60, 9)] {
        half_a_cubin[at] = byte;
    }
    assert_refused(
        load(half_a_cubin),
        &["cubin is truncated", "byte 1600", "only 100"],
    );
    assert_refused(
        load(b"\x50\xed\x55\xba\x01\0\x10\0\0\x10\0\0\0\0\0\0"),
        &["fatbin is truncated"],
    );
    assert_refused(load(b"\x89PNG\r\n"), &["not PTX, a cubin or a fatbin"]);
    assert_refused(load(""), &["empty"]);
    assert_eq!(load("\n").unwrap_err().kind(), ErrorKind::InvalidImage);
}

#[cuda_test]
fn a_syntax_error_comes_with_the_log_and_both_versions() -> TestResult {
    let line = PTX.lines().position(|line| line.trim() == "ret;").unwrap() + 1;
    let result = load(PTX.replacen("ret;", "frobnicate;", 1));
    let driver = format!("driver {}", Driver::get()?.version());
    assert_refused(
        result,
        &[
            "PTX is version 7.",
            &driver,
            &format!("line {line}"),
            "frobnicate",
        ],
    );
    Ok(())
}

#[cuda_test]
fn ptx_that_is_too_new_names_both_versions() -> TestResult {
    let version = PTX
        .lines()
        .find(|line| line.starts_with(".version"))
        .unwrap();
    let result = load(PTX.replace(version, ".version 9.9"));
    let driver = format!("driver {} reads up to", Driver::get()?.version());
    assert_refused(
        result,
        &[
            "PTX is version 9.9",
            &driver,
            "update the driver or build for sm_",
        ],
    );
    Ok(())
}

#[cuda_test]
fn a_missing_kernel_lists_near_matches() -> TestResult {
    let module = load(PTX)?;
    assert_refused(
        module.kernel("sapxy"),
        &["no kernel `sapxy`", "did you mean `saxpy`?"],
    );
    assert_refused(module.kernel("mangled"), &["did you mean `_Z7mangledPi`?"]);
    for name in ["guarded", "", "saxpy\0"] {
        assert_eq!(
            module.kernel(name).unwrap_err().kind(),
            ErrorKind::NotFound,
            "{name:?}"
        );
    }
    Ok(())
}

#[cuda_test]
fn what_this_gpu_lacks_fails_alone() -> TestResult {
    // SAFETY: the declarations are true of this PTX.
    let (stream, late) = start(|context| unsafe { Late::load_image(context, PTX.as_bytes()) })?;
    assert_refused(
        late.guarded(&stream, &mut stream.zeros(1)?),
        &["no kernel `guarded` for this GPU"],
    );
    assert_refused(late.absent(), &["`absent` of `Late`", "no such variable"]);
    let (x, mut y) = (stream.upload(&[2.0])?, stream.zeros(1)?);
    late.saxpy(&stream, 4.0, &x, &mut y)?;
    assert_eq!(stream.download(&y)?, [8.0]);
    Ok(())
}

#[cuda_test]
fn an_image_that_contradicts_its_declarations_is_refused_at_load() -> TestResult {
    let context = Context::primary(0)?;
    // SAFETY: the image is clang's PTX, and nothing is launched.
    let (wrong_type, wrong_size) = unsafe {
        (
            WrongType::load_image(&context, PTX.as_bytes()),
            WrongSize::load_image(&context, PTX.as_bytes()),
        )
    };
    assert_refused(
        wrong_type,
        &[
            "`saxpy` of `WrongType`",
            "argument 2 (`a`) is a float of 8 bytes",
            "`.f32`",
        ],
    );
    assert_refused(wrong_size, &["`weights`", "20 bytes", "has 16"]);
    Ok(())
}

#[cuda_test]
fn a_wrong_signature_is_refused() -> TestResult {
    let saxpy = load(PTX)?.kernel("saxpy")?;
    let too_few = saxpy.clone().typed::<(i32, f32, &[f32])>();
    assert_refused(too_few, &["`saxpy`", "takes 4 arguments", "not 3"]);
    let swapped = saxpy.clone().typed::<(f32, i32, &[f32], &mut [f32])>();
    assert_refused(swapped, &["argument 1 is a float"]);
    let too_wide = saxpy.typed::<(usize, f32, Option<&[f32]>, *mut f32)>();
    assert_refused(too_wide, &["argument 1 is an integer of 8 bytes"]);
    Ok(())
}

#[cuda_test]
fn an_untyped_launch_is_checked_and_ordered() -> TestResult {
    let saxpy = load(PTX)?.kernel("saxpy")?;
    let (stream, other) = (
        saxpy.context().create_stream()?,
        saxpy.context().create_stream()?,
    );
    let (x, mut y) = (other.upload(&[1.0f32, 2.0])?, other.zeros::<f32>(2)?);
    // SAFETY: the launches have saxpy's arguments and two elements, or are refused.
    let launch = |args: &Args<'_>| unsafe { saxpy.launch(&stream, LaunchConfig::threads(2), args) };
    launch(Args::new().value(2).value(3.0f32).read(&x).write(&mut y))?;
    assert_refused(
        launch(Args::new().value(2).value(3.0f32).read(&x)),
        &["takes 4 arguments"],
    );
    let double = launch(Args::new().value(2).value(3.0f64).read(&x).write(&mut y));
    assert_refused(double, &["argument 2 is a value of 8 bytes"]);
    assert_eq!(other.download(&y)?, [3.0, 6.0]);
    Ok(())
}

#[cuda_test]
fn a_module_can_be_dropped_with_its_kernel_still_queued() -> TestResult {
    let (stream, basics) = start(Basics::load)?;
    let (x, mut y) = (stream.upload(&[1.0])?, stream.zeros(1)?);
    basics.saxpy(&stream, 5.0, &x, &mut y)?;
    drop(basics);
    stream.context().flush()?;
    assert_eq!(stream.download(&y)?, [5.0]);
    Ok(())
}
