//! What the library does differently under compute-sanitizer.

use std::time::{Duration, Instant};

use cuda_harness::{TestResult, child, cuda_test, entry, output};

use crate::common::{SLOW, elsewhere, gpu};

/// Prints the calls that it takes to make a stream, see an event finish, and drop a module.
#[entry]
fn count_calls() -> TestResult {
    cuda_harness::install()?;
    let g = gpu()?;
    let (context, event) = (g.context.clone(), g.context.create_event()?);
    cuda_sim::reset_counts();
    let stream = context.create_stream()?;
    g.k.spin(&stream, SLOW)?;
    stream.record(&event)?;
    while !event.query()? {}
    drop(g);
    context.flush()?;
    let counts = ["cuStreamWaitEvent", "cuEventSynchronize", "cuModuleUnload"]
        .map(|name| cuda_sim::counts().of(name) > 0);
    println!("{counts:?} {:?}", cuda_sim::take_findings());
    Ok(())
}

#[cuda_test(simulator)]
fn only_under_the_sanitizer_synchronisations_are_repeated_and_modules_stay_loaded() -> TestResult {
    let watched = output(child(count_calls).env("NV_SANITIZER_INJECTION_PORT_BASE", "0"))?;
    assert!(watched.contains("[true, true, false] []"), "{watched}");
    let plain = output(&mut child(count_calls))?;
    assert!(plain.contains("[false, false, true] []"), "{plain}");
    Ok(())
}

/// Prints whether a stream that is dropped just after such an exit has to wait, and how often it is destroyed.
#[entry]
fn drop_after_an_exit() -> TestResult {
    cuda_harness::install()?;
    let g = gpu()?;
    let (stream, per_thread) = (g.context.create_stream()?, g.context.per_thread_stream()?);
    let before = Instant::now();
    elsewhere(|| g.k.spin(&per_thread, 0))?;
    cuda_sim::reset_counts();
    drop(stream);
    g.context.flush()?;
    let has_paused = before.elapsed() >= Duration::from_millis(250);
    println!(
        "{has_paused} {}",
        cuda_sim::counts().of("cuStreamDestroy_v2")
    );
    Ok(())
}

#[cuda_test(simulator)]
fn under_the_sanitizer_the_background_pauses_as_a_user_of_the_per_thread_stream_exits() -> TestResult
{
    let watched = output(child(drop_after_an_exit).env("NV_SANITIZER_INJECTION_PORT_BASE", "0"))?;
    assert!(watched.contains("true 1"), "{watched}");
    Ok(())
}
