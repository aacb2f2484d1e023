#[cuda_driver::kernels(Kernels)]
unsafe extern "C" {
    #[cfg_attr(all(), link_name = "other")]
    fn renamed();
    #[cfg_attr(all(), doc = "Fine.", cfg_attr(any(), requires(n > 0)))]
    fn nested(n: i32);
    #[cfg_attr(all(), doc = "Fine.", allow(unused))]
    fn documented();
}

fn main() {}
