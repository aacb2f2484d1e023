//! Right declarations for `kernels/members.cu`. That this compiles is the test; `cases/rustc` has the wrong ones.
#![allow(dead_code, reason = "nothing is launched")]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{NoUninit, Pod, Zeroable};
use cuda_driver::{AsView, DeviceBuffer, Param, View, ViewMut};

macro_rules! params {
    ($($item:item)*) => { $(#[derive(Param)] #[repr(C)] $item)* };
}
macro_rules! elements {
    ($($item:item)*) => { params! { $(#[derive(Clone, Copy, Pod, Zeroable)] $item)* } };
}

/// Stands for another crate's type.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Foreign(f32, f32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
struct Float4([f32; 4]);

#[derive(Clone, Copy, NoUninit)]
#[repr(i32)]
enum Act {
    None,
}

#[derive(Clone, Copy, Param, Pod, Zeroable)]
#[repr(transparent)]
struct Pixels(i32);

const LAST: usize = 1;
const TABLE: [i32; 2] = [0, 9];

type Particles<'a> = View<'a, Particle>;

elements! {
    struct Particle { x: f32, y: f32, id: i32 }
    struct Window { size: i32, pad: i32, alpha: f64, stride: i32, _pad: i32 }
    struct Flexible { n: i32, rest: [f32; 0] }
}

params! {
    struct Ax<T: Pod> { a: T, n: i32 }
    struct AxOfArray<T: Pod> { a: [T; 4], n: i32 }
    struct Span<'a, T: Pod> { data: View<'a, T>, len: usize }
    struct Borrowed<'a, V: AsView<f32> + ?Sized> { data: Option<&'a V>, len: usize }
    struct Aliased<'a> { data: Particles<'a>, len: usize }
    struct Nesting<'a, T: Pod> { a: Span<'a, T>, n: i32 }
    struct Holding<P: Param> { a: P, n: i32 }
    struct Repeated<P: Param, const N: usize>([P; N]);
    struct TwoLifetimes<'a, 'b, T: Pod>(View<'a, T>, View<'b, T>);
    struct Marked<T: Pod, Unit: 'static> { width: T, height: T, unit: PhantomData<Unit> }
    struct Dims { width: Pixels, height: Pixels }
    struct Node<T: Pod> { value: T, next: *mut Node<T>, data: *mut c_void }
    struct Pair<A: Pod, B: Pod> { a: A, b: B }
    struct Two { p: Pair<i32, f32>, q: Pair<f32, i32> }
    struct Conv { r#in: Dims, out: [i32; 2], pad: u8, act: Act, alpha: f64 }
    struct Cased { rows: i32, n: i32 }
    struct Deep { base: Dims, depth: i32 }
    struct Rows<'a> { rows: View<'a, [f32; 4]> }
    struct Wave<C: Pod, T: Pod> { #[unchecked_fields] amplitude: C, frequency: T, k: i32 }
    struct Tagged<'a> { tag: Act, #[unchecked_fields] real: f32, to: ViewMut<'a, f32> }
}

// 300 fields, a name of 160 characters, and an array of a million elements.
include!(concat!(env!("OUT_DIR"), "/large.rs"));

#[cuda_driver::kernels(Kernels, file = "kernels/members.cu")]
unsafe extern "C" {
    fn ax(p: Ax<f32>);
    fn ax_half(p: Ax<half::f16>);
    #[requires(p[0] > 0, p[LAST] > 0, p[LAST - 1] < TABLE[1])]
    #[link_name = "dims"]
    fn indexed(p: [i32; 2]);
    fn ax_array(p: AxOfArray<f32>);
    fn floats(p: Span<'_, f32>);
    #[link_name = "floats"]
    fn borrowed(p: Borrowed<'_, Arc<DeviceBuffer<f32>>>);
    #[link_name = "floats"]
    fn dynamic(p: Borrowed<'_, dyn AsView<f32>>);
    fn particles(p: Span<'_, Particle>);
    #[link_name = "particles"]
    fn aliased(p: Aliased<'_>);
    fn spans(p: Nesting<'_, Particle>);
    #[link_name = "spans"]
    fn holding(p: Holding<Span<'_, Particle>>);
    fn dims(p: Marked<i32, String>);
    #[link_name = "dims"]
    fn repeated(p: Repeated<Pixels, 2>);
    fn step(p: *mut Particle);
    #[link_name = "step"]
    fn untyped(p: *mut c_void);
    fn scalars(n: Pixels, x: &[f32], rows: &[[f32; 4]]);
    #[link_name = "scalars"]
    fn with_enum(n: Act, #[unchecked_fields] x: &[[u8; 4]], rows: &[[[f32; 2]; 2]]);
    fn list(p: Node<f32>);
    fn two(p: Two);
    fn lookalikes(point: [u32; 2], one: f32);
    fn vectors(value: Float4, x: &[[f32; 4]], y: &mut [Foreign]);
    fn conv(p: Conv);
    fn prefixed(p: Dims);
    fn named(windows: &[Window], cased: Cased);
    fn deep(p: Deep);
    fn unusual(x: &[Flexible], rows: Rows<'_>);
    fn wave(p: Wave<Foreign, f32>);
    fn tagged(p: Tagged<'_>);
    // As the error in `cases/macro/local_types.rs` suggests.
    #[link_name = "each<local()::Local>"]
    fn each(#[unchecked_fields] x: &[u8], #[unchecked_fields] f: [u32; 2]);
    fn large(p: &[Large]);
    static W: [[f32; 3]; 2];
    static CORNERS: [[f32; 4]; 2];
}

#[cuda_driver::kernels(Flat, file = "kernels/members.cu")]
unsafe extern "C" {
    static W: [f32; 6];
    #[unchecked_fields]
    static CORNERS: [Foreign; 4];
}
