//! Declarations against the C++ signatures that NVRTC tells.

use bytemuck::{Pod, Zeroable};
use cuda_driver::nvrtc::Source;
use cuda_driver::{ErrorKind, Param, TensorMap, View, ViewMut};
use cuda_harness::{TestResult, cuda_test};

use crate::common::{ARCHITECTURE, assert_fails, compile, compilers};
use crate::kernels::{Affine, Kernels, source};

#[derive(Clone, Copy, Param, Pod, Zeroable)]
#[repr(C)]
struct Swapped {
    offset: u32,
    factor: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Unseen([u32; 2]);

#[derive(Param)]
#[repr(C)]
struct IntegerJob<'a> {
    step: Affine,
    from: View<'a, [i32; 4]>,
    to: ViewMut<'a, f32>,
}

#[derive(Param)]
#[repr(C)]
struct ReadOnlyJob<'a> {
    step: Affine,
    from: View<'a, [f32; 4]>,
    to: View<'a, f32>,
}

/// Each block must be refused, with these parts in the message.
macro_rules! refused {
    ($compiled:ident, $({ $($item:tt)* } => $($part:literal),+;)*) => {$({
        #[cuda_driver::kernels(Wrong)]
        unsafe extern "C" { $($item)* }
        assert_fails($compiled.check::<Wrong>(), ErrorKind::InvalidImage, &["`kernels.cu` as `Wrong`", $($part),+]);
    })*};
}

