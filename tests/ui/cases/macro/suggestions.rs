#![deny(deprecated)]

include!(concat!(env!("OUT_DIR"), "/with_ptx.rs"));

#[cuda_driver::kernels(Empty, file = "kernels/undeclared.cu")]
unsafe extern "C" {}

#[cuda_driver::kernels(Begun, file = "kernels/undeclared.cu")]
unsafe extern "C" {
    pub safe fn blend();
    fn fill();
}

#[cuda_driver::kernels(Swapped, file = "kernels/undeclared.cu")]
unsafe extern "C" {
    #[launch(threads = count)]
    safe fn blend(#[len(out)] count: i32, #[aligned(16)] out: &mut [f32], w: f32);
}

with_triton! { Triton;
    #[launch(grid = 1)]
    fn copy(x: &[f32], y: &mut [f32], n: i32);
}

fn main() {}
