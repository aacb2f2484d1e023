//! Matrix products.

use cuda_driver::bytemuck::Pod;
use cuda_driver::cublas::{Blas, Element, Product};
use cuda_driver::{Context, Driver};
use cuda_harness::{TestResult, cuda_test, on_gpu};
use half::{bf16, f16};

use crate::common::{Gpu, assert_refused, stand_in};

fn blas(context: &Context) -> TestResult<Blas> {
    if on_gpu() {
        return Ok(Blas::new(context)?);
    }
    // SAFETY: the stand-in has cuBLAS's functions.
    Ok(unsafe { Blas::load_from(context, &stand_in(context)?.1) }?)
}

/// Where the elements of a batch of matrices are.
struct Places {
    steps: [usize; 2],
    leading: usize,
    stride: usize,
    length: usize,
}

impl Places {
    fn new(
        random: &mut fastrand::Rng,
        [rows, columns]: [usize; 2],
        by_rows: bool,
        count: usize,
    ) -> Self {
        let (lines, width) = if by_rows {
            (rows, columns)
        } else {
            (columns, rows)
        };
        let leading = width + random.usize(..3);
        let stride = lines * leading + random.usize(..3);
        Self {
            steps: if by_rows { [leading, 1] } else { [1, leading] },
            leading,
            stride,
            length: if lines * width == 0 {
                0
            } else {
                (count - 1) * stride + (lines - 1) * leading + width
            },
        }
    }

    fn of(&self, matrix: usize, row: usize, column: usize) -> usize {
        matrix * self.stride + row * self.steps[0] + column * self.steps[1]
    }
}

/// Random products of small integers, which every type computes exactly, in buffers that are no longer than they must be.
fn products<T: Element<C>, C: Element<C> + Pod + PartialEq + std::fmt::Debug>(
    input: fn(f64) -> T,
    result: fn(f64) -> C,
) -> TestResult {
    let (gpu, mut random) = (Gpu::new()?, fastrand::Rng::with_seed(1));
    let mut blas = blas(&gpu.context)?;
    for round in 0..24 {
        let (stream, other) = gpu.both_ways()[round % 2];
        let ([m, n], k, count) = (
            [(); 2].map(|()| random.usize(1..6)),
            random.usize(..6),
            random.usize(1..4),
        );
        let [by_rows, ta, tb] = [(); 3].map(|()| random.bool());
        let places = [
            ([m, k], by_rows != ta),
            ([k, n], by_rows != tb),
            ([m, n], by_rows),
        ]
        .map(|(shape, by_rows)| Places::new(&mut random, shape, by_rows, count));
        let [a, b, mut c] = places
            .each_ref()
            .map(|it| Vec::from_iter((0..it.length).map(|_| f64::from(random.i32(-2..3)))));
        let (alpha, beta) = (f64::from(random.i32(1..3)), f64::from(random.i32(0..2)));
        let mut product = if by_rows {
            Product::row_major(m, n, k)
        } else {
            Product::column_major(m, n, k)
        };
        product = if ta { product.transpose_a() } else { product };
        product = if tb { product.transpose_b() } else { product };
        product = product.scale(alpha, beta).batch(count);
        product = product
            .leading(places.each_ref().map(|it| it.leading))
            .strides(places.each_ref().map(|it| it.stride));

        let inputs = [&a, &b].map(|it| other.upload(&Vec::from_iter(it.iter().map(|&x| input(x)))));
        let [on_a, on_b] = inputs;
        let mut on_c = gpu.late(other, &Vec::from_iter(c.iter().map(|&x| result(x))))?;
        blas.gemm(stream, &product, &on_a?, &on_b?, &mut on_c)?;
        for (matrix, row, column) in (0..count * m * n).map(|at| (at / (m * n), at / n % m, at % n))
        {
            let terms = (0..k)
                .map(|i| a[places[0].of(matrix, row, i)] * b[places[1].of(matrix, i, column)]);
            let element = &mut c[places[2].of(matrix, row, column)];
            *element = alpha * terms.sum::<f64>() + beta * *element;
        }
        assert_eq!(
            other.download(&on_c)?,
            Vec::from_iter(c.into_iter().map(result)),
            "{product:?}"
        );
    }
    Ok(())
}

