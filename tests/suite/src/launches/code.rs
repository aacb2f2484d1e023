//! Launches follow what the kernel's PTX shows: its waits, indices, shared memory, stores and directives.

use cuda_driver::sys::{
    CUgraph, CUgraphDependencyType, CUgraphEdgeData, CUgraphNode, CUstreamCaptureMode,
};
use cuda_driver::{Args, Context, Device, Driver, LaunchConfig, Module, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::{assert_refused, on_both_streams, start, unreadable};
use crate::common::{HostStream, raw};

const CHECKED: &[u8] = include_bytes!("../../kernels/checked.ptx");
const HOPPER: &[u8] = include_bytes!("../../kernels/hopper.ptx");
const REQUIRED: &[u8] = include_bytes!("../../kernels/required_block.ptx");

#[cuda_driver::kernels(Checked, ptx = "kernels/checked.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn narrow_increment(#[len(x)] n: usize, x: &mut [u8]);

    #[launch(threads = n)]
    safe fn wide_increment(#[len(x)] n: usize, x: &mut [u8]);

    #[link_name = "narrow_increment"]
    safe fn narrow_in_any_grid(#[len(x)] n: usize, x: &mut [u8]);

    #[requires(rows.len() >= grid.y)]
    safe fn mark_rows(rows: &mut [u32]);

    #[requires(grid.x == 1, v.len() == block.x, shared_bytes >= 4 * v.len())]
    safe fn reverse(v: &mut [i32]);

    #[launch(grid = 1, block = 1)]
    #[requires(x.len() == 1)]
    safe fn trigger_then_fill(cycles: u32, value: u32, x: &mut [u32]);

    #[launch(grid = 1, block = 1, programmatic)]
    #[requires(x.len() == 1, y.len() == 1)]
    safe fn wait_then_copy(x: &[u32], y: &mut [u32]);
}

#[cuda_driver::kernels(Clustered, ptx = "kernels/block_size.ptx")]
unsafe extern "C" {
    #[launch(grid = blocks.len())]
    fn count_threads(blocks: &mut [u32]);
}

#[cuda_driver::kernels(Unchecked)]
unsafe extern "C" {
    #[launch(grid = 1)]
    #[requires(out.len() == 1)]
    safe fn block_height(out: &mut [u32]);

    #[allow(dead_code, reason = "it never loads")]
    fn mark_rows(rows: &[u32]);
}

#[cuda_driver::kernels(Blockless)]
#[allow(dead_code, reason = "it never loads")]
unsafe extern "C" {
    #[launch(grid = 1)]
    fn mark_rows(rows: &mut [u32]);
}

fn hopper() -> bool {
    Device::get(0)
        .and_then(|it| it.compute_capability())
        .is_ok_and(|it| it.major >= 9)
}

fn hopper_on_cuda_13() -> bool {
    hopper() && Driver::get().is_ok_and(|driver| driver.version().major >= 13)
}

fn module(image: &[u8]) -> Result<(Stream, Module)> {
    let context = Context::primary(0)?;
    // SAFETY: the image is clang's, or written by hand.
    Ok((context.create_stream()?, unsafe {
        Module::load(&context, image)
    }?))
}

fn for_hopper(context: &Context) -> Result<Checked> {
    // SAFETY: the two kernels that it has are those of the declarations.
    unsafe { Checked::load_image(context, HOPPER) }
}

#[cuda_test(when(hopper, "needs compute capability 9.0"))]
fn a_programmatic_kernel_sees_its_predecessors_result_whether_or_not_its_wait_was_compiled()
-> TestResult {
    let producer = for_hopper(&Context::primary(0)?)?;
    for load in [Checked::load, for_hopper] {
        on_both_streams(load, |stream, consumer| {
            let (mut x, mut seen) = (stream.zeros(1)?, stream.zeros::<u32>(100)?);
            for (value, at) in (1..=100).zip(0..) {
                producer.trigger_then_fill(stream, 100_000, value, &mut x)?;
                consumer.wait_then_copy(stream, &x, &mut seen.slice_mut(at..=at))?;
            }
            assert_eq!(stream.download(&seen)?, Vec::from_iter(1..=100));
            Ok(())
        })?;
    }
    Ok(())
}

#[cuda_test(when(hopper_on_cuda_13, "needs compute capability 9.0 and CUDA 13"))]
fn a_parallel_capture_of_programmatic_launches_has_no_implied_edge() -> TestResult {
    let context = Context::primary(0)?;
    let (stream, kernels) = (context.create_stream()?, for_hopper(&context)?);
    let (mut x, mut y, mut z) = (stream.zeros(1)?, stream.zeros(1)?, stream.zeros(1)?);
    let (graph, ()) = stream.capture_parallel(|stream| {
        kernels.trigger_then_fill(stream, 100_000, 7, &mut x)?;
        (0..10).try_for_each(|_| {
            kernels.wait_then_copy(stream, &x, &mut y)?;
            kernels.wait_then_copy(stream, &y, &mut z)?;
            kernels.wait_then_copy(stream, &z, &mut x)
        })
    })?;
    graph.launch(&stream)?;
    assert_eq!((graph.edge_count()?, stream.download(&z)?), (30, vec![7]));
    Ok(())
}

#[cuda_test(
    gpu,
    when(hopper_on_cuda_13, "needs compute capability 9.0 and CUDA 13")
)]
fn only_code_that_waits_is_started_early() -> TestResult {
    let producer = for_hopper(&Context::primary(0)?)?;
    let context = producer.module().context();
    let host = HostStream::new(context)?;
    let stream = host.lend()?;
    let (mut x, mut y) = (stream.zeros(1)?, stream.zeros(1)?);
    // SAFETY: the two kernels that it has are those of the declarations.
    let unread = unsafe { Checked::load_image(context, &unreadable(HOPPER)) }?;
    for (consumer, edge_type) in [
        (
            unread,
            CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_DEFAULT,
        ),
        (
            Checked::load(context)?,
            CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_DEFAULT,
        ),
        (
            producer.clone(),
            CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
        ),
    ] {
        let mut graph = CUgraph::default();
        let (mut from, mut to) = ([CUgraphNode::default(); 2], [CUgraphNode::default(); 2]);
        let mut edges = [CUgraphEdgeData::default(); 2];
        // SAFETY: the stream is alive.
        unsafe {
            raw!(cuStreamBeginCapture_v2(
                host.0,
                CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
            ))
        };
        producer.trigger_then_fill(&stream, 0, 1, &mut x)?;
        consumer.wait_then_copy(&stream, &x, &mut y)?;
        // SAFETY: the stream is capturing, and there is room for the edge between the kernels, and for the one
        // from the node that tells us of replays.
        unsafe {
            raw!(cuStreamEndCapture(host.0, &mut graph));
            raw!(cuGraphGetEdges_v2(
                graph,
                from.as_mut_ptr(),
                to.as_mut_ptr(),
                edges.as_mut_ptr(),
                &mut 2
            ));
            raw!(cuGraphDestroy(graph));
        }
        assert_eq!(
            edges.iter().map(|edge| u32::from(edge.type_)).max(),
            Some(edge_type.0)
        );
    }
    Ok(())
}

