//! The kernels that both compilers build, tested once for each.

/// Small whole numbers, so that sums of products are exact in any order.
fn numbers(len: usize, seed: usize) -> Vec<f32> {
    (0..len)
        .map(|i| ((i * 31 + seed) * 17 % 23) as f32 - 11.0)
        .collect()
}

macro_rules! tests {
    ($module:ident, $kernels:ident, $($when:tt)*) => {
        mod $module {
            use cuda_downstream::{Affine, Batch, Float4, Fold, FoldJob, $kernels};
            use cuda_driver::LaunchConfig;
            use cuda_harness::{TestResult, cuda_test, skip};

            use super::numbers;
            use crate::start;

            #[cuda_test($($when)*)]
            fn a_tiled_matrix_product_matches_the_cpu() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let (m, n, k) = (37, 21, 45);
                let (a, b) = (numbers(m * k, 1), numbers(k * n, 2));
                let dot = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum();
                let expected: Vec<f32> = (0..m * n).map(dot).collect();

                let (a, b, mut c) = (stream.upload(&a)?, stream.upload(&b)?, stream.zeros(m * n)?);
                kernels.matmul(&stream, m as i32, n as i32, k as i32, &a, &b, &mut c)?;
                assert_eq!(stream.download(&c)?, expected);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn nested_structs_and_struct_elements_arrive_field_by_field() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let step = |factor, offset| Affine { factor, offset };
                let last = stream.upload(&[step(0.5, 100)])?;
                let mut x = stream.upload(&[0.0, 1.0, 2.0, 3.0, 4.0])?;
                let mut apply = |range| {
                    let (last, values) = (last.as_view(), x.slice_mut(range));
                    kernels.apply_steps(&stream, Batch { steps: [step(2.0, 1), step(4.0, 2)], last, values })
                };
                let misaligned = apply(1..5).unwrap_err().to_string();
                assert!(misaligned.contains("`batch.values` starts 4 bytes past"), "{misaligned}");
                apply(0..4)?;
                assert_eq!(stream.download(&x)?, [103.0, 107.0, 111.0, 115.0, 4.0]);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn sines_and_powers_are_right_at_the_ends_of_their_range() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let angles = [0.5, 1e5, 1e16, -3e30, f32::MAX];
                let mut x = stream.upload(&angles)?;
                kernels.sine(&stream, &mut x)?;
                for (angle, sine) in angles.into_iter().zip(stream.download(&x)?) {
                    let exact = f64::from(angle).sin() as f32;
                    assert!(sine.to_bits().abs_diff(exact.to_bits()) <= 4, "sin({angle}) is {exact}, not {sine}");
                }
                for (base, exponent) in [(1.1_f64, 7400.3), (1e300, -1.013), (1.0 + 1e-12, 6e14)] {
                    let mut x = stream.upload(&[base])?;
                    kernels.power(&stream, exponent, &mut x)?;
                    let (power, exact) = (stream.download(&x)?[0], base.powf(exponent));
                    assert!(power.to_bits().abs_diff(exact.to_bits()) <= 4, "{exact:e} is not {power:e}");
                }
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn a_reduction_with_shuffles_matches_the_cpu() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let x: Vec<i32> = (0..3001).map(|i| i * 7 % 101 - 13).collect();
                let mut total = stream.zeros(1)?;
                kernels.sum(&stream, &stream.upload(&x)?, &mut total)?;
                assert_eq!(stream.download(&total)?, [x.iter().sum::<i32>()]);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn a_block_uses_200_kib_of_shared_memory() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let attributes = kernels.module().kernel("reverse_in_shared")?.attributes()?;
                if attributes.max_dynamic_shared_bytes < 200 << 10 {
                    return skip("this device has less shared memory");
                }
                let mut host: Vec<_> = (0..50 << 10).map(|i| i as f32).collect();
                let mut x = stream.upload(&host)?;
                kernels.reverse_in_shared(&stream, &mut x)?;
                host.reverse();
                assert!(stream.download(&x)? == host);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn a_void_pointer_takes_any_elements() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let mut bits = stream.zeros(2)?;
                kernels.float_bits(&stream, 8, &stream.upload(&[1.0, -2.5])?, &mut bits)?;
                assert_eq!(stream.download(&bits)?, [1.0, -2.5].map(f32::to_bits));
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn a_struct_carries_a_bool_an_enum_and_slices() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let (mut x, mut y) = (stream.zeros(1)?, stream.zeros(1)?);
                kernels.set_first(&stream, &mut x, Float4([1.0, 2.0, 3.0, 4.0]))?;
                for (negate, fold, expected) in [(false, Fold::Sum, 10.5), (true, Fold::Product, -23.5)] {
                    let (from, to) = (x.slice(..), y.slice_mut(..));
                    kernels.fold(&stream, FoldJob { negate, fold, offset: 0.5, from, to })?;
                    assert_eq!(stream.download(&y)?, [expected]);
                }
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn templates_and_constants_in_a_namespace_are_found() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let mut x = stream.upload(&[0.0, 1.0, 2.0])?;
                stream.copy(&stream.upload(&[1.0, 10.0, 100.0])?, &mut kernels.coefficients()?)?;
                kernels.scale(&stream, 2.0, &mut x)?;
                kernels.polynomial(&stream, &mut x)?;
                assert_eq!(stream.download(&x)?, [1.0, 421.0, 1641.0]);
                Ok(())
            }

            #[cuda_test($($when)*)]
            fn an_undeclared_kernel_is_found_and_checked_by_its_cpp_name() -> TestResult {
                let (stream, kernels) = start($kernels::load)?;
                let (module, name) = (kernels.module(), format!("ops::scale<{}>", "long long"));
                let scale = module.typed_kernel::<(usize, i64, &mut [i64])>(&name)?;
                let mut x = stream.upload(&[1_i64 << 40, -3])?;
                // SAFETY: `x` has two elements.
                unsafe { scale.launch(&stream, LaunchConfig::threads(2), (2, 5, &mut x)) }?;
                assert_eq!(stream.download(&x)?, [5 << 40, -15]);

                for (error, expected) in [
                    (module.typed_kernel::<(usize, i64, &[i64])>(&name).err(), "read-only slice"),
                    (module.typed_kernel::<(usize, i64, &mut [i32])>(&name).err(), "4-byte elements"),
                    (module.typed_kernel::<(usize, i64, u64)>(&name).err(), "`long long*`"),
                    (module.kernel("ops::scale<double>").err(), "`ops::scale<float>`"),
                    (module.kernel("ops::first").err(), "`ops::first(int*, int)`"),
                ] {
                    let message = error.expect(expected).to_string();
                    assert!(message.contains(expected), "{message}");
                }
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
