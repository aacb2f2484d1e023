//! One call of a generated launcher.

use std::{fmt, ptr};

use bytemuck::NoUninit;

use super::checked::Source;
use super::enqueue::{Values, check_alignment, enqueue, enqueue_arguments, enqueue_plain, failed};
use super::field::{Field, Route};
use super::geometry::{AXES, Geometry, refusal, refuse};
use super::rows::Rows;
use super::slice::Slice;
use super::wide::{Integer, Wide};
use super::{Args, LaunchConfig, conditions};
use crate::alloc::place::ALIGNMENT;
use crate::error::{Error, ErrorKind, Result};
use crate::module::declared::{Bound, Table};
use crate::module::layout::{Named, Sort};
use crate::order::Operand;
use crate::runtime::check_mode;
use crate::{Dim, Kernel, Stream};

/// Collects a launcher's arguments and checks its declared conditions.
///
/// A step that fails returns a harmless value, and [`launch`](Self::launch) reports the first error.
/// Steps take `&mut self` or are called by path, so that no trait in scope can stand in for one.
#[doc(hidden)]
pub struct Call<'a> {
    table: &'a Table,
    index: usize,
    is_safe: bool,
    /// The first error, once there is one.
    kernel: Result<&'a Kernel>,
    geometry: Geometry,
}

/// The arguments of a launcher that takes more than numbers and slices.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Packer<'a>(Args<'a>);

/// A slice argument's operand, as generated code can hold it.
#[derive(Clone, Copy)]
#[doc(hidden)]
#[repr(transparent)]
#[expect(missing_debug_implementations, reason = "only generated code sees it")]
pub struct SliceOperand<'a>(Operand<'a>);

/// Numbers and addresses as a kernel's parameters have them: in order, each aligned to its size.
///
/// [`Args`] can hold the same, but a launch through it takes 2 to 5% longer and misses its target.
#[doc(hidden)]
#[derive(Debug)]
pub struct Flat<'a> {
    bytes: &'a mut [u8],
    len: usize,
    /// Each bit that is set in any address.
    address_bits: u64,
}

#[doc(hidden)]
impl<'a> Flat<'a> {
    /// `room` has a word for each argument.
    #[inline(always)]
    pub fn new(room: &'a mut [u64]) -> Self {
        Self {
            bytes: bytemuck::cast_slice_mut(room),
            len: 0,
            address_bits: 0,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn put<T: NoUninit>(&mut self, value: T) {
        let start = self.len.next_multiple_of(size_of::<T>());
        self.len = start + size_of::<T>();
        self.bytes[start..self.len].copy_from_slice(bytemuck::bytes_of(&value));
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn put_address(&mut self, slice: Slice<'_>) {
        self.address_bits |= slice.address;
        self.put(slice.address);
    }

    /// The argument with this index, if it is an address. `params` are all of them.
    fn address(&self, params: &[Named], index: usize) -> Option<u64> {
        let sizes = params.get(..=index)?.iter().map(|param| param.layout.size);
        let end = sizes.fold(0_usize, |end, size| end.next_multiple_of(size) + size);
        let is_address = matches!(params[index].layout.sort, Sort::Pointer { .. });
        is_address.then(|| bytemuck::pod_read_unaligned(&self.bytes[end - 8..end]))
    }
}

#[doc(hidden)]
impl<T> Bound<T> {
    #[inline]
    pub fn call(&self, index: usize, is_safe: bool) -> Call<'_> {
        let table = &self.table;
        let (kernel, geometry) = (table.kernel(index), Geometry::default());
        Call {
            table,
            index,
            is_safe,
            kernel,
            geometry,
        }
    }
}

#[doc(hidden)]
impl<'a> Call<'a> {
    #[cold]
    fn fail(&mut self, error: Error) {
        if self.kernel.is_ok() {
            self.kernel = Err(error);
        }
    }

    #[cold]
    fn refuse(&mut self, problem: fmt::Arguments<'_>) {
        self.fail(refusal(ErrorKind::InvalidArgument, problem));
    }

    /// `#[len]`: the length that all the slices have, null ones aside.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn length<T: Integer + TryFrom<usize> + Default>(
        &mut self,
        name: &str,
        slices: &[&str],
        lengths: &[Option<usize>],
    ) -> T {
        conditions::length(name, slices, lengths, |error| self.fail(error))
    }

    /// A number in `#[launch]`.
    #[inline]
    pub fn size(&mut self, text: &str, value: Wide) -> usize {
        value
            .get()
            .and_then(|value| usize::try_from(value).ok())
            .unwrap_or_else(|| {
                self.refuse(format_args!("`{text}` is {value}, which cannot be a size"));
                0
            })
    }

    /// Takes the geometry from the declaration alone.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn configure(&mut self, config: &LaunchConfig) {
        let Ok(kernel) = self.kernel else { return };
        if let Some(line) = Geometry::line(config, kernel.limits()) {
            self.geometry = line;
            return;
        }
        self.configure_any(config, kernel);
    }

