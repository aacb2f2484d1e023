use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Unaligned([f32; 4]);

#[derive(cuda_driver::Param)]
#[repr(C)]
struct Job(*const f32, *mut f32);

type Real = f32;

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    fn pairs(first: Unaligned, rest: &[Unaligned]);
    fn saxpy(n: Real, a: Real, x: &[[Real; 2]], y: &mut [Real]);
    safe fn run(job: Job);
    static table: [f32; 5];
}

fn main() {}
