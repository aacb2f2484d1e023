//! Kernels that are found by name at run time, but launched with typed arguments.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::{NoUninit, Pod};

use super::enqueue::{enqueue, failed};
use super::geometry::Geometry;
use super::slice::Slice;
use super::{Args, LaunchConfig, Param};
use crate::error::Result;
use crate::module::expected::{compare, compare_members};
use crate::module::layout::{Layout, Sort};
use crate::{AsView, AsViewMut, Kernel, Module, Stream};

pub(super) mod sealed {
    pub trait SignatureItem {}

    /// A seal of its own, because any type that derives `Param` has the other.
    pub trait Signature {}
}

/// The type of one parameter in a [`Signature`].
///
/// | Written as | Argument | C++ |
/// |---|---|---|
/// | a number, `bool` or [vector](crate::vector) | itself | the same |
/// | [`ByValue<T>`] | `T` | any type without padding |
/// | a struct that derives [`Param`] | a mutable reference to it | the struct |
/// | `&[T]`, `&mut [T]` | a reference to a buffer or view | `const T*`, `T*` |
/// | `Option<&[T]>`, `Option<&mut [T]>` | the same, or `None` | a nullable pointer |
/// | `&dyn AsTable<T>`, `&mut dyn AsTableMut<T>` | a reference to a [`Table`](crate::Table) | `const T* const*`, `T* const*` |
/// | a [`TensorMap`](crate::TensorMap) or a [`WithBuffers`](crate::WithBuffers) | a mutable reference to it | `CUtensorMap`, or the value |
/// | `*const T`, `*mut T` | itself | any pointer |
pub trait SignatureItem: sealed::SignatureItem {
    /// What the launch takes for it.
    type Argument<'a>
    where
        Self: 'a;

    #[doc(hidden)]
    const LAYOUT: Layout;

    #[doc(hidden)]
    fn add<'a>(argument: Self::Argument<'a>, args: &mut Args<'a>)
    where
        Self: 'a;
}

/// In a [`Signature`], a `T` that is passed by value: a generic element type, or another crate's.
#[derive(Debug)]
pub struct ByValue<T>(PhantomData<fn() -> T>);

macro_rules! parameter {
    (
        [$($generics:tt)*] $type:ty, $layout:expr,
        <$a:lifetime> |$argument:ident: $argument_type:ty, $args:ident| $add:expr
    ) => {
        impl<$($generics)*> $crate::launch::typed::sealed::SignatureItem for $type {}

        impl<$($generics)*> $crate::SignatureItem for $type {
            type Argument<$a> = $argument_type where Self: $a;

            const LAYOUT: Layout = $layout;

            #[inline]
            fn add<$a>($argument: Self::Argument<$a>, $args: &mut $crate::Args<$a>)
            where
                Self: $a,
            {
                $add;
            }
        }
    };
}
pub(super) use parameter;

macro_rules! by_value {
    ($type:ty) => {
        super::typed::parameter!(
            [] $type, <$type as Primitive>::LAYOUT, <'a> |value: $type, args| args.value(value)
        );
    };
}
pub(super) use by_value;

const fn slice_of<T>(mutable: bool) -> Layout {
    Layout::slice::<T>(mutable)
}

