//! The library inside other people's programs, tested against the real other side wherever that is installed.

mod arrow;
#[cfg(unix)]
mod c_side;
mod common;
mod cublas;
mod dlpack;
mod failures;
#[cfg(unix)]
mod programs;
mod recipes;
mod replays;
#[cfg(unix)]
mod triton;
#[cfg(target_os = "linux")]
mod unloading;

// Links the plug-in and the C side, which are otherwise only reached through C symbols.
use cuda_interop as _;

// Owners of these pass them between threads, and Python drops them on any.
const _: () = {
    use cuda_driver::arrow::{
        ArrowDeviceArray, ArrowDeviceArrayStream, DeviceArray, DeviceBatch, DeviceBatchReader,
    };
    use cuda_driver::dlpack::{Consumer, ManagedTensor, Tensor};
    const fn shared<T: Send + Sync>() {}
    const fn sent<T: Send>() {}
    shared::<(Tensor, ManagedTensor, Consumer)>();
    shared::<(DeviceArray, DeviceBatch, ArrowDeviceArray)>();
    sent::<(ArrowDeviceArrayStream, DeviceBatchReader)>();
};

fn main() -> std::process::ExitCode {
    cuda_harness::main()
}
