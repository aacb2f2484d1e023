#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    fn sapxy();
    fn scale();
    fn fill(x: &mut [i32]);
    fn load();

    static tabel: [f32; 4];
    static mut table: [f32; 4];
    static counter: f32;
}

#[cuda_driver::kernels(NotBuilt, file = "kernels/other.cu")]
unsafe extern "C" {}

#[cuda_driver::kernels(Clashing)]
unsafe extern "C" {
    fn conv();
    static CONV: f32;
    #[cfg(any())]
    fn gain();
    static GAIN: f32;
}

fn main() {}
