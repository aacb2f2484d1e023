//! The kernels of the `random` and `bounded` tests.

use cuda_driver::{TensorMap, TensorMapMut, WithBuffers};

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

    /// The same, given the addresses of `a`, `b` and `out`, each of which must have `n` elements.
    #[launch(threads = n, block = 16)]
    pub fn mix_addresses(n: i32, salt: u32, nanoseconds: u32, of: &mut WithBuffers<'_, [u64; 3]>);

    /// The same from two inputs into the second output, each of which must have `n` elements.
    #[launch(threads = n, block = 16)]
    pub fn mix_rows(
        n: i32,
        salt: u32,
        nanoseconds: u32,
        inputs: &[&[u32]],
        outputs: &mut [&mut [u32]],
    );

    /// The same with `a` as both inputs, into the elements of `pool` from `first` on, which must be there.
    #[launch(threads = n, block = 16)]
    pub fn mix_page(
        #[len(a)] n: i32,
        salt: u32,
        nanoseconds: u32,
        first: i32,
        a: &[u32],
        pool: &mut [u32],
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

#[cuda_driver::kernels(Tiled, ptx = "kernels/tiles.ptx")]
unsafe extern "C" {
    /// Copies the first tile. Both maps must have two dimensions, and tiles of this size.
    #[launch(grid = 1, block = 1, shared_bytes = from.tile_bytes + 16)]
    pub fn copy_tiles(
        from: &TensorMap<'_, u32>,
        to: &mut TensorMapMut<'_, u32>,
        tile_width: u32,
        tile_height: u32,
    );
}

/// What [`Mix::mix`] makes of one element.
pub fn mixed(salt: u32, a: u32, b: u32, out: u32) -> u32 {
    let terms = [out.wrapping_mul(31), a.wrapping_mul(7), b, salt];
    terms.into_iter().fold(0, u32::wrapping_add)
}
