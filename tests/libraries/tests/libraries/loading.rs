//! Finding a library and its functions.

use std::fs;

use cuda_driver::{Context, ErrorKind};
use cuda_harness::{TestResult, child, cuda_test, entry, install, library, output};

use crate::common::{StandIn, assert_error};

#[cuda_test]
fn what_is_missing_is_named_with_all_that_was_tried() -> TestResult {
    let (context, folder) = (Context::primary(0)?, tempfile::tempdir()?);
    assert_error(
        StandIn::load(&context),
        ErrorKind::NotFound,
        &[
            "cannot load `StandIn`",
            "`a library that does not exist`",
            "install",
        ],
    );

    let damaged = folder.path().join("damaged.so");
    fs::write(&damaged, "not a library")?;
    let mut names = vec!["/no/such/folder/library.so".into(), damaged];
    // SAFETY: only the last name loads, which is our own library.
    unsafe {
        assert_error(
            StandIn::load_from(&context, &names),
            ErrorKind::NotFound,
            &["/no/such/folder", "damaged.so"],
        );
        names.push(library("cuda_stand_ins")?);
        let loaded = StandIn::load_from(&context, &names)?;
        assert_eq!(loaded.library_path(), names[2]);
        let alias = names[2]
            .with_file_name(".")
            .join(names[2].file_name().ok_or("no name")?);
        let again = StandIn::load_from(&context, &[alias])?;
        assert_eq!(again.library_path().as_os_str(), names[2].as_os_str());
        assert_error(
            loaded.stand_in_lacks_this(),
            ErrorKind::NotFound,
            &[
                "cuda_stand_ins",
                "no function `stand_in_lacks_this`",
                "too old",
            ],
        );
        Ok(loaded.stand_in_count_handles(&mut [0; 2])?)
    }
}

#[entry]
fn print_where_it_is_found() -> TestResult {
    install()?;
    // SAFETY: a library of that name is our own.
    let loaded = unsafe { StandIn::load_from(&Context::primary(0)?, &["libwheel.so.1"]) }?;
    println!("{}", loaded.library_path().display());
    Ok(())
}

#[cuda_test(simulator)]
fn a_library_is_found_in_a_wheel_or_a_toolkit() -> TestResult {
    for (variable, value, inside) in [
        (
            "VIRTUAL_ENV",
            "",
            "lib/python3.12/site-packages/nvidia/cu13/lib",
        ),
        ("PATH", "bin", "lib/python3.9/site-packages/nvidia/nccl/lib"),
        (
            "HOME",
            "",
            ".local/lib/python3.11/site-packages/nvidia/cublas/lib",
        ),
        ("PYTHONPATH", "", "nvidia/cublas/lib"),
        ("CONDA_PREFIX", "", "lib"),
        ("CUDA_HOME", "", "lib64"),
    ] {
        let root = tempfile::Builder::new()
            .prefix("a root, with spaces ")
            .tempdir()?;
        let path = root.path().join(inside).join("libwheel.so.1");
        fs::create_dir_all(root.path().join(inside))?;
        fs::create_dir(root.path().join("bin"))?;
        fs::write(root.path().join("bin/python3"), "")?;
        fs::copy(library("cuda_stand_ins")?, &path)?;
        let found = output(child(print_where_it_is_found).env(variable, root.path().join(value)))?;
        assert_eq!(found.trim_end(), path.to_string_lossy(), "{variable}");
    }
    Ok(())
}
