//! The objects behind handles.

use std::ops::{Index, IndexMut};

use cuda_sys::{
    CUcontext, CUdevResourceDesc, CUevent, CUfunction, CUgraph, CUgraphExec, CUgraphNode,
    CUgreenCtx, CUmemoryPool, CUmodule, CUresult, CUstream, CUuserObject,
};

/// A driver handle, which the simulator fills with a number.
pub(crate) trait Handle: Copy {
    /// Keeps the handles of different types apart.
    const TAG: u64;
    fn bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! handles {
    ($($name:ident = $tag:literal),*) => {$(
        impl Handle for $name {
            const TAG: u64 = $tag;

            fn bits(self) -> u64 {
                self.0.addr() as u64
            }

            fn from_bits(bits: u64) -> Self {
                Self(std::ptr::without_provenance_mut(bits as usize))
            }
        }
    )*};
}

handles!(
    CUcontext = 1,
    CUstream = 2,
    CUevent = 3,
    CUmemoryPool = 4,
    CUmodule = 5,
    CUfunction = 6,
    CUgraph = 7,
    CUgraphExec = 8,
    CUgraphNode = 9,
    CUuserObject = 10,
    CUgreenCtx = 12,
    CUdevResourceDesc = 13
);

/// The handle of `cuMemCreate`.
impl Handle for u64 {
    const TAG: u64 = 11;

    fn bits(self) -> u64 {
        self
    }

    fn from_bits(bits: u64) -> Self {
        bits
    }
}

/// Why a call failed.
#[derive(Debug)]
pub(crate) enum Refusal {
    Code(CUresult),
    /// A handle of the named type that is not live, which is also a finding.
    Stale(&'static str, u64),
}

impl From<CUresult> for Refusal {
    fn from(code: CUresult) -> Self {
        Self::Code(code)
    }
}

pub(crate) type Status<T = ()> = Result<T, Refusal>;

/// Fails with `code` unless `condition` holds.
pub(crate) fn require(condition: bool, code: CUresult) -> Status {
    if condition { Ok(()) } else { Err(code.into()) }
}

/// Fails with `CUDA_ERROR_INVALID_VALUE` unless `condition` holds.
pub(crate) fn valid(condition: bool) -> Status {
    require(condition, CUresult::CUDA_ERROR_INVALID_VALUE)
}

/// Objects by handle. As in the driver, a destroyed object's handle is the next one given out.
pub(crate) struct Table<H, T> {
    slots: Vec<Option<T>>,
    vacant: Vec<usize>,
    first: H,
}

const STRIDE: u64 = 16;

/// Whether a table made this handle, in another generation.
pub(crate) fn is_of_other_generation(handle: u64, generation: u64) -> bool {
    handle >> 56 != 0 && (handle >> 32 ^ generation) & 0xff_ffff != 0
}

impl<H: Handle, T> Table<H, T> {
    /// Tables of different generations share no handles.
    pub fn new(generation: u64) -> Self {
        let first = H::from_bits(H::TAG << 56 | (generation & 0xff_ffff) << 32);
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
            first,
        }
    }

    pub fn insert(&mut self, object: T) -> H {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(object);
        self.handle(slot)
    }

    pub fn get(&self, handle: H) -> Status<&T> {
        let object = self.slots.get(self.slot(handle)).and_then(Option::as_ref);
        object.ok_or_else(|| stale(handle))
    }

    pub fn get_mut(&mut self, handle: H) -> Status<&mut T> {
        let slot = self.slot(handle);
        let object = self.slots.get_mut(slot).and_then(Option::as_mut);
        object.ok_or_else(|| stale(handle))
    }

    pub fn remove(&mut self, handle: H) -> Status<T> {
        let slot = self.slot(handle);
        let object = self.slots.get_mut(slot).and_then(Option::take);
        let object = object.ok_or_else(|| stale(handle))?;
        self.vacant.push(slot);
        Ok(object)
    }

    /// Removes the objects that `doomed` picks.
    pub fn extract(&mut self, doomed: impl Fn(&T) -> bool) -> Vec<T> {
        let handles = self.handles(doomed).into_iter();
        handles
            .filter_map(|handle| self.remove(handle).ok())
            .collect()
    }

    /// The handles of the objects that `wanted` picks.
    pub fn handles(&self, wanted: impl Fn(&T) -> bool) -> Vec<H> {
        let slots = self.slots.iter().enumerate();
        let picked = slots.filter(|(_, object)| object.as_ref().is_some_and(&wanted));
        picked.map(|(slot, _)| self.handle(slot)).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }

    fn handle(&self, slot: usize) -> H {
        H::from_bits(self.first.bits() + slot as u64 * STRIDE)
    }

    fn slot(&self, handle: H) -> usize {
        let offset = handle.bits().wrapping_sub(self.first.bits());
        if offset.is_multiple_of(STRIDE) {
            (offset / STRIDE) as usize
        } else {
            usize::MAX
        }
    }
}

/// The refusal for a handle that is not live.
pub(crate) fn stale<H: Handle>(handle: H) -> Refusal {
    let name = std::any::type_name::<H>();
    Refusal::Stale(name.rsplit(':').next().unwrap_or(name), handle.bits())
}

/// For handles that have been checked already.
impl<H: Handle, T> Index<H> for Table<H, T> {
    type Output = T;

    fn index(&self, handle: H) -> &T {
        self.get(handle).expect("the handle was checked")
    }
}

impl<H: Handle, T> IndexMut<H> for Table<H, T> {
    fn index_mut(&mut self, handle: H) -> &mut T {
        self.get_mut(handle).expect("the handle was checked")
    }
}