#[cuda_test]
fn products_of_every_layout_are_right_in_every_type() -> TestResult {
    products(|x| x, |x| x)?;
    products(|x| x as f32, |x| x as f32)?;
    products(f16::from_f64, f16::from_f64)?;
    products(bf16::from_f64, bf16::from_f64)?;
    products(f16::from_f64, |x| x as f32)?;
    products(bf16::from_f64, |x| x as f32)
}

#[cuda_test]
fn a_batch_may_share_an_input_and_have_its_results_side_by_side() -> TestResult {
    let gpu = Gpu::new()?;
    let (mut blas, stream) = (blas(&gpu.context)?, &gpu.ours);
    let (a, b) = (
        stream.upload(&[1.0_f32, 2.0])?,
        stream.upload(&[10.0, 100.0])?,
    );
    let mut c = stream.upload(&[f32::NAN; 4])?;
    let product = Product::row_major(2, 1, 1).batch(2);
    blas.gemm(
        stream,
        &product.leading([1, 1, 2]).strides([0, 1, 1]),
        &a,
        &b,
        &mut c,
    )?;
    assert_eq!(stream.download(&c)?, [10.0, 100.0, 20.0, 200.0]);
    let twice = stream.upload(&[1.0, 2.0, 3.0, 4.0])?;
    blas.gemm(stream, &product, &twice, &b, &mut c)?;
    blas.gemm(stream, &product.batch(0), &a, &b, &mut c)?;
    blas.gemm(stream, &Product::row_major(0, 2, 1), &a, &b, &mut c)?;
    assert_eq!(stream.download(&c)?, [10.0, 20.0, 300.0, 400.0]);
    Ok(())
}

#[cuda_test]
fn a_size_that_does_not_fit_is_named_and_leaves_the_capture_usable() -> TestResult {
    let gpu = Gpu::new()?;
    let (mut blas, six) = (blas(&gpu.context)?, gpu.ours.upload(&[1.0_f32; 6])?);
    let (mut c, square) = (gpu.ours.zeros::<f32>(4)?, Product::row_major(2, 2, 3));
    let (graph, ()) = gpu.hosts.capture(|stream| {
        for (product, message) in [
            (
                Product::row_major(2, 2, 4),
                "`a` has 6 elements, but needs 8: 2 rows of 4",
            ),
            (
                Product::column_major(2, 3, 2),
                "`c` has 4 elements, but needs 6: 3 columns of 2",
            ),
            (square.leading([3, 3, 2]), "`b` has 6 elements, but needs 8"),
            (
                square.leading([2, 2, 2]),
                "a row of `a` has 3 elements, but its leading dimension is 2",
            ),
            (
                square.batch(2),
                "needs 12: 2 rows of 3 that are 3 apart, in each of 2 matrices that are 6 apart",
            ),
            (square.batch(2).strides([0, 0, 0]), "must not overlap"),
            (
                Product::row_major(1, 2, 1).batch(2).strides([0, 0, 1]),
                "must not overlap",
            ),
            (
                square.batch(usize::MAX).strides([usize::MAX; 3]),
                "`a` has 6 elements",
            ),
            (
                Product::row_major(usize::MAX, 0, 0),
                "m is 18446744073709551615, but cuBLAS takes at most 2147483647",
            ),
        ] {
            assert_refused(
                blas.gemm(stream, &product, &six, &six, &mut c),
                &["cannot multiply matrices", message],
            );
        }
        blas.gemm(stream, &square, &six, &six, &mut c)
    })?;
    graph.launch(&gpu.ours)?;
    assert_eq!(gpu.hosts.download(&c)?, [3.0; 4]);
    Ok(())
}

