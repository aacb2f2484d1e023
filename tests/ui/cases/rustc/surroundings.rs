#[allow(non_camel_case_types)]
type f32 = u8;

fn changes() -> usize {
    std::process::id() as usize
}

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    #[launch(threads = changes())]
    fn saxpy(n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

fn main() {}
