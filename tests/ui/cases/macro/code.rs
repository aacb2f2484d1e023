include!(concat!(env!("OUT_DIR"), "/with_ptx.rs"));

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    fn sneaky(x: &[f32], #[unchecked_fields] job: [u64; 2]);

    #[launch(grid = 1, block = 1024)]
    safe fn tiled(v: &mut [i32]);

    #[link_name = "apply<negate>"]
    safe fn apply(x: &[u8], y: &[u8]);

    safe fn twin(x: &[f32]);

    #[launch(grid = 4)]
    fn saxpy(n: i32, a: f32, x: &[f32], y: &mut [f32]);

    fn sized(#[aligned(16)] size: [i32; 2]);

    fn halves(#[aligned(12)] x: &mut [u16], flag: bool);
}

with_checked_ptx! {
    Checked;
    safe fn copy4(n: u32, x: &[f32], y: &[f32]);
}

with_required_block! {
    Required;
    #[launch(grid = 4, block = 256)]
    fn block_height(out: &mut [u32]);
}

fn main() {}
