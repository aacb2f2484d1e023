use cuda_driver::sys::CUstream;
use cuda_driver::{DeviceBuffer, Group, Param, Stream, ViewMut};

#[derive(Param)]
#[repr(C)]
struct Job<'a> {
    to: ViewMut<'a, f32>,
}

#[cuda_driver::functions(Wrong, library = "libwrong.so")]
unsafe extern "C" {
    fn narrow_stream(#[stream] stream: i32);

    safe fn writes_through_a_shared_borrow(job: &Job<'_>, #[stream] stream: CUstream);

    safe fn views_with_no_stream(job: Job<'_>);

    safe fn owner(text: String);
}

#[cuda_driver::functions(Right, library = "libright.so")]
unsafe extern "C" {
    #[grouped]
    safe fn later(x: &mut [f32], #[stream] stream: CUstream);

    safe fn upload(#[pinned] x: &[f32], #[stream] stream: CUstream);
}

fn a_group_keeps_its_borrows(right: &Right, stream: &Stream, mut x: DeviceBuffer<f32>) {
    let mut group = Group::new();
    right.later(&mut group, stream, &mut x).unwrap();
    drop(x);
    drop(group);
}

fn only_pinned_memory_will_do(right: &Right, stream: &Stream) {
    right.upload(stream, &[1.0_f32]).unwrap();
}

fn main() {}