parameter!([T: NoUninit] ByValue<T>, Layout::new::<T>(Sort::Bytes), <'a> |value: T, args| args.value(value));
parameter!([P: Param] P, <P as Param>::LAYOUT, <'a> |value: &'a mut P, args| args.param(value));
parameter!([T] *const T, Layout::POINTER, <'a> |pointer: *const T, args| args.pointer(pointer));
parameter!([T] *mut T, Layout::POINTER, <'a> |pointer: *mut T, args| args.pointer(pointer));
parameter!([T: Pod] &[T], slice_of::<T>(false), <'a> |buffer: &'a dyn AsView<T>, args| args.read(buffer));
parameter!(
    [T: Pod] &mut [T], slice_of::<T>(true),
    <'a> |buffer: &'a mut dyn AsViewMut<T>, args| args.write(buffer)
);
parameter!(
    [T: Pod] Option<&[T]>, slice_of::<T>(false),
    <'a> |buffer: Option<&'a dyn AsView<T>>, args| args.slice(buffer.map_or(Slice::NULL, Slice::read))
);
parameter!(
    [T: Pod] Option<&mut [T]>, slice_of::<T>(true),
    <'a> |buffer: Option<&'a mut dyn AsViewMut<T>>, args|
        args.slice(buffer.map_or(Slice::NULL, Slice::write))
);

/// A kernel's parameters, as a tuple of up to 20 [`SignatureItem`]s: `(i32, f32, &[f32], &mut [f32])`.
pub trait Signature: sealed::Signature {
    /// The tuple that the launch takes.
    type Arguments<'a>
    where
        Self: 'a;

    #[doc(hidden)]
    const LAYOUTS: &'static [Layout];

    #[doc(hidden)]
    fn add<'a>(arguments: Self::Arguments<'a>, args: &mut Args<'a>)
    where
        Self: 'a;
}

macro_rules! signatures {
    (@one $($name:ident)*) => {
        impl<$($name),*> sealed::Signature for ($($name,)*) {}

        impl<$($name: SignatureItem),*> Signature for ($($name,)*) {
            type Arguments<'a> = ($($name::Argument<'a>,)*) where Self: 'a;

            const LAYOUTS: &'static [Layout] = &[$($name::LAYOUT),*];

            #[inline]
            #[allow(non_snake_case, unused_variables, reason = "values are named for their types")]
            fn add<'a>(($($name,)*): Self::Arguments<'a>, args: &mut Args<'a>)
            where
                Self: 'a,
            {
                $($name::add($name, args);)*
            }
        }
    };
    ($($first:ident $($rest:ident)*)?) => {
        signatures!(@one $($first $($rest)*)?);
        $(signatures!($($rest)*);)?
    };
}
signatures!(A B C D E F G H I J K L M N O P Q R S T);

/// A [`Kernel`] whose parameters have been checked against the [`Signature`] `S`.
///
/// See [`Module`] for an example. To store one, write its slices as `&'static [T]`; the arguments
/// need not live that long.
pub struct TypedKernel<S> {
    kernel: Kernel,
    signature: PhantomData<fn() -> S>,
}

impl Module {
    /// The [kernel](Self::kernel) with this name, [checked](Kernel::typed) against a signature.
    ///
    /// # Errors
    /// If there is no such kernel, or it has other parameters.
    pub fn typed_kernel<S: Signature>(&self, name: &str) -> Result<TypedKernel<S>> {
        self.kernel(name)?.typed()
    }
}

impl Kernel {
    /// Checks the kernel's parameters against a signature, so that its launches need not.
    ///
    /// For a module that a build script made, that covers the number and sizes of the parameters,
    /// which are floats, integers or pointers, the size and constness of what is pointed at, and the fields of
    /// a struct that is passed by value, as far as both languages show them. Generic fields are checked for size.
    /// Other PTX tells the number, the sizes, usually which are floats, and which pointers it stores through. Other binary images
    /// tell the number and sizes, on drivers from 12.4.
    ///
    /// # Errors
    /// If the kernel has other parameters.
    pub fn typed<S: Signature>(self) -> Result<TypedKernel<S>> {
        self.check(S::LAYOUTS)?;
        Ok(TypedKernel {
            kernel: self.taking(|index| S::LAYOUTS.get(index).copied()),
            signature: PhantomData,
        })
    }

    fn check(&self, layouts: &[Layout]) -> Result<()> {
        let given = Vec::from_iter(layouts.iter().map(|layout| layout.named("")));
        let checked = self.params().and_then(|expected| {
            let Some(expected) = expected else {
                return Ok(());
            };
            compare(&given, expected)?;
            self.signatures()
                .map_or(Ok(()), |it| compare_members(&given, expected, it))
        });
        checked.map_err(|error| {
            error.doing(format_args!("use `{}` with this signature", self.symbol()))
        })
    }
}

impl<S: Signature> TypedKernel<S> {
    /// Launches the kernel, ordered by the buffers among its arguments.
    ///
    /// # Errors
    /// If the geometry is beyond the limits of the kernel or the device, the stream or a buffer
    /// belongs to another context, or the driver fails.
    ///
    /// # Safety
    /// As for [`Kernel::launch`].
    #[inline]
    pub unsafe fn launch<'a>(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: S::Arguments<'a>,
    ) -> Result<()>
    where
        S: 'a,
    {
        let mut args = Args::new();
        S::add(arguments, &mut args);
        let launched = Geometry::new(&config, self.kernel.limits()).and_then(|geometry| {
            // SAFETY: the caller vouches for the launch.
            unsafe { enqueue(&self.kernel, stream, &geometry, &args, &[]) }
        });
        launched.map_err(|error| failed(error, self.kernel.symbol()))
    }

    /// The kernel, for its attributes and occupancy.
    #[must_use]
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }
}

impl<S> Clone for TypedKernel<S> {
    fn clone(&self) -> Self {
        Self {
            kernel: self.kernel.clone(),
            signature: PhantomData,
        }
    }
}

impl<S> fmt::Debug for TypedKernel<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedKernel").field(&self.kernel).finish()
    }
}
