//! Arguments that refer to buffers: tables, tensor maps and other people's values.

mod tables;
mod tensor_maps;
mod values;

use cuda_driver::{Result, WithBuffers};

use crate::common::{Gpu, gpu};

#[cuda_driver::kernels(Indirect, ptx = "kernels/indirect.ptx")]
unsafe extern "C" {
    #[launch(threads = n)]
    #[requires(rows.min_len() >= 1)]
    pub safe fn firsts(#[len(rows, to)] n: u32, ms: u32, rows: &[&[u32]], to: &mut [u32]);

    #[link_name = "firsts"]
    #[launch(threads = n)]
    #[requires(rows.min_len() >= 1)]
    pub safe fn aligned_firsts(
        #[len(rows, to)] n: u32,
        ms: u32,
        #[aligned(16)] rows: &[&[u32]],
        to: &mut [u32],
    );

    #[launch(threads = n)]
    #[requires(rows.min_len() >= 1)]
    pub safe fn add_to_firsts(#[len(rows)] n: u32, ms: u32, value: u32, rows: &mut [&mut [u32]]);

    #[launch(grid = 1, block = 1)]
    pub safe fn follow_plan(ms: u32, plan: &mut WithBuffers<'_, [u64; 2]>);

    #[launch(grid = 1, block = 1)]
    pub fn add_to_page(ms: u32, value: u32, page: &[u32], pool: &mut [u32]);

    #[launch(block = 1, cooperative)]
    pub fn meet(count: &mut [u32]);

    #[launch(grid = 2000, block = 256)]
    #[requires(flags.len() >= 1024)]
    pub safe fn flag_processors(flags: &mut [u32]);
}

/// The first launch of a kernel may load it, which waits for whatever is running. So each is launched here.
pub fn start() -> Result<(Gpu, Indirect)> {
    let g = gpu()?;
    let k = Indirect::load(&g.context)?;
    let (page, mut x) = (g.a.zeros::<u32>(1)?, g.a.zeros::<u32>(1)?);
    k.firsts(&g.a, 0, &g.a.upload_table([&page])?, &mut x)?;
    k.add_to_firsts(&g.a, 0, 0, &mut g.a.upload_table([&mut x])?)?;
    k.follow_plan(&g.a, 0, &mut values::plan(page.as_view(), x.as_view_mut()))?;
    // SAFETY: the page is the first.
    unsafe { k.add_to_page(&g.a, 0, 0, &page, &mut x) }?;
    g.a.synchronize().map(|()| (g, k))
}
