//! What the macro suggests in `cases/macro/suggestions.rs`, pasted as it is.
#![allow(dead_code, reason = "nothing is launched")]

include!(concat!(env!("OUT_DIR"), "/with_ptx.rs"));

#[rustfmt::skip]
mod pasted {
    #[cuda_driver::kernels(Empty, file = "kernels/undeclared.cu")]
    unsafe extern "C" {
        fn blend(n: i32, weight: f32, r#in: &[f32], out: &mut [f32]);
        fn draw(scene: Scene<'_>, origin: cuda_driver::vector::Float2, colours: &[cuda_driver::vector::Float4], #[unchecked_fields] bits: [u32; 1], arg5: i32);
        fn gather(rows: &[&[f32]], results: &mut [&mut [f32]], #[read_only] more: &mut [&mut [f32]]);
        #[link_name = "ops::fill<int>"] fn fill_int(value: i32, to: &mut [i32]);
        #[link_name = "load(int*)"] fn load2(ints: &mut [i32]);
        #[link_name = "load(float*)"] fn load3(floats: &mut [f32]);
    }
    #[derive(Clone, Copy, cuda_driver::Param, bytemuck::Pod, bytemuck::Zeroable)] #[repr(C)] struct Particle { x: f32, _padding: [u8; 4], mass: f64, alive: u8, _padding2: [u8; 7] }
    #[derive(cuda_driver::Param)] #[repr(C)] struct Scene<'a> { particles: cuda_driver::View<'a, Particle>, out: cuda_driver::ViewMut<'a, f32>, corner: cuda_driver::vector::Float4, wrap: bool, r#type: i32 }

    #[cuda_driver::kernels(Begun, file = "kernels/undeclared.cu")]
    unsafe extern "C" {
        pub safe fn blend(n: i32, weight: f32, r#in: &[f32], out: &mut [f32]);
    }

    #[cuda_driver::kernels(Swapped, file = "kernels/undeclared.cu")]
    unsafe extern "C" {
        #[launch(threads = count)]
        safe fn blend(#[len(out)] count: i32, weight: f32, r#in: &[f32], #[aligned(16)] out: &mut [f32]);
    }

    with_triton! { Triton;
        #[launch(grid = 1)]
        fn copy(x: &[f32], y: &mut [f32], n: i32, global_scratch: Option<&mut [u8]>, profile_scratch: Option<&mut [u8]>);
    }
}

#[test]
fn every_suggestion_is_among_those_that_compile_here() {
    let lines = include_str!("../cases/macro/suggestions.stderr").lines();
    let code = lines.map(|it| it.trim().trim_start_matches("this would match: "));
    let suggestions =
        Vec::from_iter(code.filter(|it| !it.contains('|') && it.ends_with([';', '}'])));
    assert_eq!(suggestions.len(), 12);
    for suggestion in suggestions {
        assert!(
            include_str!("suggested.rs").contains(suggestion),
            "{suggestion}"
        );
    }
}
