//! What a random program is made of.
//!
//! Steps name streams, buffers and graphs by slot. A step whose slot is empty is skipped, and ranges are
//! cut to fit, so a program still makes sense after a call has failed or a step has been taken out.

use std::fmt;

pub const STREAMS: usize = 4;
pub const BUFFERS: usize = 7;
/// The buffer slots from this one up hold pinned memory.
pub const FIRST_PINNED: usize = 5;
pub const GRAPHS: usize = 3;
/// The streams of each device that belong to the host application.
pub const HOST_STREAMS: usize = 2;
/// The shared arenas of each device.
pub const ARENAS: usize = 2;
/// The partitions of each device.
pub const PARTITIONS: usize = 2;
/// The pages that a disjoint view is taken to have.
pub const PAGES: usize = 4;
/// The most elements of a buffer that steps use.
pub const LONGEST: usize = 160;

#[derive(Clone)]
pub struct Program {
    pub seed: u64,
    pub setting: Setting,
    pub steps: Vec<Step>,
}

/// The machine. On a GPU only `context_current` has an effect.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub devices: usize,
    pub peers: bool,
    pub pools: bool,
    /// Whether dropped pool memory is kept for reuse, or freed in stream order at once.
    pub keeps_memory: bool,
    pub virtual_memory: bool,
    /// The most pinned memory that transfers with slices are staged in.
    pub staging_mebibytes: usize,
    /// Whether the calling thread has the last device's context current.
    pub context_current: bool,
}

/// A buffer's slot, and where in it a range starts.
#[derive(Clone, Copy)]
pub struct Part(pub usize, pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamKind {
    Owned,
    /// Made through another `Context` for the same driver context, as a plug-in would have.
    OwnedByPlugIn,
    InPartition(usize),
    Borrowed(usize),
    Wrapped(usize),
    Legacy,
    PerThread,
}

#[derive(Clone, Copy, Debug)]
pub enum Contents {
    Zeros,
    Uploaded,
    Unspecified,
    /// The zeroed start of an allocation that is large enough to be mapped in a capture.
    Large,
}

/// Memory that is mapped by hand, and zeroed once even in a capture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mapping {
    Growable,
    /// Growable, and steps use the elements around the end of its first piece of memory.
    GrowableAcrossPieces,
    Shareable,
}

/// How one stream waits for another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Stream,
    Event,
    ExportedEvent,
}

