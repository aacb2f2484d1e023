//! The kernels of the `random` and `bounded` tests.

#[cuda_driver::kernels(Mix, ptx = "kernels/mix.ptx")]
unsafe extern "C" {
    /// Waits `nanoseconds`, then sets each element of `out` to [`mixed`].
    #[launch(threads = n, block = 16)]
    pub safe fn mix(
        #[len(a, b, out)] n: i32,
        salt: u32,
        nanoseconds: u32,
        a: &[u32],
        b: &[u32],
        out: &mut [u32],
    );

    /// Adds the first elements of the others to that of `out`. None may be empty.
    #[launch(grid = 1, block = 1)]
    pub fn gather(
        a: &[u32],
        b: &[u32],
        c: &[u32],
        d: &[u32],
        e: &[u32],
        f: &[u32],
        g: &[u32],
        h: &[u32],
        i: &[u32],
        j: &[u32],
        k: &[u32],
        out: &mut [u32],
    );
}

/// What [`Mix::mix`] makes of one element.
pub fn mixed(salt: u32, a: u32, b: u32, out: u32) -> u32 {
    let terms = [out.wrapping_mul(31), a.wrapping_mul(7), b, salt];
    terms.into_iter().fold(0, u32::wrapping_add)
}
