//! A module together with the declarations of a `#[kernels]` block.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use once_cell::sync::OnceCell;

use super::declarations::{Declarations, DeclaredKernel};
use super::expected::compare;
use super::layout::Sort;
use super::{Kernel, Module};
use crate::error::{Error, ErrorKind, Result};
use crate::{Context, DeviceBuffer};

/// The only field of the generated type `T`.
///
/// The user's module can see that field. Naming `T` here keeps safe code from moving one block's
/// module under another block's launchers.
#[doc(hidden)]
pub struct Bound<T> {
    pub(crate) table: Table,
    owner: PhantomData<fn(T) -> T>,
}

/// The part of [`Bound`] that is not generic, and so is compiled once.
#[derive(Clone)]
pub(crate) struct Table {
    module: Module,
    /// In the order declared. Each is looked up at its first launch.
    kernels: Arc<[OnceCell<Kernel>]>,
}

/// A kernel's place among the declarations, its symbol, and its [alignments](DeclaredKernel::alignments).
#[cfg(feature = "nvrtc")]
pub(crate) type Found<'a> = (usize, &'a str, Vec<(usize, usize, usize)>);

#[doc(hidden)]
impl<T> Bound<T> {
    /// Loads an image that the macro has checked.
    ///
    /// # Safety
    /// The image is a compiler's output, and the declarations are `T`'s and true of it.
    pub unsafe fn embedded(
        context: &Context,
        declared: &'static Declarations,
        image: &'static [u8],
        record: Option<&'static str>,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the image.
        let table = unsafe { Table::new(context, declared, image, record) }?;
        Ok(Self {
            table,
            owner: PhantomData,
        })
    }

    /// Loads an image, and checks each declared kernel that it has.
    ///
    /// # Safety
    /// As for [`embedded`](Self::embedded).
    pub unsafe fn load(
        context: &Context,
        declared: &'static Declarations,
        image: &[u8],
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the image.
        let table = unsafe { Table::new(context, declared, image, None) }?;
        table.check()?;
        Ok(Self {
            table,
            owner: PhantomData,
        })
    }

    /// Loads an image whose record has been compared with the declarations.
    ///
    /// # Safety
    /// As for [`embedded`](Self::embedded).
    #[cfg(feature = "nvrtc")]
    pub(crate) unsafe fn compiled(
        context: &Context,
        declared: &'static Declarations,
        image: &[u8],
        record: &str,
        found: &[Found<'_>],
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the image.
        let table = unsafe { Table::new(context, declared, image, Some(record)) }?;
        for (index, symbol, alignments) in found {
            table.kernels[*index].get_or_try_init(|| table.find_as(*index, symbol, alignments))?;
        }
        Ok(Self {
            table,
            owner: PhantomData,
        })
    }

    pub fn module(&self) -> &Module {
        &self.table.module
    }

    /// # Safety
    /// The kernels stay sound with whatever is written to the buffer.
    pub unsafe fn variable<E: Pod>(&self, index: usize) -> Result<DeviceBuffer<E>> {
        let module = &self.table.module.0;
        let name = module.declared.variables[index]
            .as_ref()
            .map_or("", |declared| declared.name);
        let buffer = match module.code.variables.declared(index) {
            Some(variable) => variable.buffer(),
            None => Err(Error::new(
                ErrorKind::NotFound,
                "the code for this GPU has no such variable",
            )),
        };
        buffer.map_err(|error| {
            error.doing(format_args!("use `{name}` of `{}`", module.declared.name))
        })
    }
}

impl Table {
    /// # Safety
    /// The image is a compiler's output.
    unsafe fn new(
        context: &Context,
        declared: &'static Declarations,
        image: &[u8],
        record: Option<&str>,
    ) -> Result<Self> {
        let label = format!("`{}`", declared.name);
        // SAFETY: the caller vouches for the image.
        let module = unsafe { Module::new(context, label, image, record, declared) }?;
        Ok(Self {
            module,
            kernels: declared.kernels.iter().map(|_| OnceCell::new()).collect(),
        })
    }

    fn check(&self) -> Result<()> {
        let Declarations {
            name: block,
            kernels,
            ..
        } = self.module.0.declared;
        for declared in kernels.iter().flatten() {
            // One that is missing fails alone, when it is launched.
            let Some(kernel) = self.module.by_symbol(declared.symbol)? else {
                continue;
            };
            let checked = match kernel.params()? {
                _ if declared.needs_required_block && kernel.limits().required_block.is_none() => {
                    Err(Error::invalid(
                        "its `grid` counts blocks, and the image does not fix their size; declare that with `block`",
                    ))
                }
                Some(expected) => compare(declared.params, expected),
                None => Ok(()),
            };
            checked
                .map_err(|error| error.explained(ErrorKind::InvalidImage, str::to_owned))
                .map_err(|error| {
                    error.doing(format_args!("load `{}` of `{block}`", declared.name))
                })?;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn kernel(&self, index: usize) -> Result<&Kernel> {
        self.kernels[index].get_or_try_init(|| self.find(index))
    }

    /// Goes by the symbol alone: any other name might lead to a kernel that was not vouched for.
    #[cold]
    fn find(&self, index: usize) -> Result<Kernel> {
        let (symbol, alignments) = self
            .declared(index)
            .map_or(("", &[][..]), |it| (it.symbol, it.alignments));
        self.find_as(index, symbol, alignments)
    }

    fn find_as(
        &self,
        index: usize,
        symbol: &str,
        alignments: &[(usize, usize, usize)],
    ) -> Result<Kernel> {
        let params = self.declared(index).map_or(&[][..], |it| it.params);
        let kernel = self
            .module
            .by_symbol(symbol)?
            .filter(|kernel| kernel.symbol() == symbol);
        let mut kernel = kernel.ok_or_else(|| self.module.0.code.missing_kernel(symbol, None))?;
        let is_buffer = |&(index, offset, _): &(usize, usize, usize)| {
            let layout = params[index].innermost(offset, 8).0.layout;
            matches!(layout.sort, Sort::Pointer { .. }) && !layout.raw
        };
        kernel.1 = kernel.1.and(alignments.iter().copied().filter(is_buffer));
        for (index, param) in params.iter().enumerate() {
            param.visit_aligned(0, &mut |offset, bytes| {
                kernel.1 = kernel.1.with(index, offset, bytes)
            });
        }
        Ok(kernel.taking(|index| Some(params.get(index)?.layout)))
    }

    pub(crate) fn declared(&self, index: usize) -> Option<&'static DeclaredKernel> {
        self.module.0.declared.kernels[index].as_ref()
    }
}

impl<T> Clone for Bound<T> {
    fn clone(&self) -> Self {
        Self {
            table: self.table.clone(),
            owner: PhantomData,
        }
    }
}

impl<T> fmt::Debug for Bound<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.module.fmt(f)
    }
}
