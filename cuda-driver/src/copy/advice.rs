//! What to do in place of a copy that a graph cannot hold.

pub(super) const NO_SLICE_IN_GRAPH: &str =
    "copy into a `PinnedBuffer`, or download after launching the graph";
pub(super) const NO_HOST_COPY_IN_GRAPH: &str =
    "copy between host buffers before the capture, or through a device buffer";
pub(super) const NO_PEER_COPY_IN_GRAPH: &str =
    "copy between contexts before or after launching the graph";
/// For an upload that meets a capture which began after its caller had looked for one.
pub(super) const UPLOAD_AGAIN: &str = "upload again";
