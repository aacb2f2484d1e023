//! One function of a module.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use cuda_driver_image::{Behaviour, Class, Kind, Signatures};
use once_cell::sync::OnceCell;

use super::alignment::{self, Alignments};
use super::code::{Code, exists};
use super::expected::Expected;
use super::layout::{Layout, Sort};
use super::limits::{Limits, ptx_architecture};
use super::variables::Used;
use crate::error::{Error, ErrorKind, Result};
use crate::order::Operand;
use crate::runtime::locks::LeafMutex;
use crate::runtime::recent::{self, Label};
use crate::runtime::table::call;
use crate::{Context, sys};

/// A `__global__` function, from [`Module::kernel`](crate::Module::kernel).
///
/// It keeps its module loaded, is cheap to clone, and can be launched from many threads at once.
#[doc(alias = "CUfunction")]
#[derive(Clone)]
pub struct Kernel(pub(super) Arc<Inner>, pub(super) Alignments, Used);

/// All that a launch reads comes first, in as few cache lines as will hold it.
#[repr(C, align(64))]
pub(super) struct Inner {
    raw: sys::CUfunction,
    code: Arc<Code>,
    context_id: u64,
    /// Its name in C++, if that is known, and otherwise the symbol.
    label: Label,
    /// The dynamic shared memory that the driver allows the function now. It only grows.
    pub(super) shared_allowance: AtomicU32,
    limits: Limits,
    symbol: Box<str>,
    behaviour: Option<Behaviour>,
    params: OnceCell<Option<Vec<Expected>>>,
    /// Held while raising the allowance, so that a smaller request cannot overtake a larger one.
    pub(super) raising: LeafMutex<()>,
}

impl Kernel {
    /// Asks the driver for the function and for all that launches need to know of it.
    pub(super) fn find(code: &Arc<Code>, symbol: &str) -> Result<Option<Self>> {
        let _current = code.context().make_current_relaxed()?;
        let mut raw = sys::CUfunction::default();
        let found = exists(symbol, |symbol| {
            // SAFETY: the module is loaded, the name is terminated, and `raw` is writable.
            unsafe { call!(cuModuleGetFunction(&mut raw, code.raw(), symbol.as_ptr())) }
        })?;
        if !found {
            return Ok(None);
        }
        // SAFETY: `code` keeps the function loaded.
        let architecture = unsafe { ptx_architecture(raw) }?;
        let recorded = code.catalog.kernel(symbol);
        let behaviour = code.catalog.behaviour(symbol, architecture);
        let (behaviour, shape) = (
            behaviour.as_ref(),
            code.catalog.shape(symbol, behaviour.as_ref()),
        );
        // SAFETY: as above.
        let (limits, shared_allowance) =
            unsafe { Limits::query(code.context(), raw, behaviour, shape) }?;
        let inner = Inner {
            raw,
            code: code.clone(),
            context_id: code.context().id(),
            symbol: symbol.into(),
            label: recent::label(recorded.map_or(symbol, |it| &it.name)),
            limits,
            behaviour: behaviour.cloned(),
            params: recorded.map_or_else(OnceCell::new, |it| {
                Some(Expected::recorded(it, behaviour)).into()
            }),
            shared_allowance: shared_allowance.into(),
            raising: LeafMutex::new(()),
        };
        let is_pointer = |index: usize, _| {
            let param = recorded.and_then(|it| it.params.get(index));
            param.is_some_and(|it| match &it.ty {
                Some(ty) => matches!(ty.kind, Kind::Pointer(_)),
                None => it.class == Class::Pointer,
            })
        };
        let variables = code.variables.used_by(behaviour, is_pointer);
        Ok(Some(Self(
            Arc::new(inner),
            Alignments::of(behaviour),
            variables,
        )))
    }

    /// The same kernel, for launches whose arguments have these layouts, which tell pointers from numbers.
    pub(crate) fn taking(self, layout: impl Fn(usize) -> Option<Layout>) -> Self {
        let is_pointer = |index, offset: u64| {
            let part = layout(index).map(|it| it.named("").innermost(offset as usize, 8).0);
            part.is_some_and(|it| matches!(it.layout.sort, Sort::Pointer { .. }))
        };
        let Inner {
            code, behaviour, ..
        } = &*self.0;
        let variables = code.variables.used_by(behaviour.as_ref(), is_pointer);
        Self(self.0, self.1, variables)
    }

