//! Which NVRTC is used, and what is said when there is none.

use std::fs;

use cuda_driver::ErrorKind::NotFound;
use cuda_driver::nvrtc::Compiler;
use cuda_harness::{TestResult, child, cuda_test, entry, output};

use crate::common::{ARCHITECTURE, assert_fails, storing};

#[entry]
fn print_the_library() -> TestResult {
    cuda_harness::install()?;
    print!("{}", Compiler::new()?.library_path().display());
    Ok(())
}

#[cfg(target_os = "linux")]
#[cuda_test(no_driver, simulator)]
fn the_wheel_that_suits_the_driver_is_chosen() -> TestResult {
    let packages = tempfile::tempdir()?;
    let wheels = [
        ("12000", "cuda_nvrtc/lib/libnvrtc.so.12"),
        ("13000", "cu13/lib/libnvrtc.so.13"),
    ];
    let wheels = wheels.map(|(driver, file)| (driver, packages.path().join("nvidia").join(file)));
    for (_, file) in &wheels {
        fs::create_dir_all(file.with_file_name(""))?;
        fs::write(file, "")?;
    }
    for (driver, file) in wheels {
        let mut command = child(print_the_library);
        command
            .env("PYTHONPATH", packages.path())
            .env_remove("LD_LIBRARY_PATH");
        let chosen = output(command.env("CUDA_SIM_DRIVER_VERSION", driver))?;
        assert_eq!(chosen, file.canonicalize()?.to_string_lossy());
    }
    Ok(())
}

#[cuda_test(no_driver)]
fn a_file_that_is_missing_or_no_library_is_named() -> TestResult {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("libnvrtc.so.13");
    // SAFETY: the system loads neither a missing file nor an empty one.
    let from_file = || unsafe { Compiler::from_library(&file) };
    assert_fails(from_file(), NotFound, &["libnvrtc.so.13` as NVRTC"]);
    fs::write(&file, "")?;
    let compiled = from_file()?
        .without_cache()
        .compile_for(&storing(""), ARCHITECTURE);
    assert_fails(compiled, NotFound, &["libnvrtc.so.13` does not load"]);
    Ok(())
}
