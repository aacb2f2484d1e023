//! Finding, loading and starting the driver.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, panic, process};

use cuda_driver::{Context, Device, Driver, Error, ErrorKind, sys};
use cuda_harness::{TestResult, child, cuda_test, entry, library, output};

pub const OVERRIDE: &str = "CUDA_DRIVER_LIBRARY";

/// A program built with `panic = "abort"` that asks for the device count.
#[entry]
fn count_devices() -> TestResult {
    panic::set_hook(Box::new(|_| process::abort()));
    match Device::count() {
        Ok(count) => println!("{count} devices in {}", Driver::get()?.source()),
        Err(error) => println!("{:?}: {error}", error.kind()),
    }
    Ok(())
}

fn count_devices_in(library: &Path) -> Command {
    let mut command = child(count_devices);
    command.env(OVERRIDE, library);
    command
}

fn count_devices_searching(folder: &Folder) -> Command {
    let mut command = child(count_devices);
    command
        .env_remove(OVERRIDE)
        .env("LD_LIBRARY_PATH", &folder.0);
    command
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from: {text}");
    }
}

pub fn no_system_driver() -> bool {
    // SAFETY: the machine's driver is trusted.
    cfg!(target_os = "linux") && unsafe { sys::Driver::load() }.is_err()
}

pub fn on_linux() -> bool {
    cfg!(target_os = "linux")
}

/// A folder for this process's libraries, with an awkward name.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> TestResult<Self> {
        let path = env::temp_dir().join(format!("cuda suite é {}", process::id()));
        fs::create_dir_all(&path)?;
        Ok(Self(path))
    }

    /// Builds a library that answers as the toolkit's stub does.
    pub fn add_stub(&self) -> TestResult<String> {
        let (source, stub) = (self.0.join("stub.c"), self.0.join("libcuda.so"));
        fs::write(&source, "int cuInit(unsigned flags) { return 34; }\n")?;
        output(
            Command::new("cc")
                .args(["-shared", "-fPIC", "-o"])
                .args([&stub, &source]),
        )?;
        Ok(stub.display().to_string())
    }

    fn add_simulator(&self, name: &str) -> TestResult<String> {
        let path = self.0.join(name);
        fs::copy(library("cuda_sim")?, &path)?;
        Ok(path.display().to_string())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cuda_test(no_driver, when(no_system_driver, "needs Linux with no driver"))]
fn without_a_driver_the_error_lists_all_that_was_tried() -> TestResult {
    let text = output(&mut count_devices_searching(&Folder::new()?))?;
    let places = [
        "`libcuda.so.1`",
        "/usr/lib/wsl/",
        "/run/opengl-driver/",
        "`libcuda.so`",
    ];
    assert_mentions(&text, &places);
    assert!(places.map(|place| text.find(place)).is_sorted(), "{text}");
    assert_mentions(&text, &["NoDriver", OVERRIDE]);
    Ok(())
}

#[cuda_test(no_driver)]
fn a_named_library_that_is_missing_does_not_fall_back_to_the_search() -> TestResult {
    let text = output(&mut count_devices_in(Path::new("nowhere/libcuda.so.7")))?;
    assert_mentions(&text, &["NoDriver", "nowhere/libcuda.so.7", OVERRIDE]);
    assert!(!text.contains("libcuda.so.1"), "{text}");
    Ok(())
}

#[cuda_test(no_driver)]
fn a_named_file_that_is_no_library_is_an_error() -> TestResult {
    let folder = Folder::new()?;
    let file = folder.0.join("empty.so");
    fs::write(&file, "")?;
    assert_mentions(
        &output(&mut count_devices_in(&file))?,
        &["NoDriver", "empty.so"],
    );
    Ok(())
}

#[cuda_test(no_driver)]
fn the_simulators_library_can_be_named_as_the_driver() -> TestResult {
    let folder = Folder::new()?;
    let simulator = folder.add_simulator("renamed.so")?;
    let text = output(count_devices_in(simulator.as_ref()).env("CUDA_SIM_DEVICES", "3"))?;
    assert_eq!(text.trim_end(), format!("3 devices in {simulator}"));
    Ok(())
}

#[cuda_test(no_driver, when(on_linux, "needs Linux"))]
fn the_driver_is_preferred_to_a_stub_beside_it_and_an_empty_override() -> TestResult {
    let folder = Folder::new()?;
    folder.add_stub()?;
    let driver = folder.add_simulator("libcuda.so.1")?;
    let text = output(count_devices_searching(&folder).env(OVERRIDE, ""))?;
    assert_mentions(&text, &[&format!("devices in {driver}")]);
    Ok(())
}

#[cuda_test(no_driver, when(on_linux, "needs Linux"))]
fn the_toolkits_stub_is_named_in_the_error() -> TestResult {
    let folder = Folder::new()?;
    let stub = folder.add_stub()?;
    let mut command = match no_system_driver() {
        true => count_devices_searching(&folder),
        false => count_devices_in(stub.as_ref()),
    };
    assert_mentions(
        &output(&mut command)?,
        &["NoDriver", &stub, "toolkit's stub"],
    );
    Ok(())
}

#[cuda_test(no_driver, when(on_linux, "needs Linux"))]
fn a_driver_that_sees_no_device_is_named_in_the_error() -> TestResult {
    let folder = Folder::new()?;
    let driver = folder.add_simulator("libcuda.so.1")?;
    let text = output(count_devices_searching(&folder).env("CUDA_SIM_DEVICES", "0"))?;
    assert_mentions(&text, &["NoDriver", &driver, "CUDA_ERROR_NO_DEVICE"]);
    Ok(())
}

#[cuda_test(gpu, no_driver)]
fn hiding_every_gpu_is_an_error_that_says_where_to_look() -> TestResult {
    let text = output(child(count_devices).env("CUDA_VISIBLE_DEVICES", ""))?;
    assert_mentions(&text, &["NoDriver", "CUDA_VISIBLE_DEVICES"]);
    Ok(())
}

#[cuda_test(no_driver, configure(|machine| machine.driver_version = 11080))]
fn a_driver_older_than_12_is_refused_with_both_versions() {
    let error = cuda_harness::install().unwrap_err();
    assert_mentions(&error.to_string(), &["11.8", "12.0"]);
}

#[cuda_test(no_driver, configure(|machine| machine.devices = 0))]
fn a_failed_start_can_be_tried_again() -> TestResult {
    assert_eq!(
        cuda_harness::install().unwrap_err().kind(),
        ErrorKind::NoDriver
    );
    cuda_sim::reset(cuda_sim::Config::default());
    cuda_harness::install()?;
    assert_eq!(Device::count()?, 1);
    Ok(())
}

#[cuda_test(configure(|machine| machine.driver_version = 12000))]
fn a_missing_newer_function_fails_only_its_caller() -> TestResult {
    let error = Error::from(Driver::get()?.as_raw().cuFuncGetParamInfo().unwrap_err());
    assert_eq!(error.kind(), ErrorKind::MissingFunction);
    assert_mentions(&error.to_string(), &["cuFuncGetParamInfo", "12.4"]);

    let stream = Context::primary(0)?.create_stream()?;
    assert_eq!(stream.download(&stream.upload(&[1u32, 2, 3])?)?, [1, 2, 3]);
    Ok(())
}

#[cuda_test]
fn a_second_driver_is_refused() -> TestResult {
    // SAFETY: this look-up returns no address at all.
    let error = unsafe { Driver::install("another", |_| std::ptr::null()) }.unwrap_err();
    assert_mentions(&error.to_string(), &["another", Driver::get()?.source()]);
    Ok(())
}
