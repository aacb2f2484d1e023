include!(concat!(env!("OUT_DIR"), "/with_ptx.rs"));

with_ptx! {
    Kernels;
    fn saxpy(n: usize, a: i32, x: f64, y: &mut [f32]);
    fn shape();
    fn through_shared(words: &[u32], out: &mut [u32]);
}

fn main() {}