#[cuda_test(two_devices)]
fn a_stream_of_another_context_is_refused() -> TestResult {
    let (mut blas, stream) = (
        blas(&Context::primary(0)?)?,
        Context::primary(1)?.create_stream()?,
    );
    let (x, mut y) = (stream.zeros::<f32>(1)?, stream.zeros::<f32>(1)?);
    let product = Product::row_major(1, 1, 1);
    assert_refused(
        blas.gemm(&stream, &product, &x, &x, &mut y),
        &["`handle` belongs to", "device: 0", "device: 1"],
    );
    Ok(())
}

#[cuda_test]
fn a_large_captured_product_outlives_its_handle_and_can_be_nested() -> TestResult {
    let (gpu, n) = (Gpu::new()?, if on_gpu() { 4096 } else { 8 });
    let (mut blas, ones) = (
        blas(&gpu.context)?,
        gpu.ours.upload(&vec![bf16::ONE; n * n])?,
    );
    let (mut c, product) = (gpu.ours.zeros::<bf16>(n * n)?, Product::row_major(n, n, n));
    let (inner, ()) = gpu
        .ours
        .capture(|stream| blas.gemm(stream, &product, &ones, &ones, &mut c))?;
    drop(blas);
    let (outer, ()) = gpu.hosts.capture(|stream| inner.launch(stream))?;
    drop(inner);
    gpu.context.trim()?;
    outer.launch(&gpu.ours)?;
    assert!(
        gpu.hosts
            .download(&c)?
            .iter()
            .all(|it| it.to_f32() == n as f32)
    );
    Ok(())
}

#[cuda_test]
fn making_using_and_dropping_a_handle_leaves_the_hosts_capture_intact() -> TestResult {
    let gpu = Gpu::new()?;
    let (idle, x) = (blas(&gpu.context)?, gpu.hosts.upload(&[3.0_f32])?);
    let mut y = gpu.hosts.zeros::<f32>(1)?;
    gpu.in_the_hosts_graph(|| {
        blas(&gpu.context)?.gemm(&gpu.hosts, &Product::row_major(1, 1, 1), &x, &x, &mut y)?;
        drop(idle);
        Ok(gpu.context.flush()?)
    })?;
    assert_eq!(gpu.hosts.download(&y)?, [9.0]);
    Ok(())
}

#[cuda_test(simulator)]
fn dropped_handles_are_used_again_and_destroyed_with_the_context() -> TestResult {
    let (context, mut counts) = (Context::primary(0)?, [0; 2]);
    for _ in 0..10 {
        drop([blas(&context)?, blas(&context)?]);
    }
    stand_in(&context)?.0.stand_in_count_handles(&mut counts)?;
    assert_eq!((counts, context.memory_usage()?.in_use), ([2, 0], 0));
    drop(context);
    Driver::get()?.flush()?;
    stand_in(&Context::primary(0)?)?
        .0
        .stand_in_count_handles(&mut counts)?;
    assert_eq!(counts, [2, 2]);
    Ok(())
}

#[cuda_test(gpu, own_process)]
fn the_library_of_a_python_wheel_works() -> TestResult {
    let locate =
        "import importlib.util as u; print(u.find_spec('nvidia').submodule_search_locations[0])";
    let Ok(folder) =
        cuda_harness::output(std::process::Command::new("python3").args(["-c", locate]))
    else {
        return cuda_harness::skip("needs NVIDIA's wheels");
    };
    let gpu = Gpu::new()?;
    let names = ["cu13/lib/libcublas.so.13", "cublas/lib/libcublas.so.12"]
        .map(|it| format!("{}/{it}", folder.trim_end()));
    // SAFETY: these are cuBLAS.
    let mut blas = unsafe { Blas::load_from(&gpu.context, &names) }?;
    let (x, mut y) = (gpu.ours.upload(&[3.0_f32])?, gpu.ours.zeros::<f32>(1)?);
    blas.gemm(&gpu.ours, &Product::row_major(1, 1, 1), &x, &x, &mut y)?;
    assert_eq!(gpu.ours.download(&y)?, [9.0]);
    Ok(())
}