#[cuda_test(no_driver)]
fn true_declarations_pass_with_every_nvrtc_and_way_of_compiling() -> TestResult {
    for compiler in compilers()? {
        for options in [
            &[][..],
            &["-G", "-w"],
            &[
                "--std=c++20",
                "-lineinfo",
                "--use_fast_math",
                "-default-device",
            ],
        ] {
            let source = options.iter().copied().fold(source(), Source::option);
            let checked = compiler
                .compile_for(&source, ARCHITECTURE)
                .and_then(|it| it.check::<Kernels>());
            checked.map_err(|error| format!("{options:?} with {compiler:?}: {error}"))?;
        }
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn each_wrong_declaration_is_refused_with_its_cause() -> TestResult {
    let compiled = compile(&source())?;
    refused! {
        compiled,
        { fn saxpy(n: i32, a: f32, x: &[f32]); } => "takes 4 arguments", "saxpy(int, float, const float*, float*)";
        { fn saxpy(n: u32, a: f32, x: &[f32], y: &mut [f32]); } => "`n` has another type; use `i32`";
        { fn saxpy(n: i32, a: f64, x: &[f32], y: &mut [f32]); } => "`a` has another type; use `f32`";
        { fn saxpy(n: i32, #[unchecked_fields] a: i32, x: &[f32], y: &mut [f32]); } => "use `f32`";
        { fn saxpy(n: i32, a: f32, x: &[i32], y: &mut [f32]); } => "`x` has another type; use `f32`";
        { fn saxpy(n: i32, a: f32, x: &[f64], y: &mut [f32]); } => "`x` has another type; use `f32`";
        { fn saxpy(n: i32, a: f32, x: &[[f32; 2]], y: &mut [f32]); } => "`x` does not fit `const float`";
        { fn saxpy(n: i32, a: f32, x: *const u32, y: &mut [f32]); } => "`x` has another type";
        { fn saxpy(n: i32, a: f32, x: u64, y: &mut [f32]); } => "`x` is an integer", "takes `const float*`";
        { fn saxpy(n: &[i32], a: f32, x: &[f32], y: &mut [f32]); } => "`n` is a pointer";
        { fn saxpy(n: i32, a: f32, x: &[f32], y: &[f32]); } => "`y` is read-only", "may write through `float*`";
        { fn old_style(from: &[i32], to: &mut [u8]); } => "`from` is read-only", "#[read_only]";
        { fn sly(x: &[i32]); } => "the kernel stores through it";
        { #[link_name = "ops::scale<half, 3>"] fn scale(n: u32, x: &mut [half::bf16]); } => "`x` has `bf16`, but C++ has `__half`";
        { #[link_name = "ops::scale<int, 3>"] fn scale(n: u32, x: &mut [i32]); } => "Source::instantiate";
        { fn saxpi(); } => "no kernel `saxpi`", "did you mean `saxpy`";
        { fn first(x: &mut [i32], value: i32); } => "overloaded", "#[link_name = \"first(int*, int)\"]";
        { #[link_name = "first(float*, Bits)"] fn first(x: &mut [f32], value: u32); } => "`Bits` is a union";
        { fn pairs(x: &[u32], steps: &[Affine], out: &mut [f32]); } => "__half2` has `__half` in `x`";
        { fn pairs(x: &[[half::f16; 2]], steps: &[Swapped], out: &mut [f32]); } => "`steps[0].factor` is at offset 4";
        { fn pairs(x: &[[half::f16; 2]], steps: &[Unseen], out: &mut [f32]); } => "cannot be seen";
        { fn apply(job: Affine); } => "does not fit `Job` (size 24, alignment 8)";
        { fn apply(job: IntegerJob<'_>); } => "float4` has `float` in `x`";
        { fn apply(job: ReadOnlyJob<'_>); } => "`job.to` is read-only";
        { #[launch(grid = 1)] fn squares(out: &mut [i32]); } => "give their size too";
        { static SQUARES: [u32; 3]; } => "use `i32`";
        { static SQUARES: [i32; 4]; } => "does not fit `const int[3]`";
        { static mut SQUARES: [i32; 3]; } => "remove `mut`";
        { static launches: u32; } => "no variable `launches`", "`ops::launches`";
        { fn saxpi(); fn sly(x: &[i32]); } => "in `saxpi`", "in `sly`";
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn tables_tensor_maps_and_small_floats_are_checked() -> TestResult {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct F8E4M3(u8);
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct F8E5M2(u8);

    let text = "#include <cuda_fp8.h>
        struct __align__(64) CUtensorMap_st { unsigned long long opaque[16]; };
        __global__ void rows(const float4* const* from, int* const* to) {}
        __global__ void loose(float** rows) {}
        __global__ void flat(const float* x) {}
        __global__ void tile(const __grid_constant__ CUtensorMap_st map, const __nv_fp8_e4m3* x) {}";
    let compiled = compile(&Source::new("kernels.cu", text))?;
    #[cuda_driver::kernels(Right)]
    unsafe extern "C" {
        fn rows(
            #[unchecked_fields]
            #[aligned(16)]
            from: &[&[[f32; 4]]],
            to: &mut [&mut [i32]],
        );
        fn loose(#[read_only] rows: &[&[f32]]);
        fn tile(map: &TensorMap<'_, f32>, x: &[F8E4M3]);
    }
    compiled.check::<Right>()?;
    refused! {
        compiled,
        { fn rows(#[unchecked_fields] from: &[&[[f32; 4]]], to: &mut [&mut [i32]]); } => "#[aligned(16)]";
        { fn rows(#[unchecked_fields] #[aligned(16)] from: &[&[[f32; 4]]], to: &[&[i32]]); } => "`to` is read-only";
        { fn rows(#[unchecked_fields] #[aligned(16)] from: &[&[[f32; 4]]], to: &mut [&mut [f32]]); } => "use `i32`";
        { fn loose(rows: &mut [&mut [f32]]); } => "may write through `float**`";
        { fn flat(x: &[&[f32]]); } => "a table of pointers";
        { fn tile(map: &TensorMap<'_, f32>, x: &[F8E5M2]); } => "`x` has `F8E5M2`";
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn what_macros_write_is_checked_too() -> TestResult {
    #[derive(Param)]
    #[repr(C)]
    struct Span {
        scale: f64,
        low: i32,
        high: i32,
    }
    #[cuda_driver::kernels(Spans)]
    unsafe extern "C" {
        safe fn width_i32(span: Span);
    }
    // `high` lies where padding would.
    let text = r#"
        #define SPAN(name) struct Span_##name { double scale; int low __align__(8); LAST; };
        #define KERNEL(name) extern "C" __global__ void width_##name(Span_##name span) {}
        namespace spans { SPAN(i32) KERNEL(i32) }"#;
    let source = Source::new("spans.cu", text);
    compile(&source.clone().define("LAST", "int high"))?.check::<Spans>()?;
    let wrong = compile(&source.define("LAST", "float high"))?.check::<Spans>();
    assert_fails(
        wrong,
        ErrorKind::InvalidImage,
        &["`span.high` has another type"],
    );
    Ok(())
}

#[cuda_test(no_driver)]
fn the_same_declaration_is_judged_anew_for_each_define() -> TestResult {
    #[cuda_driver::kernels(Fill)]
    unsafe extern "C" {
        fn fill(x: &mut [i64]);
    }
    let source = Source::new("fill.cu", "static __global__ void fill(T* x) { *x = 1; }");
    compile(&source.clone().define("T", "long long"))?.check::<Fill>()?;
    let wrong = compile(&source.define("T", "double"))?.check::<Fill>();
    assert_fails(wrong, ErrorKind::InvalidImage, &["fill(double*)"]);
    Ok(())
}
