//! The example `doctor`, run as a process of its own against good and bad drivers.

#[path = "../../../cuda-driver/examples/doctor.rs"]
mod example;

use std::fs;
use std::process::{self, Command, ExitCode};

use cuda_driver::sys::CUresult;
use cuda_harness::{TestResult, child, cuda_test, entry, library, output};

use crate::loading::{Folder, OVERRIDE, assert_mentions, no_system_driver, on_linux};

#[entry]
fn doctor() {
    if example::main() != ExitCode::SUCCESS {
        process::exit(1);
    }
}

#[entry]
fn doctor_with_a_busy_first_device() -> TestResult {
    cuda_harness::install()?;
    let busy = cuda_sim::Failure::new(CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE);
    cuda_sim::inject(busy.only(&["cuDevicePrimaryCtxRetain"]).times(1));
    doctor();
    Ok(())
}

fn on_the_simulators_library() -> TestResult<Command> {
    let mut command = child(doctor);
    command.env(OVERRIDE, library("cuda_sim")?);
    command
        .env("CUDA_SIM_LOG", "1")
        .env_remove("CUDA_VISIBLE_DEVICES");
    Ok(command)
}

/// The report, which must end with this exit code and come with no finding of the simulator's.
fn report(command: &mut Command, code: i32) -> TestResult<String> {
    let output = command.output()?;
    let text = String::from_utf8(output.stdout)?;
    assert_eq!(String::from_utf8(output.stderr)?, "", "{text}");
    assert_eq!(output.status.code(), Some(code), "{text}");
    assert_eq!(text.contains("no problem found"), code == 0, "{text}");
    assert_eq!(text.contains("what to do: "), code != 0, "{text}");
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cuda_test(no_driver)]
fn it_describes_and_checks_every_device() -> TestResult {
    let text = report(on_the_simulators_library()?.env("CUDA_SIM_DEVICES", "2"), 0)?;
    assert_mentions(
        &text,
        &["cuda_sim.", "(CUDA 13.0)", "device 1: Simulated H100"],
    );
    assert_mentions(
        &text,
        &["capability 9.0", "pools yes", "access to device 0 yes"],
    );
    assert_eq!(text.matches("check of a graph ok").count(), 2, "{text}");
    Ok(())
}

#[cuda_test(no_driver)]
fn the_oldest_driver_and_a_device_without_pools_are_no_problem() -> TestResult {
    let machine = [
        ("CUDA_SIM_DRIVER_VERSION", "12000"),
        ("CUDA_SIM_POOLS", "0"),
    ];
    let text = report(on_the_simulators_library()?.envs(machine), 0)?;
    assert_mentions(&text, &["(CUDA 12.0)", "pools no", "check of a graph ok"]);
    Ok(())
}

#[cuda_test(gpu, no_driver)]
fn this_machines_gpu_passes() -> TestResult {
    assert_mentions(&report(&mut child(doctor), 0)?, &["check of a graph ok"]);
    Ok(())
}

#[cuda_test(no_driver, when(no_system_driver, "needs Linux with no driver"))]
fn without_a_driver_it_fails_and_does_not_turn_to_the_simulator() -> TestResult {
    let text = report(child(doctor).env_remove(OVERRIDE), 1)?;
    assert_mentions(&text, &["`libcuda.so.1`", "NVIDIA's driver"]);
    assert!(!text.contains("Simulated"), "{text}");
    Ok(())
}

