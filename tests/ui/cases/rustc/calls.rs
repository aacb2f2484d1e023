use cuda_driver::{DeviceBuffer, Stream};

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);

    #[link_name = "saxpy"]
    #[launch(threads = n)]
    fn not_vouched_for(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);

    #[link_name = "saxpy"]
    #[launch(threads = n)]
    safe fn raw(#[len(y)] n: i32, a: f32, x: *const f32, y: &mut [f32]);

    static counter: u32;
}

#[cuda_driver::kernels(Other)]
unsafe extern "C" {}

fn aliased(kernels: &Kernels, stream: &Stream, y: &mut DeviceBuffer<f32>) {
    _ = kernels.saxpy(stream, 1.0, y, y);
}

fn needs_unsafe(kernels: &Kernels, stream: &Stream, x: &DeviceBuffer<f32>, y: &mut DeviceBuffer<f32>) {
    _ = kernels.not_vouched_for(stream, 1.0, x, y);
    _ = kernels.raw(stream, 1.0, std::ptr::null(), y);
    _ = kernels.counter();
    _ = Kernels::load_image(stream.context(), b"");
}

fn another_blocks_module(other: Other) -> Kernels {
    Kernels(other.0)
}

fn main() {}
