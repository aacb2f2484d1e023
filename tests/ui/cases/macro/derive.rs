use cuda_driver::Param;

#[derive(Param)]
struct RustLayout(u8, u32);

#[derive(Param)]
#[repr(C, packed)]
struct Packed(u8, u32);

#[derive(Param)]
#[repr(C)]
struct Empty {}

#[derive(Param)]
#[repr(C)]
enum Choice {
    One,
}

#[derive(Param)]
#[repr(C)]
struct HostSlice<'a>(&'a [f32]);

#[derive(Param)]
#[repr(C)]
struct HostSlices<'a>([Option<&'a mut [f32]>; 2]);

fn main() {}
