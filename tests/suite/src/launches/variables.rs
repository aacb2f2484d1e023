//! `__constant__` and `__device__` variables.

use cuda_driver::{Args, ErrorKind, LaunchConfig, Module, Result, Stream};
use cuda_harness::{TestResult, cuda_test};

use super::{assert_refused, on_both_streams, start, unreadable};
use crate::common::{LONG, SLOW, assert_busy};

#[cuda_driver::kernels(Stateful, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    #[link_name = "weights"]
    safe static WEIGHTS: [f32; 4];
    safe static mut calls: u32;

    #[launch(grid = 1, block = 4)]
    #[requires(out.len() == 4)]
    safe fn weigh(out: &mut [f32]);

    #[launch(grid = 1, block = 1)]
    safe fn count_call();

    #[launch(threads = n)]
    safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

#[cuda_test]
fn a_constant_is_written_in_order_with_the_launches_that_read_it() -> TestResult {
    let (stream, stateful) = start(Stateful::load)?;
    let other = stream.context().create_stream()?;
    let (mut before, mut after) = (stream.zeros(4)?, stream.zeros(4)?);
    stateful.weigh(&stream, &mut before)?;
    other.fill(9.0, &mut stateful.weights()?)?;
    stateful.weigh(&stream, &mut after)?;
    assert_eq!(stream.download(&after)?, [9.0; 4]);
    assert_eq!(stream.download(&before)?, [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[cuda_test]
fn launches_on_any_stream_take_turns_with_a_device_variable() -> TestResult {
    let (stream, stateful) = start(Stateful::load)?;
    let (second, third) = (
        stream.context().create_stream()?,
        stream.context().create_stream()?,
    );
    let by_name = stateful.module().kernel("count_call")?;
    for _ in 0..10 {
        stateful.count_call(&stream)?;
        // SAFETY: one thread adds to the variable.
        unsafe { by_name.launch(&second, LaunchConfig::grid(1).block(1), &Args::new()) }?;
    }
    assert_eq!(third.download(&stateful.calls()?)?, [20]);
    Ok(())
}

#[cuda_test]
fn a_variable_keeps_its_module_loaded() -> TestResult {
    let (stream, stateful) = start(Stateful::load)?;
    stateful.count_call(&stream)?;
    let calls = stateful.calls()?;
    drop(stateful);
    stream.context().flush()?;
    assert_eq!(stream.download(&calls)?, [1]);
    Ok(())
}

#[cuda_test]
fn a_variable_has_one_buffer_at_a_time() -> TestResult {
    let (_stream, stateful) = start(Stateful::load)?;
    let first = stateful.calls()?;
    assert_eq!(
        stateful.clone().calls().unwrap_err().kind(),
        ErrorKind::InUse
    );
    drop(first);
    assert_eq!(stateful.calls()?.len(), 1);
    Ok(())
}

#[cuda_test]
fn a_safe_launcher_refuses_its_own_variable_as_an_argument() -> TestResult {
    let (stream, stateful) = start(Stateful::load)?;
    assert_refused(
        stateful.weigh(&stream, &mut stateful.weights()?),
        &["`weigh`", "`WEIGHTS`"],
    );
    Ok(())
}

#[cuda_test]
fn a_constant_can_be_an_input_but_not_an_output() -> TestResult {
    let (stream, stateful) = start(Stateful::load)?;
    let (mut weights, mut other) = (stateful.weights()?, stream.upload(&[1.0; 4])?);
    assert_refused(
        stateful.saxpy(&stream, 1.0, &other, &mut weights),
        &["`saxpy`", "`__constant__` variable", "copy"],
    );
    let another = Stateful::load(stream.context())?;
    assert_refused(
        another.saxpy(&stream, 1.0, &other, &mut weights),
        &["`__constant__` variable"],
    );
    stateful.saxpy(&stream, 1.0, &weights, &mut other)?;
    assert_eq!(stream.download(&other)?, [2.0, 3.0, 4.0, 5.0]);
    Ok(())
}

#[cuda_driver::kernels(Twice, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    #[allow(dead_code)]
    safe static weights: [f32; 4];
    #[allow(dead_code)]
    #[link_name = "weights"]
    safe static weight_bits: [u32; 4];
}

#[cuda_test]
fn a_variable_cannot_be_declared_under_two_names() {
    assert_refused(start(Twice::load), &["`weights` and `weight_bits`", "cast"]);
}

#[cuda_driver::kernels(Undeclared, ptx = "kernels/checked.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn through_scratch(ms: u32, value: u32, out: &mut [u32]);

    #[launch(grid = 1, block = 1)]
    safe fn publish();

    /// Only after `publish`.
    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn through_pointer(ms: u32, value: u32, out: &mut [u32]);

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn look_up(ms: u32, at: u32, out: &mut [u32]);

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    safe fn address_of_hidden(out: &mut [u64]);

    #[launch(grid = 1, block = 1)]
    #[requires(out.len() == 1)]
    fn through_number(ms: u32, value: u32, address: u64, out: &mut [u32]);
}

#[cuda_driver::kernels(Heap, ptx = "kernels/heap.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    fn set_heap(memory: &mut [u32]);

    #[launch(grid = 1, block = 1)]
    fn put(value: u32);

    #[launch(grid = 1, block = 1)]
    fn get(out: &mut [u32]);
}

#[cuda_driver::kernels(Declared, ptx = "kernels/checked.ptx")]
unsafe extern "C" {
    #[allow(dead_code)]
    safe static mut scratch: u32;
    #[allow(dead_code)]
    safe static table: [u32; 2];
}

