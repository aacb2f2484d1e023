//! Checks `#[launch]` against what the kernel's PTX demands.

use cuda_driver_image::{self as cpp, Answer};

use crate::errors::bail;
use crate::parse::constant;
use crate::syntax::Launch;

/// Also fills in the block that the kernel requires.
pub(super) fn check(launch: &mut Launch, actual: &cpp::Kernel) -> syn::Result<()> {
    let any_code = |test: fn(&cpp::Behaviour) -> bool| actual.behaviours.iter().any(test);
    match (&launch.block, actual.required_threads) {
        (None, Some(block)) => launch.block = Some(block.map(constant).into()),
        (Some(block), Some(required @ [x, y, z])) => {
            // Any size that is not a literal is checked at the launch.
            let size = |axis: usize| {
                block
                    .get(axis)
                    .map_or(Some(1), |it| it.text.parse::<u64>().ok())
            };
            if (0..3).any(|axis| size(axis).is_some_and(|size| size != u64::from(required[axis]))) {
                bail!(
                    &launch.tokens,
                    "the kernel requires blocks of {x} x {y} x {z}; remove `block`"
                );
            }
        }
        // The block that it requires may differ between architectures.
        (None, None)
            if launch.grid.is_some()
                && (!any_code(|_| true) || any_code(|it| it.shape.block.is_none())) =>
        {
            bail!(
                &launch.tokens,
                "`grid` counts blocks, so give their size too: `block = 256`"
            );
        }
        _ => {}
    }
    if launch.is_complete()
        && launch.shared_bytes.is_none()
        && any_code(|it| it.dynamic_shared == Answer::Yes)
    {
        bail!(
            &launch.tokens,
            "the kernel uses `extern __shared__` memory; give its size with `shared_bytes = ...`, \
             which may be 0 if these launches need none"
        );
    }
    Ok(())
}