    fn configure_any(&mut self, config: &LaunchConfig, kernel: &Kernel) {
        let geometry =
            Geometry::new(config, kernel.limits()).and_then(|geometry| match self.is_safe {
                true => geometry.check_axes(kernel.limits()).map(|()| geometry),
                false => Ok(geometry),
            });
        match geometry {
            Ok(geometry) => self.geometry = geometry,
            Err(error) => self.fail(error),
        }
    }

    /// Takes the geometry from the caller, within what the declaration fixes.
    #[inline]
    pub fn configure_within(&mut self, given: LaunchConfig, declared: &LaunchConfig) {
        match merge(given, declared, self.is_safe) {
            Ok(config) => self.configure(&config),
            Err(error) => self.fail(error),
        }
    }

    #[inline]
    pub fn grid(&self) -> [u32; 3] {
        self.geometry.grid
    }

    #[inline]
    pub fn block(&self) -> [u32; 3] {
        self.geometry.block
    }

    #[inline]
    pub fn shared_bytes(&self) -> u32 {
        self.geometry.shared_bytes
    }

    /// Checks that the threads along an axis can be counted in the widest of these parameters.
    /// Unless the parameter is `exactly` their number, C++ computes with at least an `int`.
    #[inline]
    pub fn check_index(&mut self, axis: usize, exactly: bool, params: &[(&str, u64)]) {
        let Some(&(name, limit)) = params.iter().max_by_key(|(_, limit)| limit) else {
            return;
        };
        let limit = if exactly {
            limit
        } else {
            limit.max(i32::LIMIT)
        };
        let threads = u64::from(self.geometry.grid[axis]) * u64::from(self.geometry.block[axis]);
        if threads > limit {
            self.refuse_index(axis, threads, name, limit);
        }
    }

    #[cold]
    fn refuse_index(&mut self, axis: usize, threads: u64, name: &str, limit: u64) {
        self.refuse(format_args!(
            "whole blocks make {threads} threads along {}, so their index would overflow the \
             type of `{name}`, which holds at most {limit}; use a wider type in the kernel",
            AXES[axis]
        ));
    }

    /// A `#[requires]` that does not hold. Where no thread runs, no condition matters.
    #[cold]
    pub fn unmet(&mut self, text: &str, condition: Wide, values: &[(&str, Wide)]) {
        if !self.geometry.is_empty() {
            self.fail(conditions::unmet(text, condition, values));
        }
    }

    #[inline]
    pub fn check_rows<T>(&mut self, name: &str, rows: &Rows<'_, T>, alignment: usize) {
        if let Err(error) = rows.check_aligned(name, alignment) {
            self.fail(error);
        }
    }

    /// The last of the operands, which [`launch`](Self::launch) fills in.
    pub const ROOM_FOR_CODE: SliceOperand<'static> = SliceOperand(Operand::None);