/// How a kernel gets its buffers.
#[derive(Clone, Copy, Debug)]
pub enum Passing {
    Slices,
    /// In a `WithBuffers`, which may have a release closure.
    Addresses {
        released: bool,
    },
    /// In tables, which are uploaded on the stream in this slot if that can be.
    Tables(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Pinning {
    Allocated,
    Registered,
    Wrapped,
}

#[derive(Clone, Copy, Debug)]
pub enum Waiting {
    Blocking,
    Polling,
    Awaiting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Graph,
    Error,
    Panic,
}

#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub count: usize,
    pub source_gap: usize,
    pub target_gap: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Capturing {
    pub graph: usize,
    pub parallel: bool,
    pub arena: Option<usize>,
    pub ending: Ending,
}

/// `on` is a stream's slot. An end of a copy that is `None` is a plain slice.
#[derive(Clone, Debug)]
#[rustfmt::skip]
pub enum Step {
    Open { on: usize, device: usize, kind: StreamKind },
    Wait { on: usize, other: usize, link: Link },
    Synchronize { on: usize },
    SynchronizeContext { device: usize },
    Trim { device: usize },

    Allocate { on: usize, slot: usize, len: usize, contents: Contents },
    Wrap { on: usize, slot: usize, len: usize, by_event: bool, read_only: bool },
    Map { on: usize, slot: usize, len: usize, how: Mapping },
    /// Of the first growable buffer from this slot on.
    Resize { on: usize, slot: usize, len: usize },
    /// Replaces the first shareable buffer from this slot on with an import of its export.
    Reimport { on: usize, slot: usize, read_only: bool },
    /// `into_parts`, which leaves out `gap` elements. The second slot gets the second half.
    Cut { slots: [usize; 2], gap: usize },
    Pin { device: usize, slot: usize, len: usize, how: Pinning },
    Drop { slot: usize, close: bool },
    /// `into_raw`, then `from_raw`.
    GiveUpAndTakeBack { on: usize, slot: usize },

    Launch { on: usize, a: Part, b: Part, out: Part, len: usize, microseconds: u32, passing: Passing },
    /// A launch on a disjoint view, of which it uses one page.
    Page { on: usize, a: Part, pool: Part, len: usize, page: usize, microseconds: u32 },
    /// A copy through two tensor maps.
    Tiles { on: usize, from: Part, to: Part, len: usize },
    Fill { on: usize, to: Part, len: usize },
    /// Fills the halves of `split_at_mut` on two streams.
    Split { on: [usize; 2], slot: usize, middle: usize },
    Copy { on: usize, from: Option<Part>, to: Option<Part>, len: usize, rows: Option<Rows> },
    /// Copies all of a large buffer, if there is one, from or to a slice. That takes several pieces.
    Bulk { on: usize, upload: bool },
    /// A future that is awaited at the end of the program.
    Download { on: usize, from: Part, len: usize },
    Guard { part: Part, len: usize, write: bool, waiting: Waiting },
    /// A raw copy in `with_raw`, which may call the library too.
    Raw { on: usize, from: Part, to: Part, len: usize, nested: bool },
    /// Mixes the host's memory, lent in the order of `lender`, into `out`, here or on another thread.
    Borrow { on: usize, lender: usize, out: Part, len: usize, elsewhere: bool },
    /// A host closure, which may be given a buffer to drop.
    Closure { on: usize, drops: Option<usize> },

    Capture { on: usize, how: Capturing, body: Body },
    /// Captures a graph's steps again, with other values and whichever buffers are in the slots now.
    Update { on: usize, graph: usize },
    Replay { on: usize, graph: usize, guarding: Option<Part> },
    DropGraph { graph: usize },
    /// The host captures the steps in global mode, replays them, and destroys its graph.
    HostCapture { on: usize, replays: usize, body: Body },

    /// The same views again and again, for which streams get shortcuts.
    Repeat { times: usize, body: Body },
    Batch { on: usize, body: Body },
    OnAnotherThread(Body),
}

#[derive(Clone)]
pub struct Body(pub Vec<Step>);

impl StreamKind {
    pub fn is_owned(self) -> bool {
        matches!(
            self,
            Self::Owned | Self::OwnedByPlugIn | Self::InPartition(_)
        )
    }
}

impl Step {
    /// Whether the manual says that it does not wait for the GPU, outside someone else's capture.
    pub fn never_blocks(&self) -> bool {
        matches!(
            self,
            Self::Open { .. }
                | Self::Wait { .. }
                | Self::Wrap { .. }
                | Self::Launch {
                    passing: Passing::Slices | Passing::Addresses { .. },
                    ..
                }
                | Self::Page { .. }
                | Self::Tiles { .. }
                | Self::Resize { .. }
                | Self::Fill { .. }
                | Self::Split { .. }
                | Self::Download { .. }
                | Self::Closure { .. }
                | Self::DropGraph { .. }
                | Self::Drop { close: false, .. }
                | Self::Replay { guarding: None, .. }
                | Self::Copy {
                    from: Some(Part(..FIRST_PINNED, _)),
                    to: Some(_),
                    ..
                }
                | Self::Copy {
                    from: Some(_),
                    to: Some(Part(..FIRST_PINNED, _)),
                    ..
                }
        )
    }

    pub fn body_mut(&mut self) -> Option<&mut Vec<Step>> {
        match self {
            Self::Capture { body, .. }
            | Self::HostCapture { body, .. }
            | Self::Repeat { body, .. }
            | Self::Batch { body, .. }
            | Self::OnAnotherThread(body) => Some(&mut body.0),
            _ => None,
        }
    }
}

impl Program {
    /// The program without its `index`th step, nested ones counted. `None` if it has too few.
    pub fn without(&self, mut index: usize) -> Option<Self> {
        fn remove(steps: &mut Vec<Step>, index: &mut usize) -> bool {
            (0..steps.len()).any(|place| {
                let Some(next) = index.checked_sub(1) else {
                    steps.remove(place);
                    return true;
                };
                *index = next;
                (steps[place].body_mut()).is_some_and(|body| remove(body, index))
            })
        }
        let mut shorter = self.clone();
        remove(&mut shorter.steps, &mut index).then_some(shorter)
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}..]", self.0, self.1)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: String = self.0.iter().map(|step| format!("\n{step:?}")).collect();
        write!(f, "[{}\n]", lines.replace('\n', "\n    "))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = Body(self.steps.clone());
        write!(f, "seed {}, {:?} {steps:?}", self.seed, self.setting)
    }
}
