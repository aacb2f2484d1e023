//! The kernels that only nvcc builds, and its fatbin.

use cuda_downstream::{PortableByNvcc, Toolkit};
use cuda_driver::{CaptureOptions, Context, ErrorKind, LaunchConfig, Module};
use cuda_harness::{TestResult, cuda_test};
use half::{bf16, f16};

use crate::{has_gpu, start};

const FATBIN: &[u8] = include_bytes!(env!("TOOLKIT_FATBIN"));

#[cuda_driver::kernels(Mistaken)]
#[allow(dead_code, reason = "it never loads")]
unsafe extern "C" {
    fn sum(n: usize, x: &[i32], total: &mut [i32]);
}

pub(crate) fn ampere() -> bool {
    has_gpu(8)
}

pub(crate) fn hopper() -> bool {
    has_gpu(9)
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn a_template_runs_on_bf16_and_f16() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    // Quarters times 1.5 are exact in `f32`, so only the last rounding matters.
    let x: Vec<f32> = (-120..120_i16).map(|i| f32::from(i) / 4.0).collect();
    let y: Vec<f32> = x.iter().map(|x| 1.5 * x + 0.125).collect();

    let narrow = |values: &[f32]| {
        values
            .iter()
            .copied()
            .map(bf16::from_f32)
            .collect::<Vec<_>>()
    };
    let (input, mut output) = (stream.upload(&narrow(&x))?, stream.zeros(x.len())?);
    kernels.affine_bf16(&stream, bf16::from_f32(1.5), 0.125, &input, &mut output)?;
    assert_eq!(stream.download(&output)?, narrow(&y));

    let narrow = |values: &[f32]| {
        values
            .iter()
            .copied()
            .map(f16::from_f32)
            .collect::<Vec<_>>()
    };
    let (input, mut output) = (stream.upload(&narrow(&x))?, stream.zeros(x.len())?);
    kernels.affine_f16(&stream, f16::from_f32(1.5), 0.125, &input, &mut output)?;
    assert_eq!(stream.download(&output)?, narrow(&y));
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn a_cooperative_launch_synchronises_its_whole_grid() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    let kernel = kernels.module().kernel("reverse_in_place")?;
    let most = 256 * kernel.max_resident_blocks(LaunchConfig::grid(1))?;
    let host: Vec<i32> = (0..).take(most - 3).collect();
    let mut x = stream.upload(&host)?;
    kernels.reverse_in_place(&stream, &mut x)?;
    assert!(stream.download(&x)?.iter().eq(host.iter().rev()));

    let error = kernels
        .reverse_in_place(&stream, &mut stream.zeros(most + 1)?)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains(&format!("at most {}", most / 256)),
        "{error}"
    );
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn blocks_of_a_cluster_read_each_others_shared_memory() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    let mut host: Vec<i32> = (0..128 * 16).collect();
    let mut x = stream.upload(&host)?;

    kernels.rotate_blocks(&stream, &mut x)?;
    host.chunks_mut(4 * 128)
        .for_each(|cluster| cluster.rotate_left(128));
    assert!(stream.download(&x)? == host);

    kernels.swap_blocks(&stream, &mut x)?;
    host.chunks_mut(2 * 128)
        .for_each(|cluster| cluster.rotate_left(128));
    assert!(stream.download(&x)? == host);

    let error = kernels
        .swap_blocks(&stream, &mut x.slice_mut(..3 * 128))
        .unwrap_err();
    assert!(
        error.to_string().contains("not a multiple of cluster x, 2"),
        "{error}"
    );
    Ok(())
}

