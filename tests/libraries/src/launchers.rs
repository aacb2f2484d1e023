use std::ffi::c_char;

use cuda_driver::sys::CUstream;

type Status = i32;

#[cuda_driver::functions(Launchers, file = "sources/launchers.cu", status = Status, message = describe)]
unsafe extern "C" {
    /// `y = a * x`
    pub safe fn scale(
        #[len(x, y)] n: i32,
        a: f32,
        x: &[f32],
        y: &mut [f32],
        #[stream] stream: CUstream,
    ) -> Status;

    safe fn describe(status: Status) -> *const c_char;

    #[requires(n > 0)]
    pub safe fn scale_twice(
        #[len(x)] n: i32,
        a: f32,
        x: &mut [f32],
        #[stream] stream: i64,
    ) -> Status;

    pub safe fn launch_too_wide(#[stream] stream: CUstream) -> Status;
}
