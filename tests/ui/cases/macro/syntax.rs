#[cuda_driver::kernels(Items)]
unsafe extern "C" {
    fn returns() -> i32;
    fn generic<T>(x: &[T]);
    fn variadic(n: i32, ...);
    fn unnamed(_: i32);
    fn reference(x: &mut f32);
    fn optional(x: Option<i32>);
    fn tuple(x: (i32, i32));
    fn attribute(#[cfg(unix)] x: i32);
    fn len_of_a_number(#[len(m)] n: i32, m: i32);
    fn len_of_nothing(#[len()] n: i32);
    fn len_on_a_slice(#[len(x)] x: &[f32]);
    fn read_only_but_mutable(#[read_only] x: &mut [f32]);
    #[link_name = 1]
    fn number_for_name();
    #[link_name = "a"]
    #[link_name = "b"]
    fn two_names();
    #[read_only]
    static mut BOTH: u32;
    static SLICE: &[u32];
    type Opaque;
}

#[cuda_driver::kernels(Vouched)]
extern "C" {}

#[cuda_driver::kernels(Abi)]
unsafe extern "system" {}

#[cuda_driver::kernels(NotABlock)]
mod kernels {}

#[cuda_driver::kernels(ptx = "a.ptx")]
unsafe extern "C" {}

#[cuda_driver::kernels(Unknown, cubin = "a.cubin")]
unsafe extern "C" {}

#[cuda_driver::kernels(Both, ptx = "a.ptx", file = "a.cu")]
unsafe extern "C" {}

fn main() {}
