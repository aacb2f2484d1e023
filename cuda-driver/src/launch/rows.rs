//! A [`Table`](crate::Table) as an argument.

use std::fmt;

use super::Args;
use super::typed::parameter;
use crate::buffer::endpoint::Sealed;
use crate::buffer::raw_call::Declared;
use crate::buffer::table::{AsTable, AsTableMut, Erased, Summary};
use crate::error::{Error, Result};
use crate::module::layout::Layout;
use bytemuck::Pod;

/// What a generated method makes of a table.
#[doc(hidden)]
pub struct Rows<'a, T> {
    /// The number of rows, as `#[len]` reads it.
    pub length: Option<usize>,
    summary: Summary,
    table: &'a dyn Erased<T>,
    writes: bool,
}

#[doc(hidden)]
impl<'a, T> Rows<'a, T> {
    pub fn read(table: &'a impl AsTable<T>) -> Self {
        Self::new(table, false)
    }

    pub fn write(table: &'a mut impl AsTableMut<T>) -> Self {
        Self::new(table, true)
    }

    fn new(table: &'a dyn Erased<T>, writes: bool) -> Self {
        let summary = table.summary(Sealed);
        Self {
            length: Some(summary.len),
            summary,
            table,
            writes,
        }
    }

    pub fn len(&self) -> usize {
        self.summary.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn min_len(&self) -> usize {
        self.summary.min_len
    }

    /// Declares it, and returns its address.
    pub(crate) fn declare(&self, into: &mut Declared<'a>) -> u64 {
        self.table.declare_rows(self.writes, into)
    }

    pub(crate) fn check_aligned(&self, name: &str, bytes: usize) -> Result<()> {
        match self.summary.address_bits.is_multiple_of(bytes as u64) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "a row of `{name}` does not start at a multiple of {bytes} bytes, which its elements need; pass views that do"
            ))),
        }
    }
}

impl<'a> Args<'a> {
    /// Adds a pointer to a table whose rows the kernel only reads.
    pub fn read_table<T>(&mut self, table: &'a (impl AsTable<T> + ?Sized)) -> &mut Self {
        let address = table.declare_rows(false, self.declared());
        self.value(address)
    }

    /// Adds a pointer to a table whose rows the kernel may read and write.
    pub fn write_table<T>(&mut self, table: &'a mut (impl AsTableMut<T> + ?Sized)) -> &mut Self {
        let address = (*table).declare_rows(true, self.declared());
        self.value(address)
    }
}

parameter!([T: Pod] &dyn AsTable<T>, Layout::table::<T>(false), <'a> |table: &'a dyn AsTable<T>, args| args.read_table(table));
parameter!(
    [T: Pod] &mut dyn AsTableMut<T>, Layout::table::<T>(true),
    <'a> |table: &'a mut dyn AsTableMut<T>, args| args.write_table(table)
);

impl<T> fmt::Debug for Rows<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)
    }
}
