use bytemuck::{NoUninit, Pod, Zeroable};
use cuda_driver::{Param, View, ViewMut};

macro_rules! params {
    ($($item:item)*) => { $(#[derive(Param)] #[repr(C)] $item)* };
}
macro_rules! pods {
    ($($item:item)*) => { $(#[derive(Clone, Copy, Pod, Zeroable)] #[repr(C)] $item)* };
}

pods! {
    struct Metres(f32);
    struct Foreign(f32, f32);
    #[derive(Param)]
    struct Particle { id: i32, position: [f32; 2] }
    #[derive(Param)]
    struct Short { x: f32, y: f32 }
}

#[derive(Clone, Copy, NoUninit)]
#[repr(u8)]
enum Narrow {
    None,
}

type Words<'a> = View<'a, u32>;

params! {
    struct Ax<T: Pod> { a: T, n: i32 }
    struct AxOfArray<T: Pod> { a: [T; 4], n: i32 }
    struct Span<'a, T: Pod> { data: View<'a, T>, len: usize }
    struct Nesting<'a, T: Pod> { a: Span<'a, T>, n: i32 }
    struct Aliased<'a> { data: Words<'a>, len: usize }
    struct InMetres { width: Metres, height: Metres }
    struct Node { value: f32, next: *mut Particle, data: *mut u8 }
    struct Pair<A: Pod, B: Pod> { a: A, b: B }
    struct Two { p: Pair<i32, f32>, q: Pair<i32, f32> }
    struct Dims { width: i32, height: i32 }
    struct Swapped { height: i32, width: i32 }
    struct Conv<D: Param, A: NoUninit> { r#in: Dims, out: D, pad: u8, act: A, alpha: f64 }
    struct FlatConv { height: i32, width: i32, out: Dims, pad: u8, act: i32, alpha: f64 }
    struct NarrowConv { r#in: Dims, out: Dims, pad: u8, act: Narrow, alpha: f64 }
    struct SingleConv { r#in: Dims, out: Dims, pad: u8, act: i32, alpha: f32 }
    struct Longer { width: i32, height: i32, depth: i32 }
    struct Deep { base: Swapped, depth: i32 }
    struct Wave { #[unchecked_fields] amplitude: Foreign, k: i32, frequency: f32 }
    struct Tagged<'a> { tag: i32, real: f32, to: ViewMut<'a, f32> }
}

#[cuda_driver::kernels(Generic, file = "kernels/members.cu")]
unsafe extern "C" {
    fn ax(p: Ax<i32>);
    #[link_name = "ax"]
    fn unseen(p: Ax<Metres>);
    fn ax_half(p: Ax<half::bf16>);
    fn ax_array(p: AxOfArray<u32>);
    fn floats(p: Span<'_, i32>);
    #[link_name = "floats"]
    fn aliased(p: Aliased<'_>);
    fn particles(p: Span<'_, Short>);
    fn spans(p: Nesting<'_, Particle>);
}

#[cuda_driver::kernels(Unseen, file = "kernels/members.cu")]
unsafe extern "C" {
    fn dims(p: InMetres);
    fn scalars(n: Metres, x: &[f32], rows: &[[u32; 4]]);
    fn lookalikes(point: Foreign, one: Metres);
    fn wave(p: Wave);
    fn tagged(p: Tagged<'_>);
    #[link_name = "each<local()::Local>"]
    safe fn each(x: &[u8], #[unchecked_fields] f: [u32; 2]);
}

#[cuda_driver::kernels(Misplaced, file = "kernels/members.cu")]
unsafe extern "C" {
    fn step(p: *mut Particle);
    fn list(p: Node);
    fn two(p: Two);
    fn prefixed(p: Swapped);
    fn conv(p: Conv<Swapped, i32>);
    #[link_name = "conv"]
    fn flat(p: FlatConv);
    fn deep(p: Deep);
    static W: [[f32; 2]; 3];
}

#[cuda_driver::kernels(Sizes, file = "kernels/members.cu")]
unsafe extern "C" {
    fn conv(p: NarrowConv);
    #[link_name = "conv"]
    fn single(p: SingleConv);
    fn dims(p: Longer);
    fn act(act: Narrow);
    fn vectors(value: [f32; 4], x: &[[f32; 4]], y: &mut [Foreign]);
}

fn main() {}
