//! Graphs, executable graphs and user objects.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::sync::Arc;

use cuda_sys::{
    CUgraph, CUgraphExec, CUgraphExecUpdateResult as Update, CUgraphExecUpdateResultInfo,
    CUgraphNode, CUhostFn, CUresult, CUstream, CUuserObject, CUuserObject_flags,
    CUuserObjectRetain_flags,
};

use super::{Out, array, given};
use crate::FindingKind;
use crate::call::{Call, hooks};
use crate::graph::{Action, Executable, Graph, Node, UserObject};
use crate::memory::AddressSpace;
use crate::past::Past;
use crate::table::{Handle, Status, require, valid};
use crate::work::{HostFunction, Rows, Work};

/// Begins a call on a graph or an executable graph, which the driver does not synchronise.
///
/// The simulator's lock would keep any two calls apart, so this lets other threads in, and reports one that comes
/// with the same handle.
fn take_turn(call: &mut Call, graph: impl Handle) -> Status {
    let (handle, name) = (graph.bits(), call.call);
    if let Some(other) = call.graphs_in_calls.insert(handle, name) {
        let message =
            format!("{name} was given the graph {handle:#x} during another thread's {other}");
        call.report(FindingKind::Race, message);
    }
    let yield_now = hooks().yield_now;
    call.unlocked(yield_now.unwrap_or(|| ()))?;
    call.graphs_in_calls.remove(&handle);
    Ok(())
}

/// A graph that no capture is still adding to.
fn finished(call: &Call, graph: CUgraph) -> Status<&Graph> {
    let capturing = call.captures.values().any(|capture| capture.graph == graph);
    require(!capturing, CUresult::CUDA_ERROR_ILLEGAL_STATE)?;
    call.graphs.get(graph)
}

/// Why `old` cannot be updated to `new`, and at which node.
fn obstacle(old: &[Node], new: &[Node]) -> Option<(Update, Option<usize>)> {
    if old.len() != new.len() {
        return Some((Update::CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, None));
    }
    let mut pairs = old.iter().zip(new).enumerate();
    pairs.find_map(|(index, (old, new))| Some((node_obstacle(old, new)?, Some(index))))
}

