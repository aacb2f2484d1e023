//! The table of functions, filled on demand.

use std::ffi::*;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{fmt, ptr};

use crate::generated::*;

/// A slot that has not been looked up.
const UNBOUND: *mut c_void = ptr::null_mut();
/// A slot whose function the driver lacks. No function lies at this address.
const MISSING: *mut c_void = ptr::without_provenance_mut(1);

type Lookup = dyn Fn(&CStr) -> *const c_void + Send + Sync;

#[derive(PartialEq, Eq)]
struct Symbol {
    /// The exported name, with a NUL at its end.
    name: &'static str,
    since: u32,
}

/// A CUDA driver's functions.
///
/// Each is looked up by its exported name when first asked for. After that, asking costs one
/// atomic load. A library that was opened is never unloaded, so function pointers outlive the
/// `Driver` that gave them.
pub struct Driver {
    slots: [AtomicPtr<c_void>; SYMBOL_COUNT],
    lookup: Box<Lookup>,
    source: String,
}

impl Driver {
    /// Takes functions from `lookup`, which maps an exported name to an address, or to null if
    /// there is no such function. `source` describes it in messages.
    ///
    /// This serves a host that has loaded the driver already, and stand-ins for the driver.
    ///
    /// ```
    /// // SAFETY: this look-up returns no address at all.
    /// let driver = unsafe { cuda_sys::Driver::from_lookup("nothing", |_| std::ptr::null()) };
    /// assert_eq!(driver.cuFuncGetParamInfo().unwrap_err().since(), 12040);
    /// ```
    ///
    /// # Safety
    ///
    /// Each address must be that of a function with the signature and the behaviour of the
    /// driver's export of that name, and stay valid for as long as the process runs.
    /// `cuGetProcAddress` is not such a look-up: it picks among variants by version.
    #[must_use]
    pub unsafe fn from_lookup(
        source: impl Into<String>,
        lookup: impl Fn(&CStr) -> *const c_void + Send + Sync + 'static,
    ) -> Self {
        Self {
            slots: [const { AtomicPtr::new(UNBOUND) }; SYMBOL_COUNT],
            lookup: Box::new(lookup),
            source: source.into(),
        }
    }

    /// Where the functions come from: the file that was loaded (on Unix, its full path), or the
    /// description given to [`from_lookup`](Self::from_lookup).
    #[must_use]
    pub fn source(&self) -> &str {
        &self.source
    }

    /// # Safety
    ///
    /// `F` must be the function pointer type of the symbol in `slot`.
    #[inline]
    unsafe fn function<F: Copy>(&self, slot: usize) -> Result<F, MissingFunction> {
        // This is compiled once for each function that a program uses. With `?` and `transmute_copy`,
        // which are generic too, a debug build would compile several more functions each time.
        union Cast<F: Copy> {
            address: *mut c_void,
            function: F,
        }
        match self.address(slot) {
            // SAFETY: `from_lookup`'s caller vouches for the address, and ours for its type.
            Ok(address) => Ok(unsafe { Cast { address }.function }),
            Err(missing) => Err(missing),
        }
    }

    #[inline]
    fn address(&self, slot: usize) -> Result<*mut c_void, MissingFunction> {
        let address = self.slots[slot].load(Ordering::Acquire);
        if address <= MISSING {
            return self.bind(slot);
        }
        Ok(address)
    }

    /// Threads may race here, but they all store the same answer.
    #[cold]
    fn bind(&self, slot: usize) -> Result<*mut c_void, MissingFunction> {
        let symbol = &SYMBOLS[slot];
        let mut address = self.slots[slot].load(Ordering::Acquire);
        if address == UNBOUND {
            let name = CStr::from_bytes_with_nul(symbol.name.as_bytes());
            let found = (self.lookup)(name.expect("generated names end in NUL")).cast_mut();
            address = if found.is_null() { MISSING } else { found };
            self.slots[slot].store(address, Ordering::Release);
        }
        if address == MISSING {
            return Err(MissingFunction(symbol));
        }
        Ok(address)
    }
}

/// Makes the table's slots, and the method of each, from the generated list of functions.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $ty:ty),*) since $major:literal, $minor:literal;)*) => {
        /// The position of each function in `SYMBOLS` and in a driver's table.
        #[allow(non_camel_case_types, reason = "functions keep their C names")]
        enum Slot {
            $($name,)*
        }

        const SYMBOL_COUNT: usize = [$($major),*].len();

        static SYMBOLS: [Symbol; SYMBOL_COUNT] = [$(Symbol {
            name: concat!(stringify!($name), "\0"),
            since: $major * 1000 + $minor * 10,
        },)*];

        /// The driver's functions. Each method binds one on first use and returns it, or fails if
        /// the driver lacks it.
        #[allow(clippy::missing_errors_doc, reason = "said once for all, above")]
        #[allow(non_snake_case, reason = "functions and parameters keep their C names")]
        #[allow(clippy::type_complexity, reason = "C dictates the signatures")]
        impl Driver {$(
            #[doc = concat!("Since CUDA ", $major, ".", $minor, ".")]
            #[inline]
            pub fn $name(
                &self,
            ) -> Result<unsafe extern "system" fn($($parameter: $ty),*) -> CUresult, MissingFunction>
            {
                // SAFETY: the header gives the symbol in this slot this signature.
                unsafe { self.function(Slot::$name as usize) }
            }
        )*}
    };
}

include!("generated/functions.rs");

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}

/// The driver does not export a function, which usually means that it is too old.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MissingFunction(&'static Symbol);

impl MissingFunction {
    /// The function's exported name.
    #[must_use]
    pub fn name(&self) -> &'static str {
        self.0.name.trim_end_matches('\0')
    }

    /// The version that introduced it, as `cuDriverGetVersion` counts: 12040 is CUDA 12.4.
    #[must_use]
    pub fn since(&self) -> u32 {
        self.0.since
    }
}

impl fmt::Display for MissingFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, major, minor) = (self.name(), self.since() / 1000, self.since() % 1000 / 10);
        write!(
            f,
            "the CUDA driver has no `{name}`, which needs a driver for CUDA {major}.{minor} or \
             later; update the driver"
        )
    }
}

impl fmt::Debug for MissingFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MissingFunction")
            .field("name", &self.name())
            .field("since", &self.since())
            .finish()
    }
}

impl std::error::Error for MissingFunction {}
