//! What the C++ types of members and variables ask of a launch, tested once for each compiler.

use std::fmt::Debug;

use cuda_driver::{Param, Result, View, ViewMut};

#[derive(Param)]
#[repr(C)]
struct Swapped {
    offset: u32,
    factor: f32,
}

/// Each has the size of `Batch`.
macro_rules! batches {
    ($($name:ident($step:ty, $element:ty);)*) => {$(
        #[derive(Param)]
        #[repr(C)]
        struct $name<'a> {
            steps: [$step; 2],
            last: View<'a, cuda_downstream::Affine>,
            x: ViewMut<'a, $element>,
        }
    )*};
}
batches! {
    WithSwapped(Swapped, f32);
    WithIntegers(cuda_downstream::Affine, i32);
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, part: &str) {
    let message = result.expect_err("this should be refused").to_string();
    assert!(message.contains(part), "{part:?} is not in {message:?}");
}

macro_rules! tests {
    ($module:ident, $kernels:ident, $($when:tt)*) => {
        mod $module {
            use cuda_downstream::{Batch, Float4, Gather, $kernels};
            use cuda_harness::{TestResult, cuda_test};

            use super::{WithIntegers, WithSwapped, assert_refused};
            use crate::start;

            #[cuda_test($($when)*)]
            fn a_const_variable_can_be_read_but_not_written() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let (mut table, mut out) = (kernels.square_table()?, stream.zeros(4)?);
                assert_refused(stream.copy(&[9; 4], &mut table), "read-only");
                assert_refused(stream.fill(9, &mut table), "read-only");
                kernels.squares(&stream, &mut out)?;
                assert_eq!([stream.download(&out)?, stream.download(&table)?], [[1, 4, 9, 16]; 2]);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn arrays_stand_for_vectors_where_they_are_aligned_like_them() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let x = stream.upload(&[0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?;
                let mut out = stream.zeros(1)?;
                let mut gather = |from: usize, scale: usize, at| {
                    let (first, second, scale) = (x.slice(..8), x.slice(from..from + 4), x.slice(scale..scale + 2));
                    let job = Gather { from: [first.cast()?, second.cast()?], at };
                    kernels.gather(&stream, job, &scale.cast()?, &mut out)
                };
                assert_refused(gather(2, 2, [0, 0]), "`job.from[1]` starts 8 bytes past a multiple of 16");
                assert_refused(gather(4, 1, [0, 0]), "`scale` starts 4 bytes past a multiple of 8");
                assert_refused(gather(4, 2, [1, 1]), "false with job.at[1] = 1, job.from[1].len() = 1");
                gather(0, 2, [1, 0])?;
                assert_eq!(stream.download(&out)?, [3.0 * (5.0 + 1.0)]);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn a_typed_kernel_has_its_fields_checked() -> TestResult {
                let (_stream, kernels) = start($kernels::load)?;
                let module = kernels.module();
                module.typed_kernel::<(Batch<'_>,)>("apply_steps")?;
                module.typed_kernel::<(Gather<'_, Float4>, &[[f32; 2]], &mut [f32])>("gather")?;
                let swapped = module.typed_kernel::<(WithSwapped<'_>,)>("apply_steps");
                assert_refused(swapped, "`steps[0].factor` is at offset 4");
                let integers = module.typed_kernel::<(WithIntegers<'_>,)>("apply_steps");
                assert_refused(integers, "`x` points at another type; use `ViewMut<'_, f32>`");
                Ok(())
            }
        }
    };
}

tests!(
    as_prebuilt,
    Portable,
    when(crate::portable_can_run, "nvcc's output needs a GPU")
);
#[cfg(nvcc)]
tests!(
    by_nvcc,
    PortableByNvcc,
    when(|| crate::has_gpu(8), "needs compute capability 8.0")
);
