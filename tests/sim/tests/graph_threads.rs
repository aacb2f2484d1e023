//! Calls on one graph from two threads. The thread hooks last for the life of a process.

use std::cell::Cell;
use std::sync::LazyLock;

use cuda_sim::FindingKind;
use cuda_sys::{CUcontext, CUgraph, CUresult, CUstream, CUstreamCaptureMode, Driver};

// SAFETY: the simulator's functions have the driver's signatures.
static DRIVER: LazyLock<Driver> =
    LazyLock::new(|| unsafe { Driver::from_lookup("the simulator", cuda_sim::lookup) });

thread_local! {
    /// What another thread asks about, the next time that it gets to run.
    static OTHER: Cell<Option<CUgraph>> = const { Cell::new(None) };
}

fn count_nodes(graph: CUgraph) {
    // SAFETY: with no array it only writes the count.
    let status = unsafe { DRIVER.cuGraphGetNodes().unwrap()(graph, std::ptr::null_mut(), &mut 0) };
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

#[test]
fn calls_that_overlap_on_one_graph_are_a_race() -> Result<(), Box<dyn std::error::Error>> {
    cuda_sim::set_thread_yield(|| {
        if let Some(graph) = OTHER.take() {
            std::thread::spawn(move || count_nodes(graph))
                .join()
                .unwrap();
        }
    });
    let ok = |status| assert_eq!(status, CUresult::CUDA_SUCCESS);
    let (mut stream, mut graphs) = (CUstream::default(), [CUgraph::default(); 2]);
    // SAFETY: each pointer is to a live local.
    unsafe {
        ok(DRIVER.cuInit()?(0));
        ok(DRIVER.cuCtxCreate_v2()?(&mut CUcontext::default(), 0, 0));
        ok(DRIVER.cuStreamCreate()?(&raw mut stream, 1));
        for graph in &mut graphs {
            let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
            ok(DRIVER.cuStreamBeginCapture_v2()?(stream, mode));
            ok(DRIVER.cuStreamEndCapture()?(stream, graph));
        }
    }
    for (other, expected) in [(graphs[1], &[][..]), (graphs[0], &[FindingKind::Race])] {
        OTHER.set(Some(other));
        count_nodes(graphs[0]);
        let findings = cuda_sim::take_findings();
        assert_eq!(Vec::from_iter(findings.iter().map(|it| it.kind)), expected);
    }
    Ok(())
}
