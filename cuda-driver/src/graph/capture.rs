//! Making a graph from a closure.

use super::Graph;
use super::recording::{CaptureOptions, record};
use crate::error::{Doing, Error, Result};
use crate::stream::Stream;

impl Stream {
    /// Runs `body`, and returns a graph of the work that it queued on this stream, with what it returned.
    /// None of that work runs until the graph is launched.
    ///
    /// The code is the same as outside a capture. What a graph cannot hold, such as a download into a slice, is an
    /// error that leaves the capture intact. Buffers that `body` allocates hold nothing until the first replay, and
    /// those that it drops are reused within the graph. Another stream joins by
    /// [waiting](Self::wait_stream) for this one, and is joined back at the end. Until then, other threads' calls
    /// on those streams fail, as does work elsewhere that conflicts with the captured work.
    ///
    /// ```
    /// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
    /// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
    /// let mut x = stream.zeros::<u32>(2)?;
    /// let (graph, copy) = stream.capture(|stream| stream.upload(&x))?;
    /// stream.copy(&[1, 2], &mut x)?;
    /// graph.launch(&stream)?;
    /// assert_eq!(stream.download(&copy)?, [1, 2]);
    /// # Ok::<(), cuda_driver::Error>(())
    /// ```
    ///
    /// # Errors
    /// The error of `body`; or if this is the legacy stream or is being captured already, or the driver fails.
    /// The capture ends in any case, also if `body` panics.
    #[doc(alias("cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiate"))]
    pub fn capture<R, E: From<Error>>(
        &self,
        body: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<(Graph, R), E> {
        self.capture_with(&CaptureOptions::new(), body)
    }

    /// Like [`capture`](Self::capture), but each operation only waits for those whose bytes it needs,
    /// so that independent work written for one stream runs side by side. An edge that others imply is left out.
    /// Where many operations each read dozens of views that were written apart, one now and then waits for the readers
    /// before it and stands for all the writers, which keeps the number of edges in proportion to that of the nodes.
    ///
    /// Raw calls, host closures and launches with raw pointers keep their place: they come after all that
    /// is before them, and before all that follows.
    ///
    /// Reusing a dropped temporary can add a dependency, so up to 8 MiB of the latest are set aside until one of those
    /// calls, and the graph can need that much more memory than from `capture`. A temporary of 8 MiB or more is reused at
    /// once: to overlap work on such buffers, keep them until the capture ends.
    ///
    /// # Errors
    /// As [`capture`](Self::capture).
    pub fn capture_parallel<R, E: From<Error>>(
        &self,
        body: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<(Graph, R), E> {
        self.capture_with(&CaptureOptions::new().parallel(true), body)
    }

    /// [`capture`](Self::capture) with options.
    ///
    /// # Errors
    /// As [`capture`](Self::capture), and if the arena is of another context or another capture is using it.
    pub fn capture_with<R, E: From<Error>>(
        &self,
        options: &CaptureOptions,
        body: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<(Graph, R), E> {
        let (recording, value) = record(self, options, body)?;
        Ok((
            Graph::instantiate(self.context(), recording, options).doing("instantiate a graph")?,
            value,
        ))
    }
}
