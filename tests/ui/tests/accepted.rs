//! Declarations that are right although they do not mirror the C++. That this compiles is most of the test.
#![allow(dead_code, reason = "nothing is launched")]

use bytemuck::{Pod, Zeroable};
use cuda_driver::{DeviceBuffer, Param, View, ViewMut};

#[derive(Clone, Copy, Param, Pod, Zeroable)]
#[repr(C)]
struct OtherNames {
    scale: f32,
    shift: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Unseen([u32; 2]);

#[derive(Param)]
#[repr(C)]
struct Flattened<'a> {
    tag: u8,
    padding: [u8; 3],
    first: OtherNames,
    factor: f32,
    offset: u32,
    more: Option<&'a DeviceBuffer<OtherNames>>,
    #[read_only]
    to: View<'a, f32>,
}

#[derive(Param)]
#[repr(C)]
struct Mutable<'a>([ViewMut<'a, f32>; 2]);

#[derive(Param)]
#[repr(C)]
struct Raw(*const f32, *mut std::ffi::c_void);

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    fn affine(step: OtherNames, steps: &[OtherNames]);
    #[link_name = "affine"]
    fn vouched(#[unchecked_fields] step: Unseen, #[unchecked_fields] steps: &[Unseen]);
    fn sized(size: [i32; 2]);
    fn outer(job: Flattened<'_>);
    fn run(job: Raw);
    fn hidden(#[unchecked_fields] either: [i32; 1], #[unchecked_fields] flags: &[[u32; 1]]);
    fn sneaky(#[read_only] x: &[f32], job: Mutable<'_>);
    #[launch(grid = 1, block = 1, shared_bytes = 0)]
    fn tiled(v: &mut [i32]);
    #[link_name = "apply<negate>"]
    safe fn apply(x: &[f32], y: &mut [f32]);
    fn twin(x: &[f32]);
    static current: OtherNames;
}

/// Format 1 records no members, so size and alignment are all that a struct needs.
#[cuda_driver::kernels(FirstRelease, file = "kernels/blas.cu")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
    #[link_name = "scale<real>"]
    safe fn scale(x: &mut [f32], range: Unseen);
}

#[test]
fn a_struct_is_laid_out_as_c_would() {
    let layout = <Flattened<'_> as Param>::LAYOUT;
    assert!(layout.is(40, 8) && !layout.has_raw_pointer());
}
