#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    #[link_name = "saxpy"]
    fn usize_for_int(n: usize, a: f32, x: &[f32], y: &mut [f32]);
    #[link_name = "saxpy"]
    fn f64_for_float(n: i32, a: f64, x: &[f32], y: &mut [f32]);
    #[link_name = "saxpy"]
    fn unsigned_for_int(n: u32, a: f32, x: &[f32], y: &mut [f32]);
    #[link_name = "saxpy"]
    fn one_too_few(n: i32, a: f32, x: &[f32]);
    #[link_name = "saxpy"]
    fn one_too_many(n: i32, a: f32, x: &[f32], y: &mut [f32], extra: u8);
    #[link_name = "saxpy"]
    fn wrong_elements(n: i32, a: f32, x: Option<&[i32]>, y: &mut [f32]);
    #[link_name = "saxpy"]
    fn integer_for_pointer(n: i32, a: f32, x: u64, y: &mut [f32]);
    #[link_name = "saxpy"]
    fn shared_for_written(n: i32, a: f32, x: &[f32], y: &[f32]);
    #[link_name = "ops::scale<float>"]
    fn pointer_for_size(n: &[u64], x: &mut [f32]);
    #[link_name = "halves"]
    fn bf16_for_half(x: &mut [half::bf16], flag: i32);

    #[link_name = "saxpy"]
    fn vouched_for(n: i32, a: f32, x: &mut [f32], #[read_only] y: &[f32]);
    #[cfg(false)]
    fn removed(n: usize);
}

fn main() {}