#[cuda_test(no_driver, when(on_linux, "needs Linux"))]
fn compilers_and_libraries_are_judged_by_the_drivers_version() -> TestResult {
    // One file plays all four, as the program and as each library.
    const TOOLKIT: &str = r#"
        #include <stdio.h>
        int main(void) { puts("Cuda compilation tools, release 13.2, V13.2.51"); }
        int nvrtcVersion(int* major, int* minor) { *major = 13; *minor = 2; return 0; }
        int cublasGetProperty(int which, int* value) { *value = 12 - which; return 0; }
        int ncclGetVersion(int* code) { *code = 22809; return 0; }
        const char banner[] = "C++ NCCL version 2.28.9+cuda13.0";"#;
    let folder = Folder::new()?;
    let [source, nvcc] = ["toolkit.c", "nvcc"].map(|name| folder.0.join(name));
    fs::write(&source, TOOLKIT)?;
    output(Command::new("cc").arg("-o").args([&nvcc, &source]))?;
    for name in ["libnvrtc.so.13", "libcublas.so.12", "libnccl.so.2"] {
        let library = folder.0.join(name);
        output(
            Command::new("cc")
                .args(["-shared", "-fPIC", "-o"])
                .args([&library, &source]),
        )?;
    }
    let (suits, too_new) = ("suits the driver", "too new for the driver");
    for (driver, for_nvcc, for_13) in [
        (
            "12080",
            "newer than the driver, which will compile",
            too_new,
        ),
        ("13000", suits, suits),
    ] {
        let mut command = on_the_simulators_library()?;
        command.env("NVCC", &nvcc).env("LD_LIBRARY_PATH", &folder.0);
        let text = report(command.env("CUDA_SIM_DRIVER_VERSION", driver), 0)?;
        let at = folder.0.display();
        assert_mentions(
            &text,
            &[
                &format!("nvcc 13.2, {at}/nvcc: {for_nvcc}"),
                &format!("NVRTC 13.2, {at}/libnvrtc.so.13: {for_13}"),
                &format!("cuBLAS 12.11.10, {at}/libcublas.so.12: {suits}"),
                &format!("NCCL 2.28.9 for CUDA 13.0, {at}/libnccl.so.2: {for_13}"),
            ],
        );
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_wrong_override_is_blamed() -> TestResult {
    let text = report(child(doctor).env(OVERRIDE, "nowhere.so"), 1)?;
    assert_mentions(
        &text,
        &["`nowhere.so`", "what to do: point CUDA_DRIVER_LIBRARY"],
    );
    Ok(())
}

#[cuda_test(no_driver, when(on_linux, "needs Linux"))]
fn the_toolkits_stub_is_recognised() -> TestResult {
    let folder = Folder::new()?;
    let text = report(child(doctor).env(OVERRIDE, folder.add_stub()?), 1)?;
    assert_mentions(&text, &["what to do: take the toolkit's `stubs` folder"]);
    Ok(())
}

#[cuda_test(no_driver)]
fn a_driver_with_no_device_fails_and_a_mask_is_blamed_only_if_set() -> TestResult {
    let mut command = on_the_simulators_library()?;
    let text = report(command.env("CUDA_SIM_DEVICES", "0"), 1)?;
    assert_mentions(&text, &["cuda_sim.", "sees no GPU"]);
    assert!(!text.contains("unset CUDA_VISIBLE_DEVICES"), "{text}");
    let text = report(command.env("CUDA_VISIBLE_DEVICES", "7"), 1)?;
    assert_mentions(&text, &["DEVICES=\"7\"", "unset CUDA_VISIBLE_DEVICES"]);
    Ok(())
}

#[cuda_test(no_driver)]
fn an_old_driver_is_told_the_release_that_it_needs() -> TestResult {
    let text = report(
        on_the_simulators_library()?.env("CUDA_SIM_DRIVER_VERSION", "11080"),
        1,
    )?;
    assert_mentions(&text, &["cuda_sim.", "CUDA 11.8", "release 525"]);
    Ok(())
}

#[cuda_test(no_driver, simulator)]
fn one_bad_device_fails_the_report_and_the_next_is_still_checked() -> TestResult {
    let text = report(
        child(doctor_with_a_busy_first_device).env("CUDA_SIM_DEVICES", "2"),
        1,
    )?;
    let (first, second) = text.split_once("device 1:").ok_or("device 1 is missing")?;
    assert_mentions(first, &["CUDA_ERROR_DEVICE_UNAVAILABLE", "compute mode"]);
    assert_mentions(second, &["check of a graph ok"]);
    Ok(())
}