fn node_obstacle(old: &Node, new: &Node) -> Option<Update> {
    if old.dependencies != new.dependencies {
        return Some(Update::CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
    }
    if old.action.kind() != new.action.kind() {
        return Some(Update::CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED);
    }
    let place = |rows: Rows| (rows.pageable, AddressSpace::is_device(rows.address));
    let allowed = match (&old.action, &new.action) {
        (Action::Child(old), Action::Child(new)) => return Some(obstacle(old, new)?.0),
        (Action::Work(Work::Kernel(old)), Action::Work(Work::Kernel(new))) => {
            old.cooperative == new.cooperative
        }
        (Action::Work(Work::Copy(old)), Action::Work(Work::Copy(new))) => {
            place(old.to) == place(new.to) && place(old.from) == place(new.from)
        }
        (Action::Work(Work::Fill(old)), Action::Work(Work::Fill(new))) => {
            old.height == new.height
                && (old.height == 1 || (old.width, old.to.pitch) == (new.width, new.to.pitch))
        }
        _ => true,
    };
    (!allowed).then_some(Update::CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED)
}

/// Answers with a list of nodes padded with nulls to `room`, and returns the count to report.
///
/// # Safety
///
/// `list` must be null or have that room.
unsafe fn list_nodes(
    graph: &Graph,
    indices: &[usize],
    list: &Out<CUgraphNode>,
    room: usize,
) -> usize {
    let handles = indices.iter().map(|&index| graph.handle(index));
    // SAFETY: by this function's contract.
    unsafe {
        list.fill(
            handles
                .chain(std::iter::repeat(CUgraphNode::default()))
                .take(room),
        )
    };
    if list.is_null() {
        indices.len()
    } else {
        indices.len().min(room)
    }
}

calls!(
    fn cuGraphDestroy(call: &mut Call, graph: CUgraph) -> Status {
        take_turn(call, graph)?;
        finished(call, graph)?;
        call.destroy_graph(graph)
    }

    fn cuGraphAddChildGraphNode(
        call: &mut Call,
        node: Out<CUgraphNode>,
        graph: CUgraph,
        dependencies: *const CUgraphNode,
        count: usize,
        child: CUgraph,
    ) -> Status {
        take_turn(call, graph)?;
        take_turn(call, child)?;
        let action = Action::Child(finished(call, child)?.nodes.as_slice().into());
        // SAFETY: the caller passes `count` nodes.
        let dependencies = unsafe { array(dependencies, count) }?;
        node.make(|| call.graphs.get_mut(graph)?.add(action, dependencies, None))?;
        let objects = call.share_objects(child)?;
        call.graphs[graph].objects.extend(objects);
        Ok(())
    }

    fn cuGraphGetNodes(
        call: &mut Call,
        graph: CUgraph,
        nodes: Out<CUgraphNode>,
        count: Option<&mut usize>,
    ) -> Status {
        take_turn(call, graph)?;
        let (graph, count) = (call.graphs.get(graph)?, given(count)?);
        let indices: Vec<_> = (0..graph.nodes.len()).collect();
        // SAFETY: the caller says in `count` how much room there is.
        *count = unsafe { list_nodes(graph, &indices, &nodes, *count) };
        Ok(())
    }

    fn cuGraphGetEdges(
        call: &mut Call,
        graph: CUgraph,
        from: Out<CUgraphNode>,
        to: Out<CUgraphNode>,
        count: Option<&mut usize>,
    ) -> Status {
        take_turn(call, graph)?;
        let (graph, count) = (call.graphs.get(graph)?, given(count)?);
        valid(from.is_null() == to.is_null())?;
        let (sources, targets): (Vec<_>, Vec<_>) = graph.edges().unzip();
        // SAFETY: the caller says in `count` how much room there is in each list.
        unsafe {
            list_nodes(graph, &sources, &from, *count);
            *count = list_nodes(graph, &targets, &to, *count);
        }
        Ok(())
    }

    fn cuGraphDebugDotPrint(
        call: &mut Call,
        graph: CUgraph,
        path: *const c_char,
        _flags: c_uint,
    ) -> Status {
        take_turn(call, graph)?;
        let dot = call.graphs.get(graph)?.to_dot();
        valid(!path.is_null())?;
        // SAFETY: the caller passes a C string.
        let path = given(unsafe { CStr::from_ptr(path) }.to_str().ok())?;
        require(
            std::fs::write(path, dot).is_ok(),
            CUresult::CUDA_ERROR_OPERATING_SYSTEM,
        )
    }

    fn cuGraphInstantiateWithFlags(
        call: &mut Call,
        executable: Out<CUgraphExec>,
        graph: CUgraph,
        _flags: u64,
    ) -> Status {
        take_turn(call, graph)?;
        call.current()?;
        let nodes: Arc<[Node]> = finished(call, graph)?.nodes.as_slice().into();
        call.check_greens_of(&nodes)?;
        call.forbid_during_capture()?;
        executable.make(|| {
            let objects = call.share_objects(graph)?;
            Ok(call.executables.insert(Executable {
                nodes,
                objects,
                launches: Past::default(),
            }))
        })
    }

    fn cuGraphExecUpdate_v2(
        call: &mut Call,
        executable: CUgraphExec,
        graph: CUgraph,
        info: Out<CUgraphExecUpdateResultInfo>,
    ) -> Status {
        take_turn(call, executable)?;
        take_turn(call, graph)?;
        let new = finished(call, graph)?;
        let obstacle = obstacle(&call.executables.get(executable)?.nodes, &new.nodes);
        let (result, node) = obstacle.unwrap_or((Update::CU_GRAPH_EXEC_UPDATE_SUCCESS, None));
        info.set(CUgraphExecUpdateResultInfo {
            result,
            errorNode: node.map(|index| new.handle(index)).unwrap_or_default(),
            errorFromNode: CUgraphNode::default(),
        })?;
        require(
            obstacle.is_none(),
            CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
        )?;
        call.executables[executable].nodes = new.nodes.as_slice().into();
        let objects = call.share_objects(graph)?;
        let old = std::mem::replace(&mut call.executables[executable].objects, objects);
        call.release_objects(&old)
    }

    fn cuGraphExecDestroy(call: &mut Call, executable: CUgraphExec) -> Status {
        take_turn(call, executable)?;
        call.executables.get(executable)?;
        call.forbid_during_capture()?;
        let objects = call.executables.remove(executable)?.objects;
        call.release_objects(&objects)
    }

    fn cuGraphLaunch(call: &mut Call, handle: CUgraphExec, stream: CUstream) -> Status {
        take_turn(call, handle)?;
        let stream = call.stream_with_room(stream)?;
        call.forbid_capturing(stream)?;
        let mut start = call.frontier(stream)?;
        let executable = call.executables.get(handle)?;
        start.join(&executable.launches);
        let (nodes, objects) = (executable.nodes.clone(), executable.objects.clone());
        call.check_greens_of(&nodes)?;
        let launch = call.enqueue_nodes(stream, &nodes, &start);
        call.advance(stream, &launch);
        for object in objects {
            call.user_objects.get_mut(object)?.uses.join(&launch);
        }
        call.executables[handle].launches = launch;
        Ok(())
    }

    fn cuUserObjectCreate(
        call: &mut Call,
        object: Out<CUuserObject>,
        data: *mut c_void,
        destructor: CUhostFn,
        references: c_uint,
        flags: c_uint,
    ) -> Status {
        valid(references > 0 && flags == CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0)?;
        // SAFETY: the caller gives a function for the driver to call once with `data`.
        let destructor = unsafe { HostFunction::new(given(destructor)?, data) };
        let created = UserObject {
            destructor,
            references: references.into(),
            uses: Past::default(),
        };
        object.make(|| Ok(call.user_objects.insert(created)))
    }

    fn cuUserObjectRelease(call: &mut Call, object: CUuserObject, count: c_uint) -> Status {
        valid(count > 0)?;
        call.release_object(object, count.into())
    }

    fn cuGraphRetainUserObject(
        call: &mut Call,
        graph: CUgraph,
        object: CUuserObject,
        count: c_uint,
        flags: c_uint,
    ) -> Status {
        take_turn(call, graph)?;
        let moved = flags == CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE.0;
        valid(count > 0 && (moved || flags == 0))?;
        call.graphs.get(graph)?;
        call.user_objects.get_mut(object)?.references += if moved { 0 } else { count.into() };
        call.graphs[graph]
            .objects
            .extend(std::iter::repeat_n(object, count as usize));
        Ok(())
    }
);
