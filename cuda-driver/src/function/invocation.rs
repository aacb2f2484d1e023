//! One call of a method that `#[functions]` generated.

use std::ffi::c_void;
use std::fmt;

use smallvec::SmallVec;

use super::checked::{Checked, note_unchecked};
use super::group::Group;
use super::handle::Handle;
use super::library::{DeclaredFunction, Functions};
use crate::buffer::raw_call::Declared;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::launch::rows::Rows;
use crate::launch::slice::Slice;
use crate::launch::wide::{Integer, Wide};
use crate::launch::{Args, Param, conditions};
use crate::module::layout::Named;
use crate::order::{Operand, Operation};
use crate::runtime::check_mode;
use crate::stream::Stream;
use crate::sys::CUstream;

/// Collects a function's operands and checks its declared conditions.
///
/// A step that fails returns a harmless value, and the call reports the first error in place of calling the function.
#[doc(hidden)]
pub struct Invocation<'a> {
    functions: &'a Functions,
    declared: &'static DeclaredFunction,
    /// The first error, once there is one.
    address: Result<*const c_void>,
    operands: SmallVec<[Operand<'a>; 16]>,
    is_collective: bool,
    /// Whether the function gets the stream, as an argument or through a handle.
    has_stream: bool,
    trial: Option<Box<Checked>>,
}

#[doc(hidden)]
impl<'a> Invocation<'a> {
    #[inline(always)]
    pub fn new(
        functions: &'a Functions,
        declared: &'static DeclaredFunction,
        address: Result<*const c_void>,
        takes_stream: bool,
    ) -> Self {
        Self {
            functions,
            declared,
            address,
            operands: SmallVec::new(),
            is_collective: false,
            has_stream: takes_stream,
            trial: None,
        }
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        if self.address.is_ok() {
            self.address = Err(error);
        }
    }

    #[inline(always)]
    pub fn length<T: Integer + TryFrom<usize> + Default>(
        &mut self,
        name: &str,
        slices: &[&str],
        lengths: &[Option<usize>],
    ) -> T {
        conditions::length(name, slices, lengths, |error| self.fail(error))
    }

    #[cold]
    pub fn unmet(&mut self, text: &str, condition: Wide, values: &[(&str, Wide)]) {
        self.fail(conditions::unmet(text, condition, values));
    }

    #[inline]
    pub fn value<T: Integer + Default>(
        &mut self,
        name: &str,
        text: &str,
        value: Wide,
        values: &[(&str, Wide)],
    ) -> T {
        value.get().and_then(T::narrow).unwrap_or_else(|| {
            self.fail(conditions::unfit::<T>(name, text, value, values));
            T::default()
        })
    }

    /// Declares a slice, and returns its address.
    #[inline(always)]
    pub fn slice(&mut self, name: &str, slice: Slice<'a>, alignment: usize) -> u64 {
        if !slice.address.is_multiple_of(alignment as u64) && !slice.is_empty() {
            self.misaligned(name, slice.address, alignment);
        }
        self.operands.push(slice.operand);
        slice.address
    }

    /// Declares a table, and returns its address.
    pub fn rows<T>(&mut self, name: &str, rows: &Rows<'a, T>, alignment: usize) -> u64 {
        let mut declared = Declared::default();
        let address = rows.declare(&mut declared);
        self.declare(rows.check_aligned(name, alignment).and(declared.checked()));
        address
    }

    fn declare(&mut self, operands: Result<&[Operand<'a>]>) {
        match operands {
            Ok(operands) => self.operands.extend_from_slice(operands),
            Err(error) => self.fail(error),
        }
    }

    #[cold]
    fn misaligned(&mut self, name: &str, address: u64, alignment: usize) {
        self.fail(Error::invalid(format!(
            "`{name}` is at {address:#x}, but must be aligned to {alignment} bytes; pass an aligned view, or lower the need with `#[aligned(n)]`"
        )));
    }

    /// Notes that the call may touch anything.
    #[inline]
    pub fn untracked(&mut self) {
        self.operands.push(Operand::Untracked);
    }

    /// The C form of a struct with views, which are declared.
    pub(super) fn encode<P: Param, const N: usize>(
        &mut self,
        value: &'a P,
        named: &Named,
        alignments: &[(usize, usize)],
    ) -> [u64; N] {
        let mut args = Args::new();
        args.shared_param(value);
        let first = self.operands.len();
        self.declare(args.operands());
        (self.operands[first..].iter_mut()).for_each(|it| *it = it.fixed());
        let words: [u64; N] = std::array::from_fn(|index| args.word(0, 8 * index).unwrap_or(0));
        let mut needs = SmallVec::<[_; 16]>::from_slice(alignments);
        named.visit_aligned(0, &mut |offset, bytes| {
            needs.retain(|need| need.0 != offset);
            needs.push((offset, bytes));
        });
        for (offset, bytes) in needs {
            if !words[offset / 8].is_multiple_of(bytes.max(1) as u64) {
                self.misaligned(named.path(offset, 8).text(), words[offset / 8], bytes);
            }
        }
        words
    }

    /// Declares a handle that the call may change, and tells it the stream.
    #[inline]
    pub fn handle_mut<T: Copy + 'static>(
        &mut self,
        name: &str,
        handle: &'a mut Handle<T>,
        stream: &Stream,
    ) -> T {
        self.check_handle(name, handle, stream);
        if self.address.is_ok() {
            match handle.bind_to(stream) {
                Ok(is_bound) => self.has_stream |= is_bound,
                Err(error) => self.fail(error),
            }
        }
        let handle = &*handle;
        self.operands.extend(handle.written());
        handle.as_raw()
    }