/// Adds 1 a hundred times, in launches that may each start before the last has ended.
fn count_to_100(options: fn(LaunchConfig) -> LaunchConfig) -> cuda_driver::Result<()> {
    let (stream, kernels) = start(Toolkit::load)?;
    let mut x = stream.zeros(4096)?;
    for _ in 0..100 {
        kernels.increment(&stream, options(LaunchConfig::threads(4096)), &mut x)?;
    }
    assert!(stream.context().create_stream()?.download(&x)? == [100; 4096]);
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn programmatic_launches_keep_their_order() -> TestResult {
    Ok(count_to_100(|config| config)?)
}

/// The driver gives these launches edges of their own kind, which some of its queries refuse to report.
#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn programmatic_launches_are_captured() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    let mut x = stream.zeros(8192)?;
    for parallel in [false, true] {
        let options = CaptureOptions::new().parallel(parallel);
        let (graph, ()) = stream.capture_with(&options, |stream| {
            stream.fill(1, &mut x.slice_mut(..4096))?;
            stream.fill(0, &mut x.slice_mut(4096..))?;
            kernels.increment(
                stream,
                LaunchConfig::threads(4096),
                &mut x.slice_mut(4096..),
            )?;
            (0..20).try_for_each(|_| kernels.increment(stream, LaunchConfig::threads(8192), &mut x))
        })?;
        assert_eq!((graph.node_count()?, graph.edge_count()?), (23, 22));
        graph.launch(&stream)?;
        assert!(stream.download(&x)? == [21; 8192]);
    }
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn programmatic_launches_combine_with_the_other_kinds() -> TestResult {
    count_to_100(|config| config.cluster(2))?;
    // The driver's documentation does not promise this one, but it must not go wrong silently.
    match count_to_100(|config| config.cluster(2).cooperative()) {
        Err(error) if error.code().is_some() && !error.is_fatal() => println!("refused: {error}"),
        result => result?,
    }
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn a_kernel_behind_an_architecture_guard_fails_alone() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    let error = kernels.before_hopper(&stream).unwrap_err();
    assert!(error.to_string().contains("__CUDA_ARCH__"), "{error}");
    kernels.reverse_in_place(&stream, &mut stream.zeros(1)?)?;
    Ok(stream.synchronize()?)
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn a_fatbin_given_at_run_time_is_checked_by_the_driver() -> TestResult {
    // SAFETY: the fatbin is the one that the declarations were checked against.
    let (stream, kernels) =
        start(|context| unsafe { PortableByNvcc::load_image(context, FATBIN) })?;
    let mut total = stream.zeros(1)?;
    kernels.sum(&stream, &stream.upload(&[1, 2, 3])?, &mut total)?;
    assert_eq!(stream.download(&total)?, [6]);

    if cuda_driver::Driver::get()?.version()
        < (cuda_driver::Version {
            major: 12,
            minor: 4,
        })
    {
        return cuda_harness::skip("this driver cannot describe a binary image");
    }
    let error = kernels.module().kernel("matmull").unwrap_err();
    assert!(
        error.to_string().contains("did you mean `matmul`"),
        "{error}"
    );
    // SAFETY: the image is nvcc's, and nothing is launched.
    let error = unsafe { Mistaken::load_image(stream.context(), FATBIN) }.unwrap_err();
    assert!(
        error.to_string().contains("(`n`) is an integer of 8 bytes"),
        "{error}"
    );
    Ok(())
}

#[cuda_test]
fn a_truncated_fatbin_never_reaches_the_driver() -> TestResult {
    let context = Context::primary(0)?;
    for len in (4..FATBIN.len()).step_by(97).chain([FATBIN.len() - 1]) {
        // SAFETY: the image is refused.
        let error = unsafe { Module::load(&context, &FATBIN[..len]) }.unwrap_err();
        assert_eq!(
            (error.kind(), error.code()),
            (ErrorKind::InvalidImage, None),
            "{error}"
        );
    }
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn a_cubin_loads_on_its_own_architecture_and_no_other() -> TestResult {
    let context = Context::primary(0)?;
    let starts = (0..FATBIN.len()).filter(|&at| FATBIN[at..].starts_with(b"\x7fELF\x02\x01\x01"));
    // SAFETY: each image is a cubin of nvcc's, followed by bytes that it does not refer to.
    let loads: Vec<_> = starts
        .map(|at| unsafe { Module::load(&context, &FATBIN[at..]) })
        .collect();
    assert_eq!(loads.len(), 2, "{loads:?}");
    let major = context.device().compute_capability()?.major;
    for (load, built_for) in loads.into_iter().zip([8, 9]) {
        match load {
            Ok(module) => {
                let architecture = module.kernel("matmul")?.attributes()?.binary_architecture;
                assert_eq!((architecture.major, major), (built_for, built_for));
            }
            Err(error) => assert!(
                built_for != major && error.to_string().contains("sm_"),
                "{error}"
            ),
        }
    }
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn a_fatbins_undeclared_variable_is_ordered() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    let other = stream.context().create_stream()?;
    let (mut first, mut second) = (stream.zeros(1)?, other.zeros(1)?);
    kernels.through_scratch(&stream, 20_000_000, 1, &mut first)?;
    kernels.through_scratch(&other, 0, 2, &mut second)?;
    assert_eq!(
        [stream.download(&first)?, other.download(&second)?],
        [[1], [2]]
    );
    Ok(())
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn a_block_size_is_followed_with_a_signature_file_and_without() -> TestResult {
    let (stream, kernels) = start(Toolkit::load)?;
    // SAFETY: the image is nvcc's, and its cubins are not compressed.
    for module in [kernels.module(), &unsafe {
        Module::load(stream.context(), FATBIN)
    }?] {
        let Ok(kernel) = module.typed_kernel::<(&mut [u32],)>("count_threads") else {
            return cuda_harness::skip("needs nvcc 13");
        };
        let mut total = stream.zeros(1)?;
        // SAFETY: the kernel adds atomically to one element.
        unsafe { kernel.launch(&stream, LaunchConfig::grid(8), (&mut total,)) }?;
        assert_eq!(stream.download(&total)?, [8 * 32]);
    }
    Ok(())
}

#[cuda_test(when(ampere, "needs compute capability 8.0"))]
fn a_fatbin_loads_from_its_ptx_if_the_driver_cannot_read_its_machine_code() -> TestResult {
    // As from a toolkit of the future: each cubin has an unknown version of the ABI.
    let mut fatbin = FATBIN.to_vec();
    let cubins =
        Vec::from_iter((0..fatbin.len()).filter(|&at| fatbin[at..].starts_with(b"\x7FELF")));
    assert_eq!(cubins.len(), 2);
    cubins.into_iter().for_each(|at| fatbin[at + 8] = 99);

    let stream = Context::primary(0)?.create_stream()?;
    // SAFETY: the PTX is the compiler's, and the driver refuses the rest by its heading.
    let kernels = unsafe { PortableByNvcc::load_image(stream.context(), &fatbin) }?;
    let mut x = stream.upload(&[1.0, 2.0])?;
    kernels.scale(&stream, 3.0, &mut x)?;
    assert_eq!(stream.download(&x)?, [3.0, 6.0]);
    Ok(())
}
