//! The planted bugs. Each declaration is wrong to say `safe`, and each slice is a view in the middle of a buffer.

use cuda_driver::bytemuck::Pod;
use cuda_driver::{DeviceBuffer, Result, Stream, View, ViewMut};

#[cuda_driver::kernels(Kernels, ptx = "kernels/bugs.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    safe fn saxpy(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(threads = n)]
    safe fn shift_left(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(threads = n)]
    safe fn relu(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(threads = rows * columns)]
    safe fn transpose(bug: i32, rows: i32, columns: i32, x: &[f32], y: &mut [f32]);
    #[launch(threads = n)]
    safe fn halve(bug: i32, #[len(x, y)] n: i32, #[read_only] x: &[f32], y: &mut [f32]);
    #[launch(threads = y.len().div_ceil(4))]
    safe fn fill_by_fours(bug: i32, #[len(y)] n: i32, y: &mut [f32]);
    #[launch(threads = n)]
    safe fn histogram(
        bug: i32,
        #[len(x)] n: i32,
        x: &[f32],
        top: f32,
        #[len(counts)] bins: i32,
        counts: &mut [i32],
    );
    #[launch(threads = n)]
    safe fn reverse(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(grid = 1, block = 1)]
    safe fn row_offsets(
        bug: i32,
        #[len(lengths, offsets)] n: i32,
        lengths: &[i32],
        offsets: &mut [i32],
    );
    #[launch(threads = n)]
    safe fn to_upper(bug: i32, #[len(text, upper)] n: i32, text: &[u8], upper: &mut [u8]);
    #[launch(threads = n)]
    safe fn scatter(bug: i32, #[len(slots, x)] n: i32, slots: &[i32], x: &[f32], y: &mut [f32]);
    #[launch(threads = n)]
    safe fn square_root(bug: i32, #[len(x, y)] n: i32, #[read_only] x: &[f32], y: &mut [f32]);
    #[launch(threads = width)]
    safe fn append_key(
        bug: i32,
        #[len(key)] width: i32,
        position: i32,
        capacity: i32,
        key: &[f32],
        cache: &mut [f32],
    );
    #[launch(threads = n)]
    safe fn forward_difference(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(threads = n)]
    safe fn moving_average(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(threads = sums.len())]
    safe fn sum_by_fours(bug: i32, #[len(x)] n: i32, x: &[f32], sums: &mut [f32]);
    #[launch(threads = rows)]
    safe fn row_sums(
        bug: i32,
        #[len(sums)] rows: i32,
        columns: i32,
        matrix: &[f32],
        sums: &mut [f32],
    );
    #[launch(threads = n)]
    safe fn embed(
        bug: i32,
        #[len(y)] n: i32,
        width: i32,
        tokens: &[i32],
        table: &[f32],
        y: &mut [f32],
    );
    #[launch(grid = maxima.len(), block = 256)]
    safe fn block_maxima(bug: i32, #[len(x)] n: i32, x: &[f32], maxima: &mut [f32]);
    #[launch(grid = 1, block = 1)]
    safe fn running_sum(bug: i32, #[len(x, y)] n: i32, x: &[f32], y: &mut [f32]);
    #[launch(grid = 1, block = 1)]
    safe fn control(bug: i32, y: &mut [f32]);
}

/// Elements on each side of a view, which is more than any of the twenty strays.
const MARGIN: usize = 4096;

struct Middle<T>(DeviceBuffer<T>);

impl<T: Pod> Middle<T> {
    fn view(&self) -> View<'_, T> {
        self.0.slice(MARGIN..self.0.len() - MARGIN)
    }

    fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.0.slice_mut(MARGIN..self.0.len() - MARGIN)
    }
}

pub struct Bench {
    pub stream: Stream,
    kernels: Kernels,
}

impl Bench {
    pub fn new(stream: Stream) -> Result<Self> {
        let kernels = Kernels::load(stream.context())?;
        Ok(Self { stream, kernels })
    }

    fn with<T: Pod>(&self, elements: impl IntoIterator<Item = T>) -> Result<Middle<T>> {
        let margin = || std::iter::repeat_n(T::zeroed(), MARGIN);
        let all = Vec::from_iter(margin().chain(elements).chain(margin()));
        self.stream.upload(&all).map(Middle)
    }

    /// 1, 2 and so on.
    fn ramp(&self, len: usize) -> Result<Middle<f32>> {
        self.with((1..=len).map(|n| n as f32))
    }
}

pub struct Bug {
    pub kernel: &'static str,
    pub mistake: &'static str,
    /// Launches the kernel with 1 for the bug, or 0 for none.
    pub launch: fn(&Bench, i32) -> Result<()>,
}

/// Each is a kernel, its mistake, and its arguments after the first.
macro_rules! bugs {
    ($bench:ident; $($kernel:ident $mistake:literal ($($argument:expr),*);)*) => {
        [$(Bug {
            kernel: stringify!($kernel),
            mistake: $mistake,
            launch: |$bench, bug| $bench.kernels.$kernel(&$bench.stream, bug, $($argument),*),
        }),*]
    };
}

/// The twenty, and then the control.
pub static ALL: [Bug; 21] = bugs! {
    b;
    saxpy "`<=` in the tail check" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    shift_left "writes one before the start" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    relu "no tail check" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    transpose "writes with the input's pitch" (25, 40, &b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    halve "stores through `const`" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    fill_by_fours "a wide store over the end" (&mut b.ramp(1001)?.view_mut());
    histogram "the top value has no bin" (&b.ramp(1000)?.view(), 1000.0, &mut b.with([0; 10])?.view_mut());
    reverse "`n - i` for `n - 1 - i`" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    row_offsets "no room for the total" (&b.with(0..100)?.view(), &mut b.with([0; 100])?.view_mut());
    to_upper "a terminator, one byte past the end" (&b.with(*b"hello")?.view(), &mut b.with([0; 5])?.view_mut());
    scatter "padding is not skipped" (&b.with(-1..99)?.view(), &b.ramp(100)?.view(), &mut b.ramp(100)?.view_mut());
    square_root "stores the same value through `const`" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    append_key "a ring that does not wrap" (19, 16, &b.ramp(64)?.view(), &mut b.ramp(1024)?.view_mut());
    forward_difference "reads one past the end" (&b.ramp(999)?.view(), &mut b.ramp(999)?.view_mut());
    moving_average "reads one before the start" (&b.ramp(1000)?.view(), &mut b.ramp(1000)?.view_mut());
    sum_by_fours "a wide load over the end" (&b.ramp(1001)?.view(), &mut b.ramp(251)?.view_mut());
    row_sums "reads with a padded pitch" (40, &b.ramp(1000)?.view(), &mut b.ramp(25)?.view_mut());
    embed "indexes from 1" (64, &b.with([3, 10])?.view(), &b.ramp(640)?.view(), &mut b.ramp(128)?.view_mut());
    block_maxima "a reduction with no tail check" (&b.ramp(1000)?.view(), &mut b.ramp(4)?.view_mut());
    running_sum "prefetches past the end" (&b.ramp(100)?.view(), &mut b.ramp(100)?.view_mut());
    control "leaves its allocation" (&mut b.ramp(1)?.view_mut());
};