#[cuda_test(when(hopper_on_cuda_13, "needs compute capability 9.0 and CUDA 13"))]
fn a_grid_counts_blocks_also_where_the_driver_counts_clusters() -> TestResult {
    on_both_streams(Clustered::load, |stream, kernels| {
        let mut out = stream.zeros(8)?;
        // SAFETY: the kernel adds atomically to the first element.
        unsafe {
            kernels.count_threads(stream, &mut out)?;
            assert_refused(
                kernels.count_threads(stream, &mut out.slice_mut(..7)),
                &["not a multiple"],
            );
        }
        assert_eq!(stream.download(&out)?[0], 8 * 32);
        Ok(())
    })
}

#[cuda_test]
fn ptx_whose_grids_may_count_clusters_has_to_be_readable() {
    let ptx = unreadable(include_bytes!("../../kernels/block_size.ptx"));
    assert_refused(module(&ptx), &["count clusters", "found `WARP_SZ`"]);
}

#[cuda_test]
fn a_required_block_is_used_however_the_image_was_loaded() -> TestResult {
    let (stream, module) = module(REQUIRED)?;
    let (kernel, mut out) = (
        module.typed_kernel::<(&mut [u32],)>("block_height")?,
        stream.zeros(1)?,
    );
    // SAFETY: the kernel touches one element, atomically.
    unsafe {
        kernel.launch(&stream, LaunchConfig::grid(4), (&mut out,))?;
        let other = kernel.launch(&stream, LaunchConfig::grid(4).block(32), (&mut out,));
        assert_refused(other, &["32 x 1 x 1", "requires 8 x 4 x 1"]);
    }
    assert_eq!(stream.download(&out)?, [4]);

    // SAFETY: the declaration is true of the one kernel that it has.
    let declared = unsafe { Unchecked::load_image(stream.context(), REQUIRED) }?;
    let mut out = stream.zeros(1)?;
    declared.block_height(&stream, &mut out)?;
    assert_eq!(stream.download(&out)?, [4]);
    // SAFETY: the image is refused.
    assert_refused(
        unsafe { Blockless::load_image(stream.context(), CHECKED) },
        &["`mark_rows`", "`block`"],
    );
    Ok(())
}

