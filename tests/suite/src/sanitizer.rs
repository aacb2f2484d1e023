//! What the library does differently under compute-sanitizer.

use cuda_harness::{TestResult, child, cuda_test, entry, output};

use crate::common::{SLOW, gpu};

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
