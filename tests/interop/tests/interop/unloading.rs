//! A C host that unloads the plug-in and loads it again. The scenarios are in `hosts/reload_host.c`.

use std::fs;
use std::process::Command;

use cuda_harness::{TestResult, cuda_test, library, missing, output};

use crate::programs::{in_scratch, run, sources, succeeds, tool};

fn host(scenario: &str) -> TestResult {
    if !succeeds(tool("CC", "cc").arg("--version")) {
        return missing("a C compiler");
    }
    in_scratch(|folder| {
        let (host, copies) = (folder.join("host"), ["./first.so", "./second.so"]);
        let files = ["reload_host.c", "gpu_driver.c"].map(|it| sources().join("hosts").join(it));
        let mut compile = tool("CC", "cc");
        output(compile.args(files).args(["-ldl", "-o"]).arg(&host))?;
        for copy in copies {
            fs::copy(library("cuda_interop")?, folder.join(copy))?;
        }
        let printed = run(Command::new(host)
            .current_dir(folder)
            .arg(scenario)
            .arg(sources().join("kernels/interop.ptx"))
            .args(copies))?;
        assert!(printed.contains("the host lives on"));
        Ok(())
    })
}

#[cuda_test(no_driver)]
fn with_work_in_flight() -> TestResult {
    host("work")
}

#[cuda_test(no_driver)]
fn with_releases_pending() -> TestResult {
    host("releases")
}

#[cuda_test(no_driver)]
fn with_host_closures_queued() -> TestResult {
    host("closures")
}

#[cuda_test(no_driver)]
fn before_the_host_replays_and_destroys_its_graph() -> TestResult {
    host("graph")
}

#[cuda_test(no_driver)]
fn with_a_dlpack_export_out() -> TestResult {
    host("dlpack")
}

#[cuda_test(no_driver)]
fn with_an_arrow_export_out() -> TestResult {
    host("arrow")
}

#[cuda_test(no_driver)]
fn two_plug_ins_that_share_a_tensor() -> TestResult {
    host("two_plugins")
}

#[cuda_test(no_driver)]
fn a_plug_in_whose_static_holds_a_context() -> TestResult {
    host("statics")
}

#[cuda_test(no_driver)]
fn after_the_file_was_replaced_or_deleted() -> TestResult {
    host("changed_files")
}

#[cuda_test(no_driver)]
fn unmaps_a_plug_in_that_never_used_the_driver() -> TestResult {
    host("unused")
}