    /// The same kernel, whose launches need the address at byte `offset` of argument `index` aligned to `bytes`.
    /// Arguments count from 0, and the offset is 0 unless the argument is a struct.
    ///
    /// Without this, the widest access that the kernel's PTX makes through the pointer decides, unless it also
    /// has a narrower path. It is what `#[aligned(bytes)]` does in a declaration.
    ///
    /// # Errors
    /// If `bytes` is not a power of two up to 256, or the kernel has no address at that place.
    pub fn with_alignment(&self, index: usize, offset: usize, bytes: usize) -> Result<Self> {
        let holds_address =
            |params: &[Expected]| params.get(index).is_some_and(|it| it.has_word_at(offset));
        let problem = if !bytes.is_power_of_two() || bytes > alignment::MOST {
            format!("{bytes} is not a power of two up to {}", alignment::MOST)
        } else if !self.params()?.is_none_or(holds_address) {
            format!("it has no address at byte {offset} of the argument with index {index}")
        } else {
            return Ok(Self(
                self.0.clone(),
                self.1.with(index, offset, bytes),
                self.2.clone(),
            ));
        };
        Err(Error::invalid(problem).doing(format_args!("set an alignment for `{}`", self.symbol())))
    }

    /// The name that the driver and profilers know the kernel by.
    #[must_use]
    pub fn symbol(&self) -> &str {
        &self.0.symbol
    }

    /// The context that the kernel is loaded into.
    #[inline]
    #[must_use]
    pub fn context(&self) -> &Context {
        self.0.code.context()
    }

    #[inline]
    pub(crate) fn context_id(&self) -> u64 {
        self.0.context_id
    }

    /// The driver's handle, valid while this kernel lives.
    #[inline]
    #[must_use]
    pub fn as_raw(&self) -> sys::CUfunction {
        self.0.raw
    }

    /// What keeps the module loaded for a graph that captures a launch.
    #[inline]
    pub(crate) fn code_operand(&self) -> Operand<'_> {
        Operand::KeepAlive(&self.0.code)
    }

    #[inline]
    pub(crate) fn label(&self) -> Label {
        self.0.label
    }

    pub(crate) fn behaviour(&self) -> Option<&Behaviour> {
        self.0.behaviour.as_ref()
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    #[inline]
    pub(crate) fn alignments(&self) -> &Alignments {
        &self.1
    }

    #[inline]
    pub(crate) fn has_variables(&self) -> bool {
        !self.2.is_empty()
    }

    /// What each launch does to the module's variables, with their names.
    pub(crate) fn variable_accesses(&self) -> impl Iterator<Item = (&str, Operand<'_>)> {
        self.0.code.variables.accesses(&self.2)
    }

    /// What the build script or the PTX tells of the module.
    pub(crate) fn signatures(&self) -> Option<&Signatures> {
        self.0.code.catalog.signatures()
    }

    /// The parameters, unless the image is binary and the driver is older than 12.4.
    #[inline]
    pub(crate) fn params(&self) -> Result<Option<&[Expected]>> {
        let params = self.0.params.get_or_try_init(|| self.params_from_driver());
        params.map(Option::as_deref)
    }

    fn params_from_driver(&self) -> Result<Option<Vec<Expected>>> {
        let _current = self.context().make_current_relaxed()?;
        let mut params = Vec::new();
        loop {
            let (index, mut offset, mut size) = (params.len(), 0, 0);
            // SAFETY: the function is loaded, and the outputs are valid for writing.
            match unsafe {
                call!(cuFuncGetParamInfo(
                    self.as_raw(),
                    index,
                    &mut offset,
                    &mut size
                ))
            } {
                Ok(()) => params.push(Expected::sized(size)),
                Err(error) if error.kind() == ErrorKind::MissingFunction => return Ok(None),
                // This is the driver's answer past the last parameter.
                Err(error) if error.code() == Some(sys::CUresult::CUDA_ERROR_INVALID_VALUE) => {
                    return Ok(Some(params));
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("symbol", &self.symbol())
            .finish_non_exhaustive()
    }
}
