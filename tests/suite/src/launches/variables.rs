//! `__constant__` and `__device__` variables.

use cuda_driver::{Args, ErrorKind, LaunchConfig};
use cuda_harness::{TestResult, cuda_test};

use super::{assert_refused, start};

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
