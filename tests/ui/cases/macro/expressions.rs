#[cuda_driver::kernels(Kernels)]
unsafe extern "C" {
    #[launch(blocks = 1)]
    fn unknown_key();
    #[launch(block = 1, block = 2)]
    fn repeated_key();
    #[launch(threads = 1, grid = 1, block = 1)]
    fn threads_and_grid();
    #[launch(threads = (1, 2, 3, 4))]
    fn four_axes();
    #[launch(threads = x)]
    fn slice_for_number(x: &[f32]);
    #[launch(threads = n > 0)]
    fn condition_for_number(n: i32);
    #[launch(threads = n, shared_bytes = 4 * block.x)]
    fn geometry_too_early(n: i32);
    #[requires(x.len())]
    fn number_for_condition(x: &[f32]);
    #[requires(x.len() >= n as usize)]
    fn cast(n: i32, x: &[f32]);
    #[requires(n.pow(2) > 0)]
    fn unknown_method(n: i32);
    #[requires(n & 1 == 0)]
    fn unknown_operator(n: i32);
    #[requires(n > 0.5)]
    fn float(n: i32);
    #[requires(x[0] > 0)]
    fn element(x: &[i32]);
    #[requires(!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!flag)]
    fn too_deep(flag: bool);
}

#[cuda_driver::kernels(Indexing)]
unsafe extern "C" {
    #[requires(shape[axis] > 0)]
    fn chosen(axis: usize, shape: [i32; 3]);
}

fn main() {}
