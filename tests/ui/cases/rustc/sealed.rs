use cuda_driver::__private::Layout;
use cuda_driver::{Args, Param, Signature};

#[derive(Param)]
#[repr(C)]
struct Mine(u8);

impl Signature for Mine {
    type Arguments<'a> = ();
    const LAYOUTS: &'static [Layout] = &[];
    fn add<'a>(_: (), _: &mut Args<'a>) where Self: 'a {}
}

fn main() {}
