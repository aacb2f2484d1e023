//! Prints the driver and its devices, tries each device, and says what to do about any problem. It also lists the
//! compilers and NVIDIA's libraries that it finds.
//!
//! It fails if something is wrong, and unlike the other examples never turns to the simulator.

#[path = "doctor/toolkit.rs"]
mod toolkit;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use cuda_driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cuda_driver::{Context, Device, Driver, PinnedBuffer};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[cuda_driver::kernels(Blas)]
unsafe extern "C" {
    /// `y += a * x`
    #[launch(threads = n)]
    safe fn saxpy(#[len(x, y)] n: i32, a: f32, x: &[f32], y: &mut [f32]);
}

const PTX: &[u8] = include_bytes!("kernels/blas.ptx");
/// The compute capability that `PTX` needs.
const PTX_MAJOR: u32 = 7;

const VARIABLES: [&str; 4] = [
    "CUDA_DRIVER_LIBRARY",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "LD_LIBRARY_PATH",
];

const FEATURES: [(&str, Attribute); 5] = [
    (
        "memory pools",
        Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
    ),
    (
        "virtual memory",
        Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
    ),
    (
        "host registration",
        Attribute::CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED,
    ),
    (
        "cooperative launch",
        Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH,
    ),
    (
        "cluster launch",
        Attribute::CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH,
    ),
];

/// Prints the report.
pub fn main() -> ExitCode {
    for name in VARIABLES {
        if let Some(value) = env::var_os(name) {
            println!("{name}={value:?}");
        }
    }
    let is_healthy = is_healthy();
    toolkit::report(Driver::get().ok().map(Driver::version));
    if is_healthy {
        println!("\nno problem found");
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn is_healthy() -> bool {
    let devices = Driver::get().and_then(|driver| {
        println!("driver: {} (CUDA {})", driver.source(), driver.version());
        Device::all()
    });
    let devices = match devices {
        Ok(devices) => devices,
        Err(error) => {
            println!("\nproblem: {error}\nwhat to do: {}", driver_advice(&error));
            return false;
        }
    };
    let mut healthy = true;
    for &device in &devices {
        if let Err(error) = describe(device, &devices).and_then(|()| exercise(device)) {
            println!(
                "  problem: {error}\n  what to do: {}",
                device_advice(&*error)
            );
            healthy = false;
        }
    }
    healthy
}

fn describe(device: Device, all: &[Device]) -> Result {
    let row = |name: &str, value: &dyn std::fmt::Display| println!("  {name:22}{value}");
    println!("\ndevice {}: {}", device.ordinal(), device.name()?);
    row("compute capability", &device.compute_capability()?);
    row("multiprocessors", &device.multiprocessor_count()?);
    row(
        "memory",
        &format_args!("{} MiB", device.total_memory()? >> 20),
    );
    let shared =
        device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    row(
        "shared memory",
        &format_args!("{} KiB per block", shared >> 10),
    );
    for (name, attribute) in FEATURES {
        row(
            name,
            &if device.attribute(attribute)? != 0 {
                "yes"
            } else {
                "no"
            },
        );
    }
    for &peer in all.iter().filter(|&&peer| peer != device) {
        let name = format!("access to device {}", peer.ordinal());
        row(
            &name,
            &if device.can_access_peer(peer)? {
                "yes"
            } else {
                "no"
            },
        );
    }
    Ok(())
}

/// Copies, launches and replays on the device, and checks each answer.
fn exercise(device: Device) -> Result {
    let context = Context::primary(device.ordinal())?;
    let (first, second) = (context.create_stream()?, context.create_stream()?);
    let x = first.upload(&PinnedBuffer::from_slice(&context, &[1.0f32, 2.0, 3.0])?)?;
    compare("copies", &second.download(&x)?, [1.0, 2.0, 3.0])?;

    if device.compute_capability()?.major < PTX_MAJOR {
        println!("  kernels are not checked, since the one used here needs sm_{PTX_MAJOR}0");
        return Ok(());
    }
    // SAFETY: this is the kernel that is declared above.
    let blas = unsafe { Blas::load_image(&context, PTX) }?;
    let mut y = first.zeros::<f32>(3)?;
    blas.saxpy(&second, 2.0, &x, &mut y)?;
    compare("a kernel", &first.download(&y)?, [2.0, 4.0, 6.0])?;

    let (graph, ()) = first.capture(|stream| blas.saxpy(stream, 1.0, &x, &mut y))?;
    graph.launch(&first)?;
    compare("a graph", &second.download(&y)?, [3.0, 6.0, 9.0])
}

fn compare(what: &str, found: &[f32], expected: [f32; 3]) -> Result {
    if found != expected {
        return Err(format!("{what} gave {found:?} instead of {expected:?}").into());
    }
    println!("  {:22}ok", format!("check of {what}"));
    Ok(())
}

/// What to do about a driver that does not load or start.
fn driver_advice(error: &cuda_driver::Error) -> &'static str {
    const INSTALL: &str =
        "install NVIDIA's driver, release 525 or later; the toolkit is not needed";
    // SAFETY: these are the files that `Driver::get` has just tried.
    let loads = unsafe { sys::Driver::load() }.is_ok();
    let is_named = env::var_os("CUDA_DRIVER_LIBRARY").is_some_and(|file| !file.is_empty());
    let is_masked = env::var_os("CUDA_VISIBLE_DEVICES").is_some();
    let exists = |path| Path::new(path).exists();
    match error.code() {
        None if loads => INSTALL,
        None if is_named => "point CUDA_DRIVER_LIBRARY at the driver's library, or unset it",
        Some(CUresult::CUDA_ERROR_STUB_LIBRARY) => {
            "take the toolkit's `stubs` folder off the library path, and install NVIDIA's driver \
             if `nvidia-smi` is missing"
        }
        Some(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => {
            "reboot, which loads the kernel module that belongs to an updated driver"
        }
        Some(CUresult::CUDA_ERROR_NO_DEVICE) if is_masked => {
            "unset CUDA_VISIBLE_DEVICES, or have it name a GPU that `nvidia-smi -L` lists"
        }
        _ if exists("/.dockerenv") || exists("/run/.containerenv") => {
            "this is a container, so install NVIDIA's driver and container toolkit on its host, \
             and start it with the GPUs, as in `docker run --gpus all`"
        }
        None if lacks_nvidia_hardware() => {
            "the PCI bus has no NVIDIA device, so use a machine that has one and NVIDIA's driver"
        }
        None => INSTALL,
        Some(_) => {
            "run `nvidia-smi`; if it lists no GPU, reboot or reinstall the driver, and otherwise \
             check that this user may use it (on Linux, open /dev/nvidia*)"
        }
    }
}

/// Whether Linux lists PCI devices, and none is NVIDIA's. WSL's GPU is not on that bus.
fn lacks_nvidia_hardware() -> bool {
    let devices = fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten();
    let vendors: Vec<_> = devices
        .flat_map(|device| fs::read_to_string(device.path().join("vendor")))
        .collect();
    let has_nvidia = vendors.iter().any(|vendor| vendor.trim() == "0x10de");
    !vendors.is_empty() && !has_nvidia && !Path::new("/dev/dxg").exists()
}

/// What to do about a device that fails a check.
fn device_advice(error: &(dyn Error + 'static)) -> &'static str {
    let error = error.downcast_ref::<cuda_driver::Error>();
    match error.and_then(cuda_driver::Error::code) {
        _ if error.is_some_and(cuda_driver::Error::is_out_of_memory) => {
            "the memory is taken; `nvidia-smi` lists the processes that hold it"
        }
        Some(CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE) => {
            "its compute mode keeps this process out; see `nvidia-smi --query --display=COMPUTE`"
        }
        Some(CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND) => {
            "install the driver's PTX compiler, libnvidia-ptxjitcompiler"
        }
        _ => {
            "look for errors in `nvidia-smi --query` and for `Xid` in the system log; if other \
             CUDA programs work, report this output as a bug in cuda-driver"
        }
    }
}