    /// Declares a handle that other calls may be using too.
    #[inline]
    pub fn handle<T: Copy + 'static>(
        &mut self,
        name: &str,
        handle: &'a Handle<T>,
        stream: &Stream,
    ) -> T {
        self.check_handle(name, handle, stream);
        if handle.has_binder() {
            self.fail(Error::invalid(format!(
                "`{name}` is told each call's stream, which changes it; declare it as `&mut Handle`"
            )));
        }
        self.operands.push(handle.read());
        handle.as_raw()
    }

    #[inline]
    fn check_handle<T: Copy + 'static>(&mut self, name: &str, handle: &Handle<T>, stream: &Stream) {
        if handle.context() != stream.context() {
            self.fail(other_context(
                format_args!("`{name}` belongs to"),
                handle.context(),
                stream,
            ));
        }
        if handle.is_collective() {
            self.is_collective = true;
            // Every rank has to begin its collectives in the same order, also in a parallel capture.
            self.untracked();
            handle
                .failure()
                .into_iter()
                .for_each(|error| self.fail(error));
        }
    }

    /// The function's address, if no step has failed.
    #[inline]
    fn checked(&self, stream: &Stream) -> Result<*const c_void> {
        let address = self.address.clone()?;
        if self.functions.context != *stream.context() {
            return Err(other_context(
                format_args!("it is loaded for"),
                &self.functions.context,
                stream,
            ));
        }
        if !self.has_stream {
            return Err(Error::invalid(
                "it is not given the stream, so its work could not be ordered; mark a parameter `#[stream]`, or call `Handle::bind`",
            ));
        }
        Ok(address)
    }

    /// The addresses that the function is given for its slices and tables, which in check mode are those of copies.
    /// `slices` has the name and the size of an element for each. It comes after all other steps.
    #[inline(always)]
    pub fn addresses<const N: usize>(
        &mut self,
        stream: &Stream,
        slices: &[(&str, usize)],
        addresses: [u64; N],
    ) -> [u64; N] {
        if !check_mode::is_on() {
            return addresses;
        }
        let mut moved = addresses;
        self.plan_check(stream, slices, &mut moved);
        moved
    }

    #[cold]
    fn plan_check(&mut self, stream: &Stream, slices: &[(&str, usize)], addresses: &mut [u64]) {
        let name = self.declared.name;
        if self.is_collective {
            note_unchecked(name);
        } else if self.checked(stream).is_ok() {
            match Checked::new(name, stream, &self.operands, slices, addresses) {
                Ok(checked) => self.trial = checked.map(Box::new),
                Err(error) => self.fail(error),
            }
        }
    }

    /// Calls `function` with its address and the stream's handle, as one operation.
    #[inline(always)]
    pub fn submit<R>(
        &mut self,
        stream: &Stream,
        function: impl FnOnce(*const c_void, CUstream) -> R,
    ) -> Result<R> {
        let address = self.checked(stream)?;
        // A library may allocate or load code in any call, which must not break someone's capture.
        let _current = stream.context().make_current_relaxed()?;
        let operation = Operation::launch(&self.operands).collective(self.is_collective);
        let (operation, mut value) = (operation.named(&self.declared.name), None);
        let call = |raw| {
            value = Some(function(address, raw));
            Ok(())
        };
        match self.trial.take() {
            None => stream.submit(operation, call),
            Some(checked) => {
                let mut call = Some(call);
                checked.run(stream, operation, &mut |raw| {
                    call.take().map_or(Ok(()), |call| call(raw))
                })
            }
        }?;
        Ok(value.expect("a submit that succeeds has made the call"))
    }

    /// Leaves that to `group`.
    pub fn defer(
        &mut self,
        group: &mut Group<'a>,
        stream: &Stream,
        function: impl FnOnce(*const c_void, CUstream) -> Result<()> + 'a,
    ) -> Result<()> {
        let (address, declared) = (self.checked(stream)?, self.declared);
        if check_mode::is_on() {
            note_unchecked(declared.name);
        }
        let call = move |raw| function(address, raw).map_err(|error| declared.failed(error));
        group.add(stream, &self.operands, Box::new(call))
    }

    /// Calls a function that queues no work.
    #[inline]
    pub fn call_now<R>(&mut self, function: impl FnOnce(*const c_void) -> R) -> Result<R> {
        let address = self.address.clone()?;
        let _current = self.functions.context.make_current_relaxed()?;
        Ok(function(address))
    }

    /// Names the function in an error.
    #[inline(always)]
    pub fn named<R>(&self, outcome: Result<R>) -> Result<R> {
        outcome.map_err(|error| self.declared.failed(error))
    }
}

impl DeclaredFunction {
    #[cold]
    fn failed(&self, error: Error) -> Error {
        error.doing(format_args!("call `{}`", self.name))
    }
}

#[cold]
fn other_context(subject: fmt::Arguments<'_>, context: &Context, stream: &Stream) -> Error {
    Error::invalid(format!(
        "{subject} {context:?}, and the stream belongs to {:?}",
        stream.context()
    ))
}

impl fmt::Debug for Invocation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation")
            .field("function", &self.declared.name)
            .finish_non_exhaustive()
    }
}
