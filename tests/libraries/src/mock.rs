use std::ffi::{CStr, c_char, c_void};

use cuda_driver::sys::CUstream;
use cuda_driver::{Handle, Param, View, ViewMut};

type Status = i32;

#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Counter(pub *mut c_void);

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Debug, Param)]
#[repr(C)]
pub struct Large<'a> {
    pub tag: i8,
    pub from: View<'a, u32>,
    pub to: [ViewMut<'a, u32>; 2],
    pub count: f64,
}

#[derive(Debug, Param)]
#[repr(C)]
pub struct FloatFirst<'a> {
    pub values: [f32; 2],
    pub to: ViewMut<'a, u32>,
}

#[derive(Debug, Param)]
#[repr(C)]
pub struct FloatLast<'a> {
    #[aligned(8)]
    pub to: ViewMut<'a, u32>,
    pub value: f64,
}

#[derive(Debug, Param)]
#[repr(C)]
pub struct Mixed<'a> {
    pub to: ViewMut<'a, u32>,
    pub a: f32,
    pub b: i32,
}

#[derive(Debug, Param)]
#[repr(C)]
pub struct Single<'a> {
    pub to: ViewMut<'a, u32>,
}

#[derive(Debug, PartialEq, Param)]
#[repr(C)]
pub struct Pair {
    pub a: f32,
    pub b: f32,
}

#[cuda_driver::functions(Mock, file = "sources/mock.cpp", status = Status, message = mock_describe)]
unsafe extern "C" {
    #[link_name = "mock_use_driver"]
    pub fn use_driver(fill: *mut c_void, copy: *mut c_void);

    safe fn mock_describe(status: Status) -> *const c_char;

    #[link_name = "mock_copy"]
    pub safe fn copy(
        #[len(from, to)] n: usize,
        from: &[u32],
        to: &mut [u32],
        #[stream] stream: CUstream,
    ) -> Status;

    #[link_name = "mock_copy"]
    pub safe fn upload(
        #[len(from, to)] n: usize,
        #[pinned] from: &[u32],
        to: &mut [u32],
        #[stream] stream: CUstream,
    ) -> Status;

    #[link_name = "mock_copy"]
    pub safe fn download(
        #[len(from, to)] n: usize,
        from: &[u32],
        #[pinned] to: &mut [u32],
        #[stream] stream: CUstream,
    ) -> Status;

    #[grouped]
    #[link_name = "mock_copy"]
    pub safe fn copy_later(
        #[len(from, to)] n: usize,
        from: &[u32],
        to: &mut [u32],
        #[stream] stream: CUstream,
    ) -> Status;

    #[link_name = "mock_fill"]
    #[requires(n > 0, value < 100)]
    pub safe fn fill(
        #[len(to)] n: i32,
        value: u32,
        to: &mut [u32],
        #[stream] stream: *mut c_void,
    ) -> Status;

    #[link_name = "mock_fill"]
    pub safe fn fill_with_length(
        #[len(to)] n: i32,
        #[value(n)] value: u32,
        to: &mut [u32],
        #[stream] stream: usize,
    ) -> Status;

    #[link_name = "mock_fill"]
    #[requires(n >= 0, n <= to.len())]
    pub safe fn fill_with_square(
        n: i32,
        #[value(n * n * 1_000_000_000 + to.len())] value: u32,
        to: &mut [u32],
        #[stream] stream: usize,
    ) -> Status;

    #[link_name = "mock_copy_bytes"]
    pub safe fn copy_all(
        from: &[c_void],
        to: &mut [c_void],
        #[len(from, to)] bytes: usize,
        #[stream] stream: i64,
    ) -> Status;

    #[link_name = "mock_copy_bytes"]
    pub fn copy_bytes(
        from: &[c_void],
        to: &mut [c_void],
        bytes: usize,
        #[stream] stream: i64,
    ) -> Status;

    #[link_name = "mock_copy_bytes"]
    pub fn copy_from_address(
        from: *const c_void,
        to: &mut [u32],
        #[value(4)] bytes: usize,
        #[stream] stream: i64,
    ) -> Status;

    #[link_name = "mock_fill_quads"]
    #[requires(to.len() == 1)]
    pub safe fn fill_quads(
        #[unchecked_fields] to: &mut [[u32; 4]],
        #[stream] stream: u64,
    ) -> Status;

    #[link_name = "mock_fill_and_fail"]
    #[requires(!to.is_empty())]
    pub safe fn fill_and_fail(to: &mut [u32], #[stream] stream: CUstream) -> Status;

    #[link_name = "mock_everything"]
    #[requires(to.len() == 1)]
    pub safe fn everything(
        factor: &u32,
        #[host] terms: &[i16],
        #[len(terms)] count: i32,
        text: &CStr,
        maybe: Option<&f32>,
        unused: Option<&[u32]>,
        direction: Direction,
        negate: bool,
        pair: Pair,
        length: &mut usize,
        to: &mut [u32],
        #[stream] stream: CUstream,
    ) -> i64;

    #[link_name = "mock_swap"]
    pub safe fn swap(pair: Pair) -> Pair;

    #[link_name = "mock_large"]
    pub fn large(before: i32, job: Large<'_>, after: i32, #[stream] stream: CUstream) -> Status;

    #[link_name = "mock_large_by_reference"]
    #[requires(job.from.len() == job.to[0].len())]
    pub fn large_by_reference(job: &mut Large<'_>, #[stream] stream: CUstream) -> Status;

    #[link_name = "mock_small"]
    pub fn small(
        a: FloatFirst<'_>,
        between: f32,
        b: FloatLast<'_>,
        c: Mixed<'_>,
        d: Single<'_>,
        #[stream] stream: CUstream,
    ) -> Status;

    #[link_name = "mock_create"]
    pub safe fn create() -> Counter;

    #[link_name = "mock_destroy"]
    pub fn destroy(counter: *mut c_void);

    #[link_name = "mock_bind"]
    pub fn bind(counter: *mut c_void, stream: *mut c_void, workspace: *mut u32);

    #[link_name = "mock_relay"]
    #[requires(from.len() == 1, to.len() == 1)]
    pub safe fn relay(counter: &mut Handle<Counter>, from: &[u32], to: &mut [u32]) -> Status;

    #[link_name = "mock_call_back"]
    pub fn call_back(
        counter: &Handle<Counter>,
        queue: extern "C" fn(CUstream) -> i32,
        #[stream] stream: CUstream,
    ) -> Status;
}
