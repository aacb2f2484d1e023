//! Names around a `#[kernels]` block do not change what its launchers do.

use cuda_harness::{TestResult, cuda_test};

use super::{assert_refused, start};

/// Has the name and the shape of a step of the generated code.
#[allow(dead_code, reason = "the launcher must not call it")]
trait Lookalike {
    fn unmet<A, B>(&self, _: &str, _: A, _: B) {}
}

impl<T> Lookalike for T {}

#[cuda_driver::kernels(Surrounded, ptx = "kernels/launches.ptx")]
unsafe extern "C" {
    #[launch(threads = (stream, call))]
    #[requires(config.len() >= stream * call)]
    safe fn coordinates(stream: i32, call: i32, config: &mut [i32]);
}

#[cuda_test]
fn a_trait_in_scope_cannot_stand_in_for_a_check() -> TestResult {
    let (stream, surrounded) = start(Surrounded::load)?;
    let mut out = stream.zeros(4)?;
    let too_wide = surrounded.coordinates(&stream, 3, 1, &mut out.slice_mut(..2));
    assert_refused(too_wide, &["config.len() = 2, stream = 3, call = 1"]);
    Ok(())
}
