use std::ffi::c_void;

use cuda_driver::Handle;
use cuda_driver::sys::CUstream;

#[derive(cuda_driver::Param)]
#[repr(C)]
struct Extent {
    width: i32,
    height: i32,
}

#[cuda_driver::functions(Library, header = "kernels/library.h")]
unsafe extern "C" {
    #[link_name = "attend"]
    fn wrong_integer(n: usize, q: &[f32], out: &mut [f32], #[stream] stream: CUstream) -> i32;

    #[link_name = "attend"]
    fn output_is_shared(n: i32, q: &[f32], out: &[f32], #[stream] stream: CUstream) -> i32;

    #[link_name = "attend"]
    fn no_result(n: i32, q: &[f32], out: &mut [f32], #[stream] stream: CUstream);

    #[link_name = "attend"]
    fn wrong_result(n: i32, q: &[f32], out: &mut [f32], #[stream] stream: CUstream) -> f32;

    #[link_name = "attend"]
    fn stream_in_another_place(n: i32, #[stream] q: CUstream, out: &mut [f32], stream: &mut [u8]) -> i32;

    #[link_name = "transform"]
    fn plan_as_memory(plan: &mut [u8], factor: &f32, data: &mut [c_void], #[stream] stream: i64);

    #[link_name = "transform"]
    fn wrong_reference(plan: &mut Handle<*mut c_void>, factor: &f64, data: &mut [u8], #[stream] stream: i64);

    #[link_name = "transform"]
    fn too_few(plan: &mut Handle<*mut c_void>, factor: &f32);

    #[link_name = "transform"]
    fn by_value(plan: &mut Handle<*mut c_void>, factor: f32, data: &mut [u8], #[stream] stream: i64);

    fn measure() -> Extent;

    fn adopt(owner: usize);

    fn descibe(status: i32) -> *const u8;
}

#[cuda_driver::functions(Unread, header = "kernels/other.h")]
unsafe extern "C" {}

fn main() {}
