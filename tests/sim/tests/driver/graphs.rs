//! Building, launching and updating graphs.

use std::ptr::null_mut;
use std::sync::mpsc;

use cuda_sim::FindingKind::Race;
use cuda_sys::*;

use crate::machine::*;

fn instantiate(graph: CUgraph) -> CUgraphExec {
    get!(cuGraphInstantiateWithFlags(graph, 0))
}

fn nodes_and_edges(graph: CUgraph) -> (usize, usize) {
    let (mut nodes, mut edges) = (0, 0);
    check!(cuGraphGetNodes(graph, null_mut(), &raw mut nodes));
    check!(cuGraphGetEdges(
        graph,
        null_mut(),
        null_mut(),
        &raw mut edges
    ));
    (nodes, edges)
}

/// The graph that `stream` is capturing, and the nodes that its next one depends on.
fn capture_info(stream: CUstream) -> (CUgraph, *const CUgraphNode, usize) {
    let (mut status, mut graph, mut nodes, mut count) = Default::default();
    check!(cuStreamGetCaptureInfo_v2(
        stream,
        &raw mut status,
        null_mut(),
        &raw mut graph,
        &raw mut nodes,
        &raw mut count
    ));
    (graph, nodes, count)
}

#[test]
fn forked_capture_runs_at_each_launch_and_not_before() {
    let m = Machine::new();
    fill(m.a, m.x, 0, 2);
    let graph = capture(m.a, || {
        m.increment(m.a, m.y, m.x, 2);
        order(m.a, m.b);
        m.increment(m.a, m.y, m.y, 1);
        fill(m.b, m.y + 4, 10, 1);
        order(m.b, m.a);
        m.increment(m.a, m.x, m.y, 2);
    });
    assert_eq!(
        (nodes_and_edges(graph), download(m.a, m.x)),
        ((4, 4), [0, 0])
    );
    let executable = instantiate(graph);
    // Launches of one executable are ordered even on different streams.
    check!(cuGraphLaunch(executable, m.a));
    check!(cuGraphLaunch(executable, m.b));
    assert_eq!((download(m.b, m.x), findings()), ([6, 11], vec![]));
}

#[test]
fn only_edges_order_nodes() {
    let m = Machine::new();
    let graph = capture(m.a, || {
        fill(m.a, m.x, 1, 1);
        check!(cuStreamUpdateCaptureDependencies(m.a, null_mut(), 0, 1));
        fill(m.a, m.x, 2, 1);
    });
    assert_eq!(nodes_and_edges(graph), (2, 0));
    check!(cuGraphLaunch(instantiate(graph), m.a));
    m.increment(m.a, m.y, m.x, 1);
    assert_eq!(findings(), [Race]);
}

#[test]
fn graph_joins_a_capture_as_a_child_but_not_by_launch() {
    let m = Machine::new();
    let child = capture(m.a, || m.increment(m.a, m.x, m.x, 1));
    let executable = instantiate(child);
    let parent = capture(m.a, || {
        fill(m.a, m.x, 5, 1);
        let (graph, nodes, count) = capture_info(m.a);
        let mut node = get!(cuGraphAddChildGraphNode(graph, nodes, count, child));
        check!(cuStreamUpdateCaptureDependencies(m.a, &raw mut node, 1, 1));
        m.increment(m.a, m.x, m.x, 1);
    });
    check!(cuGraphDestroy(child));
    check!(cuGraphLaunch(instantiate(parent), m.a));
    assert_eq!((download(m.a, m.x), findings()), ([7], vec![]));

    check!(cuStreamBeginCapture_v2(m.a, RELAXED));
    check!(
        cuGraphLaunch(executable, m.a),
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
    );
}

#[test]
fn update_needs_the_same_shape_and_spares_queued_launches() {
    let m = Machine::new();
    let executable = instantiate(capture(m.a, || fill(m.a, m.x, 1, 1)));
    check!(cuGraphLaunch(executable, m.a));
    let mut info = CUgraphExecUpdateResultInfo::default();
    let same = capture(m.a, || fill(m.a, m.y, 2, 1));
    check!(cuGraphExecUpdate_v2(executable, same, &raw mut info));
    let other = capture(m.a, || m.spin(m.a, 0));
    check!(
        cuGraphExecUpdate_v2(executable, other, &raw mut info),
        CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE
    );
    assert_eq!(
        info.result,
        CUgraphExecUpdateResult::CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED
    );
    check!(cuGraphLaunch(executable, m.a));
    assert_eq!((download(m.a, m.x), download(m.a, m.y)), ([1], [2]));
}

#[test]
fn user_object_lives_until_the_last_launch_has_finished() {
    let m = Machine::new();
    let (send, destroyed) = mpsc::channel();
    let (destructor, data) = callback(move || send.send(()).unwrap());
    let graph = capture(m.a, || {
        m.spin(m.a, 50);
        let object = get!(cuUserObjectCreate(data, destructor, 1, 1));
        check!(cuGraphRetainUserObject(capture_info(m.a).0, object, 1, 1));
    });
    let executable = instantiate(graph);
    cuda_sim::pause();
    check!(cuGraphLaunch(executable, m.a));
    check!(cuGraphDestroy(graph));
    check!(cuGraphExecDestroy(executable));
    assert!(destroyed.try_recv().is_err());
    check!(cuStreamSynchronize(m.a));
    destroyed
        .recv_timeout(std::time::Duration::from_secs(60))
        .unwrap();
}

#[test]
fn graph_larger_than_the_queue_runs_in_order() {
    let m = Machine::new();
    fill(m.a, m.x, 0, 1);
    let graph = capture(m.a, || {
        (0..3000).for_each(|_| m.increment(m.a, m.x, m.x, 1))
    });
    check!(cuGraphLaunch(instantiate(graph), m.a));
    assert_eq!((download(m.a, m.x), findings()), ([3000], vec![]));
}

#[test]
fn graphviz_shows_kernels_and_edges() {
    let m = Machine::new();
    let graph = capture(m.a, || (0..2).for_each(|_| m.spin(m.a, 0)));
    let path = std::env::temp_dir().join(format!("cuda-sim-{}.dot", std::process::id()));
    let name = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
    check!(cuGraphDebugDotPrint(graph, name.as_ptr(), 0));
    let dot = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert_eq!(
        (dot.matches("spin").count(), dot.matches("->").count()),
        (2, 1)
    );
}
