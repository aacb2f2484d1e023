use cuda_driver::sys::CUstream;

#[cuda_driver::functions(Wrong, status = i32, message = missing)]
unsafe extern "C" {
    fn no_stream(x: &mut [f32]);

    #[launch(threads = 1)]
    fn launched(#[stream] stream: CUstream);

    fn generic<T>(x: &[T], #[stream] stream: CUstream);

    fn text(name: &str);

    fn array(shape: [i32; 4]);

    fn both(#[pinned] #[host] x: &[f32], #[stream] stream: CUstream);

    fn pinned_number(#[pinned] x: &f32);

    fn computed_reference(n: i32, #[value(&(n as f32))] alpha: &f32);

    fn size_of_a_view(#[value(size_of_val(&x))] n: usize, x: &[f32], #[stream] stream: CUstream);

    fn fixed_slice(#[value(0)] x: &[f32], #[stream] stream: CUstream);

    #[grouped]
    fn later(#[stream] stream: CUstream) -> f32;

    fn load();

    static VARIABLE: f32;
}

#[cuda_driver::functions(Both, file = "a.cu", library = "liba.so")]
unsafe extern "C" {}

#[cuda_driver::functions(Unknown, ptx = "a.ptx")]
unsafe extern "C" {}

fn main() {}