fn launch(
    module: &Module,
    name: &str,
    stream: &Stream,
    ms: u32,
    value: u32,
) -> Result<cuda_driver::DeviceBuffer<u32>> {
    let (kernel, mut out) = (
        module.typed_kernel::<(u32, u32, &mut [u32])>(name)?,
        stream.zeros(1)?,
    );
    // SAFETY: one thread writes one element.
    unsafe {
        kernel.launch(
            stream,
            LaunchConfig::grid(1).block(1),
            (ms, value, &mut out),
        )
    }?;
    Ok(out)
}

#[cuda_test]
fn a_variable_that_is_not_declared_is_ordered() -> TestResult {
    on_both_streams(Undeclared::load, |stream, kernels| {
        let other = stream.context().create_stream()?;
        kernels.publish(stream)?;
        for kernel in [Undeclared::through_scratch, Undeclared::through_pointer] {
            let (mut first, mut second) = (stream.zeros(1)?, other.zeros(1)?);
            kernel(kernels, stream, SLOW, 1, &mut first)?;
            kernel(kernels, &other, 0, 2, &mut second)?;
            assert_eq!(
                [stream.download(&first)?, other.download(&second)?],
                [[1], [2]]
            );
        }
        Ok(())
    })
}

#[cuda_test]
fn a_parallel_capture_gives_edges_only_to_the_users_of_a_variable() -> TestResult {
    let (stream, kernels) = start(Undeclared::load)?;
    let (mut a, mut b, mut c) = (stream.zeros(1)?, stream.zeros(1)?, stream.zeros(1)?);
    let (graph, ()) = stream.capture_parallel(|stream| {
        kernels.through_scratch(stream, 0, 1, &mut a)?;
        kernels.look_up(stream, 0, 1, &mut b)?;
        kernels.through_scratch(stream, 0, 2, &mut c)
    })?;
    assert_eq!(graph.edge_count()?, 1);
    Ok(())
}

#[cuda_test]
fn kernels_that_share_no_written_variable_overlap() -> TestResult {
    let (stream, undeclared) = start(Undeclared::load)?;
    let (other, declared) = (
        stream.context().create_stream()?,
        Declared::load(stream.context())?,
    );
    for module in [undeclared.module(), declared.module()] {
        for (slow, quick) in [("through_scratch", "look_up"), ("look_up", "look_up")] {
            // The first launch of a kernel may load it, which waits for whatever is running.
            stream.download(&launch(module, quick, &stream, 0, 0)?)?;
            let _running = launch(module, slow, &stream, LONG, 0)?;
            assert_eq!(other.download(&launch(module, quick, &other, 0, 1)?)?, [20]);
            assert_busy(&stream);
            stream.synchronize()?;
        }
    }
    Ok(())
}

#[cuda_test(branching)]
fn memory_that_a_variable_points_to_is_ordered_by_that_variable() -> TestResult {
    let (stream, kernels) = start(Heap::load)?;
    let (mut memory, mut a, mut b) = (stream.zeros(1)?, stream.zeros(1)?, stream.zeros(1)?);
    // SAFETY: every buffer has one element, and `memory` outlives the launches.
    let (graph, ()) = unsafe {
        kernels.set_heap(&stream, &mut memory)?;
        stream.capture_parallel(|stream| {
            kernels.put(stream, 7)?;
            kernels.get(stream, &mut a)?;
            kernels.get(stream, &mut b)
        })?
    };
    // Both readers wait for the writer, and not for each other.
    assert_eq!(graph.edge_count()?, 2);
    graph.launch(&stream)?;
    assert_eq!([stream.download(&a)?, stream.download(&b)?], [[7], [7]]);
    Ok(())
}

#[cuda_test]
fn a_variable_whose_address_is_passed_as_a_number_is_ordered() -> TestResult {
    let (stream, kernels) = start(Undeclared::load)?;
    let (other, mut address) = (stream.context().create_stream()?, stream.zeros(1)?);
    kernels.address_of_hidden(&stream, &mut address)?;
    let address = stream.download(&address)?[0];
    let (by_name, one) = (
        kernels.module().kernel("through_number")?,
        LaunchConfig::grid(1).block(1),
    );
    let typed = by_name.clone().typed::<(u32, u32, u64, &mut [u32])>()?;
    let [mut a, mut b, mut c] = [stream.zeros(1)?, stream.zeros(1)?, stream.zeros(1)?];
    let mut args = Args::new();
    args.value(SLOW).value(3_u32).value(address).write(&mut c);
    // SAFETY: the address is that of an `unsigned`, and each buffer has one element.
    unsafe {
        kernels.through_number(&stream, SLOW, 1, address, &mut a)?;
        typed.launch(&other, one, (SLOW, 2, address, &mut b))?;
        by_name.launch(&stream, one, &args)?;
    }
    drop(args);
    assert_eq!(
        [
            stream.download(&a)?,
            stream.download(&b)?,
            stream.download(&c)?
        ],
        [[1], [2], [3]]
    );
    Ok(())
}

#[cuda_test]
fn the_kernels_of_ptx_that_only_the_driver_understands_take_turns() -> TestResult {
    let (stream, module) = start(|context| {
        // SAFETY: the image is clang's, and one more variable.
        unsafe {
            Module::load(
                context,
                &unreadable(include_bytes!("../../kernels/checked.ptx")),
            )
        }
    })?;
    let other = stream.context().create_stream()?;
    let first = launch(&module, "through_scratch", &stream, SLOW, 1)?;
    let second = launch(&module, "through_scratch", &other, 0, 2)?;
    assert_eq!(
        [stream.download(&first)?, other.download(&second)?],
        [[1], [2]]
    );
    Ok(())
}
