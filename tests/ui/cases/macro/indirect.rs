#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    #[link_name = "tables"]
    fn shared_for_written_rows(from: &[&[Affine]], to: &[&[f32]]);
    #[link_name = "tables"]
    fn wrong_elements(from: &[&[Affine]], to: &mut [&mut [i32]]);
    #[link_name = "tables"]
    fn slice_for_table(from: &[&[Affine]], to: &mut [f32]);
    #[link_name = "saxpy"]
    fn table_for_slice(n: i32, a: f32, x: &[&[f32]], y: &mut [f32]);
    #[link_name = "saxpy"]
    fn map_for_slice(n: i32, a: f32, x: &cuda_driver::TensorMap<'_, f32>, y: &mut [f32]);
    #[link_name = "mapped"]
    fn slice_for_map(map: &[f32], x: &[F8E4M3]);
    #[link_name = "mapped"]
    fn other_fp8(map: &cuda_driver::TensorMap<'_, f32>, x: &[F8E5M2]);

    #[link_name = "tables"]
    fn right_tables(from: &[&[Affine]], to: &mut [&mut [f32]]);
    #[link_name = "mapped"]
    fn right_map(map: &cuda_driver::TensorMap<'_, f32>, x: &[F8E4M3]);
}

#[derive(Clone, Copy, cuda_driver::Param, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Affine {
    factor: f32,
    offset: u32,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct F8E4M3(u8);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct F8E5M2(u8);

fn main() {}