    #[inline]
    pub fn operand(slice: Slice<'_>) -> SliceOperand<'_> {
        SliceOperand(slice.operand)
    }

    /// Launches with arguments that are all numbers and slices, unless a step has failed.
    ///
    /// # Safety
    /// As for [`Kernel::launch`]. `flat` has each argument, and `slices` each one that is a slice, and then room for the code.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn launch<'b>(
        &mut self,
        stream: &Stream,
        slices: &mut [SliceOperand<'b>],
        flat: &Flat<'_>,
    ) -> Result<()>
    where
        'a: 'b,
    {
        // SAFETY: `SliceOperand` is transparent.
        let operands = unsafe { &mut *(ptr::from_mut(slices) as *mut [Operand<'b>]) };
        if self
            .kernel
            .as_ref()
            .is_ok_and(|kernel| !kernel.alignments().allows_all(flat.address_bits))
        {
            self.check_flat(flat);
        }
        let bytes = &flat.bytes[..flat.len];
        // SAFETY: the caller vouches for the launch.
        let launched = unsafe {
            match self.kernel {
                Ok(kernel) if !kernel.has_variables() && !check_mode::is_on() => {
                    operands[operands.len() - 1] = kernel.code_operand();
                    enqueue_plain(
                        kernel,
                        stream,
                        &self.geometry,
                        operands,
                        Values::Flat(bytes),
                    )
                }
                _ => self.launch_flat(stream, operands, bytes),
            }
        };
        launched.map_err(|error| self.named(error))
    }

    /// # Safety
    /// As for [`launch`](Self::launch), with the arguments' `operands` and `bytes`.
    unsafe fn launch_flat(
        &self,
        stream: &Stream,
        operands: &[Operand<'_>],
        bytes: &[u8],
    ) -> Result<()> {
        let (kernel, values) = (self.checked(operands)?, Values::Flat(bytes));
        let source = Source::Flat(bytes, self.table, self.index);
        // SAFETY: passed on from the caller.
        unsafe { enqueue_arguments(kernel, stream, &self.geometry, operands, values, source) }
    }

    /// Launches, unless a step has failed.
    ///
    /// # Safety
    /// As for [`Kernel::launch`].
    pub unsafe fn launch_packed(
        &mut self,
        stream: &Stream,
        Packer(args): &Packer<'_>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the launch.
        let launch =
            |kernel| unsafe { enqueue(kernel, stream, &self.geometry, args, self.params()) };
        (args.operands().and_then(|operands| self.checked(operands)))
            .and_then(launch)
            .map_err(|error| self.named(error))
    }

    fn params(&self) -> &'static [Named] {
        self.table
            .declared(self.index)
            .map_or(&[], |declared| declared.params)
    }

    #[inline(never)]
    fn check_flat(&mut self, flat: &Flat<'_>) {
        if let (Ok(kernel), false) = (&self.kernel, self.geometry.is_empty())
            && let Err(error) = check_alignment(kernel, self.params(), &|index, _| {
                flat.address(self.params(), index)
            })
        {
            self.fail(error);
        }
    }

    /// The kernel, if no step has failed.
    fn checked(&self, operands: &[Operand<'_>]) -> Result<&'a Kernel> {
        let kernel = self.kernel.clone()?;
        if kernel.has_variables() {
            self.check_aliases(kernel, operands)?;
        }
        Ok(kernel)
    }

    #[cold]
    fn named(&self, error: Error) -> Error {
        failed(
            error,
            self.table
                .declared(self.index)
                .map_or("", |declared| declared.name),
        )
    }

    /// The borrow checker keeps arguments apart, but does not see that a kernel also reaches its
    /// module's variables by name.
    fn check_aliases(&self, kernel: &Kernel, operands: &[Operand<'_>]) -> Result<()> {
        for (name, variable) in kernel.variable_accesses() {
            if self.is_safe && operands.iter().any(|it| it.conflicts_with(&variable)) {
                refuse!(
                    InvalidArgument,
                    "an argument is the module's own variable `{name}`, which the kernel can also \
                     reach by name and so race with; pass a copy"
                );
            }
        }
        Ok(())
    }
}

#[doc(hidden)]
impl<'a> Packer<'a> {
    #[inline]
    pub fn value(&mut self, value: impl NoUninit) {
        self.0.value(value);
    }

    #[inline]
    pub fn slice(&mut self, slice: Slice<'a>) {
        self.0.slice(slice);
    }

    /// As rustc passes a slice: the address, which is only null for `None`, and the number of elements.
    #[inline]
    pub fn slice_and_length(&mut self, slice: Slice<'a>) {
        let dangling = if slice.is_some() { ALIGNMENT as u64 } else { 0 };
        let address = Some(self.0.tracked(slice)).filter(|&it| it != 0);
        self.0
            .value([address.unwrap_or(dangling), slice.len() as u64]);
    }

    #[inline]
    pub fn rows<T>(&mut self, rows: &Rows<'a, T>) {
        let address = rows.declare(self.0.declared());
        self.0.value(address);
    }

    #[inline]
    pub fn field<F: Field<M>, M>(&mut self, value: &'a F, _: Route<M>) {
        self.0.field::<F, M>(value);
    }
}

#[inline]
fn merge(given: LaunchConfig, declared: &LaunchConfig, is_safe: bool) -> Result<LaunchConfig> {
    if given.programmatic && is_safe && !declared.programmatic {
        refuse!(
            InvalidArgument,
            "a programmatic launch can start before earlier kernels have ended; if this one waits \
             for them, vouch for that with `#[launch(programmatic)]` on its declaration"
        );
    }
    if given.wide_index && is_safe && !declared.wide_index {
        refuse!(
            InvalidArgument,
            "only its declaration can vouch for the kernel's indices, with `#[launch(wide_index)]`"
        );
    }
    if let Some((given, least)) = given.shared_bytes.zip(declared.shared_bytes)
        && given < least
    {
        refuse!(
            InvalidArgument,
            "it is given {given} bytes of shared memory, but declared to need {least}"
        );
    }
    Ok(LaunchConfig {
        block: fixed("block", given.block, declared.block)?,
        cluster: fixed("cluster", given.cluster, declared.cluster)?,
        shared_bytes: given.shared_bytes.or(declared.shared_bytes),
        cooperative: given.cooperative || declared.cooperative,
        programmatic: given.programmatic || declared.programmatic,
        wide_index: given.wide_index || declared.wide_index,
        ..given
    })
}

#[inline]
fn fixed(what: &str, given: Option<Dim>, declared: Option<Dim>) -> Result<Option<Dim>> {
    match given.zip(declared) {
        Some((given, declared)) if given != declared => {
            refuse!(
                InvalidArgument,
                "the {what} is {given}, but the declaration fixes it at {declared}"
            )
        }
        _ => Ok(given.or(declared)),
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("kernel", &self.kernel)
            .finish_non_exhaustive()
    }
}
