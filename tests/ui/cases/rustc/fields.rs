use bytemuck::{Pod, Zeroable};
use cuda_driver::{Param, View, ViewMut};

include!(concat!(env!("OUT_DIR"), "/with_ptx.rs"));

#[derive(Clone, Copy, Param, Pod, Zeroable)]
#[repr(C)]
struct Affine(f32, u32);

#[derive(Clone, Copy, Param, Pod, Zeroable)]
#[repr(C)]
struct Swapped(u32, f32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Unseen(f32, u32);

#[derive(Param)]
#[repr(C)]
struct Transposed {
    column_count: i32,
    rows: i32,
}

macro_rules! outer {
    ($($name:ident($tag:ty, $step:ty, $more:ty, $to:ty);)*) => {$(
        #[derive(Param)]
        #[repr(C)]
        struct $name<'a> {
            tag: $tag,
            steps: [$step; 2],
            more: $more,
            to: $to,
        }
    )*};
}

outer! {
    Nested(u8, Swapped, View<'a, Affine>, ViewMut<'a, f32>);
    Pointee(u8, Affine, View<'a, Swapped>, ViewMut<'a, f32>);
    Constness(u8, Affine, View<'a, Affine>, View<'a, f32>);
    Element(u8, Affine, View<'a, Affine>, ViewMut<'a, i32>);
    Number(u8, Affine, View<'a, Affine>, u64);
    Wider(u16, Affine, View<'a, Affine>, ViewMut<'a, f32>);
}

#[derive(Param)]
#[repr(C)]
struct Shifted<'a>(u8, [u16; 7], View<'a, u8>, View<'a, Affine>, ViewMut<'a, f32>);

#[derive(Param)]
#[repr(C)]
struct Job<'a> {
    from: View<'a, f32>,
    to: ViewMut<'a, f32>,
}

#[derive(Param)]
#[repr(C)]
struct SharedJob<'a> {
    from: View<'a, f32>,
    to: View<'a, f32>,
}

#[cuda_driver::kernels(Kernels, file = "kernels/signatures.cu")]
unsafe extern "C" {
    fn affine(step: Swapped, steps: &[Swapped]);
    #[link_name = "affine"]
    fn unseen(step: Unseen, steps: &[Unseen]);
    fn sized(size: Transposed);
    #[link_name = "outer"]
    fn nested(job: Nested<'_>);
    #[link_name = "outer"]
    fn pointee(job: Pointee<'_>);
    #[link_name = "outer"]
    fn constness(job: Constness<'_>);
    #[link_name = "outer"]
    fn element(job: Element<'_>);
    #[link_name = "outer"]
    fn number(job: Number<'_>);
    #[link_name = "outer"]
    fn wider(job: Wider<'_>);
    #[link_name = "outer"]
    fn shifted(job: Shifted<'_>);
    fn hidden(either: [i32; 1], flags: &[[u32; 1]]);
    fn sneaky(x: &mut [f32], job: Job<'_>);
    static current: Swapped;
}

with_checked_ptx! {
    Checked;
    fn first_four_of(job: SharedJob<'_>);
}

fn main() {}
