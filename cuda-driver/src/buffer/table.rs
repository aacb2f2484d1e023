//! Arrays of pointers to buffers.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::device::DeviceBuffer;
use super::endpoint::{AsView, AsViewMut, Sealed};
use super::raw_call::{Declared, RawArgs};
use super::view::ViewMut;
use crate::error::{Doing, Result};
use crate::order::Mode;
use crate::stream::Stream;

/// An array of pointers in device memory, together with the buffers that they point at.
///
/// Each row is an `R`: a view, a buffer, or a reference to one. A call that is given the table is ordered by every row,
/// and a graph keeps them all.
///
/// | C++ | Declared as | The launcher takes |
/// |---|---|---|
/// | `const T* const*` | `&[&[T]]` | `&table` |
/// | `T* const*` | `&mut [&mut [T]]` | `&mut table`, whose rows are mutable |
///
/// If C++ lets the kernel change the pointers, as `T**` does, the declaration vouches that it does not with
/// `#[read_only]`. In `#[requires]` a table has `len()`, and `min_len()` for its shortest row. `#[aligned(n)]` is about the rows.
///
/// ```
/// # unsafe { cuda_driver::Driver::install("simulator", cuda_sim::lookup) }?;
/// # let stream = cuda_driver::Context::primary(0)?.create_stream()?;
/// #[cuda_driver::kernels(Gather)]
/// unsafe extern "C" {
///     #[launch(threads = n)]
///     #[requires(rows.min_len() >= 1)]
///     safe fn firsts(#[len(rows, to)] n: i32, rows: &[&[f32]], to: &mut [f32]);
/// }
///
/// let (a, b) = (stream.upload(&[1.0f32, 2.0])?, stream.upload(&[3.0f32])?);
/// let table = stream.upload_table([a.as_view(), b.as_view()])?;
/// # Ok::<(), cuda_driver::Error>(())
/// ```
pub struct Table<T, R> {
    pointers: DeviceBuffer<u64>,
    rows: Vec<R>,
    /// What `pointers` holds.
    addresses: Vec<u64>,
    summary: Summary,
    elements: PhantomData<T>,
}

/// What the checks of a call need to know of a table.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub(crate) len: usize,
    /// Of the shortest row, or `usize::MAX` if there is none.
    pub(crate) min_len: usize,
    /// Each bit that is set in the address of any row that has elements.
    pub(crate) address_bits: u64,
}

impl Stream {
    /// Uploads the address of each row.
    ///
    /// # Errors
    /// As [`upload`](Self::upload).
    pub fn upload_table<T: Pod, R: AsView<T>>(
        &self,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<Table<T, R>> {
        let rows = Vec::from_iter(rows);
        let address = |row: &R| row.region(Sealed).address();
        let addresses = Vec::from_iter(rows.iter().map(address));
        let summary = Summary {
            len: rows.len(),
            min_len: rows.iter().map(R::len).min().unwrap_or(usize::MAX),
            address_bits: (rows.iter().filter(|row| !row.is_empty()))
                .fold(0, |bits, row| bits | address(row)),
        };
        let pointers = self.upload(&addresses).doing("upload a table")?;
        Ok(Table {
            pointers,
            rows,
            addresses,
            summary,
            elements: PhantomData,
        })
    }
}

impl<T, R> Table<T, R> {
    /// The rows, in the order of their pointers.
    #[must_use]
    pub fn rows(&self) -> &[R] {
        &self.rows
    }

    /// Gives the rows back.
    #[must_use]
    pub fn into_rows(self) -> Vec<R> {
        self.rows
    }

    /// A row, to be written by itself.
    ///
    /// # Panics
    /// If there is no such row.
    #[must_use]
    #[track_caller]
    pub fn row_mut(&mut self, index: usize) -> ViewMut<'_, T>
    where
        R: AsViewMut<T>,
    {
        self.rows[index].as_view_mut()
    }
}

/// A [`Table`] whose rows a call can read. Sealed.
pub trait AsTable<T>: Erased<T> {}

/// A [`Table`] whose rows a call can write. Sealed.
pub trait AsTableMut<T>: AsTable<T> {}

impl<T: Pod, R: AsView<T>> AsTable<T> for Table<T, R> {}
impl<T: Pod, R: AsViewMut<T>> AsTableMut<T> for Table<T, R> {}

/// A table without the type of its rows. It cannot be named outside the crate.
pub trait Erased<T> {
    fn summary(&self, _: Sealed) -> Summary;

    /// Declares the pointers and the rows, and returns the table's address. Whoever `writes` must borrow it mutably.
    fn declare_rows<'a>(&'a self, writes: bool, into: &mut Declared<'a>) -> u64;
}

impl<T: Pod, R: AsView<T>> Erased<T> for Table<T, R> {
    fn summary(&self, _: Sealed) -> Summary {
        self.summary
    }

    fn declare_rows<'a>(&'a self, writes: bool, into: &mut Declared<'a>) -> u64 {
        let mode = if writes { Mode::Write } else { Mode::Read };
        into.operands.reserve(self.rows.len() + 1);
        into.operands.push(self.pointers.bytes().read());
        for (row, &address) in self.rows.iter().zip(&self.addresses) {
            into.refer(row.region(Sealed), mode, address);
        }
        self.pointers.as_raw()
    }
}

impl<T: Pod, R: AsView<T>> RawArgs for &Table<T, R> {
    type Raw = *const *const T;

    fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw {
        std::ptr::without_provenance(self.declare_rows(false, operands) as usize)
    }
}

impl<T: Pod, R: AsViewMut<T>> RawArgs for &mut Table<T, R> {
    type Raw = *const *mut T;

    fn declare<'a>(&'a self, operands: &mut Declared<'a>, _: Sealed) -> Self::Raw {
        std::ptr::without_provenance(self.declare_rows(true, operands) as usize)
    }
}

impl<T, R: fmt::Debug> fmt::Debug for Table<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.rows).finish()
    }
}
