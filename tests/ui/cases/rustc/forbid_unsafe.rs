#![forbid(unsafe_code)]

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

fn main() {}