#[cuda_test]
fn a_shared_slice_that_is_stored_through_is_refused_at_run_time_too() -> TestResult {
    let (stream, module) = module(CHECKED)?;
    // SAFETY: the image is refused.
    let declared = unsafe { Unchecked::load_image(stream.context(), CHECKED) };
    assert_refused(
        declared,
        &["`rows` is read-only, but the kernel stores through it"],
    );
    assert_refused(
        module.typed_kernel::<(&[u32],)>("mark_rows"),
        &["argument 1 is read-only"],
    );
    Ok(())
}

#[cuda_test]
fn a_grid_that_overflows_a_32_bit_index_is_refused() -> TestResult {
    let (stream, kernels) = start(Checked::load)?;
    let mut x = stream.zeros(1)?;
    let huge = LaunchConfig::threads((1 << 32) + (1 << 20));
    let parts = [
        "`gridDim.x*blockDim.x` is 4296015872",
        "4294967296",
        "size_t(blockIdx.x)",
    ];
    assert_refused(kernels.narrow_in_any_grid(&stream, huge, &mut x), &parts);
    assert_refused(
        kernels.narrow_in_any_grid(&stream, huge.wide_index(), &mut x),
        &["#[launch(wide_index)]"],
    );
    let mut args = Args::new();
    args.value(1_usize).write(&mut x);
    // SAFETY: the launch is refused.
    assert_refused(
        unsafe {
            kernels
                .module()
                .kernel("narrow_increment")?
                .launch(&stream, huge, &args)
        },
        &parts,
    );
    Ok(())
}

#[cuda_test(gpu, not_sanitized)]
fn a_wide_index_covers_more_than_32_bits_can() -> TestResult {
    let (stream, kernels) = start(Checked::load)?;
    let len = (1 << 32) + (1 << 20);
    let mut x = stream.zeros(len)?;
    assert_refused(kernels.narrow_increment(&stream, &mut x), &["32 bits"]);
    kernels.wide_increment(&stream, &mut x)?;
    kernels.narrow_increment(&stream, &mut x.slice_mut(..1 << 32))?;
    let ends = [
        stream.download(&x.slice(..1))?,
        stream.download(&x.slice(len - 1..))?,
    ];
    assert_eq!(ends, [[2], [1]]);
    Ok(())
}

#[cuda_test]
fn a_safe_launcher_refuses_an_axis_that_its_kernel_never_reads() -> TestResult {
    let (stream, kernels) = start(Checked::load)?;
    let mut rows = stream.zeros(3)?;
    let mut launch = |config| kernels.mark_rows(&stream, config, &mut rows);
    assert_refused(
        launch(LaunchConfig::grid((1, 3, 2))),
        &["grid z is 2", "`blockIdx.z`"],
    );
    assert_refused(
        launch(LaunchConfig::grid(1).block((8, 2))),
        &["block y is 2", "`threadIdx.y`"],
    );
    launch(LaunchConfig::grid((2, 3)))?;
    assert_eq!(stream.download(&rows)?, [1; 3]);
    Ok(())
}

#[cuda_test]
fn dynamic_shared_memory_cannot_be_forgotten() -> TestResult {
    let (stream, kernels) = start(Checked::load)?;
    let (mut v, config) = (stream.upload(&[1, 2, 3])?, LaunchConfig::grid(1).block(3));
    assert_refused(
        kernels.reverse(&stream, config, &mut v),
        &["extern __shared__", "`shared_bytes`"],
    );
    kernels.reverse(&stream, config.shared_bytes(12), &mut v)?;
    assert_eq!(stream.download(&v)?, [3, 2, 1]);
    Ok(())
}
