//! The shapes of the generated items.

macro_rules! enums {
    ($($name:ident($repr:ty) { $($constant:ident = $value:literal,)* })*) => {$(
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub $repr);

        impl $name {
            $(pub const $constant: Self = Self($value);)*

            /// The C name of this value, or `None` if these bindings have none. Needs no driver.
            #[inline]
            #[must_use]
            #[allow(unreachable_patterns, reason = "of two names for a value, the first wins")]
            pub const fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some(stringify!($constant)),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => f.debug_tuple(stringify!($name)).field(&self.0).finish(),
                }
            }
        }
    )*};
}

macro_rules! handles {
    ($($name:ident($pointee:ident);)*) => {$(
        #[derive(Debug)]
        #[repr(C)]
        pub struct $pointee {
            _opaque: [u8; 0],
        }

        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub *mut $pointee);

        // SAFETY: a handle is a name that only the driver dereferences, inside `unsafe` calls.
        unsafe impl Send for $name {}
        // SAFETY: a shared reference gives access to nothing but a copy of that name.
        unsafe impl Sync for $name {}

        impl $name {
            /// Whether this is the null handle, which is also the default.
            #[inline]
            #[must_use]
            pub const fn is_null(self) -> bool {
                self.0.is_null()
            }
        }
    )*};
}

macro_rules! zeroed_default {
    ($name:ident) => {
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                // SAFETY: it holds only numbers, raw pointers and optional function pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    };
}

/// `Debug` for a type that holds a union, whose active member is unknown.
macro_rules! opaque_debug {
    ($name:ident) => {
        impl std::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

/// Fails the build for any target on which Rust's layout is not the one that clang computed.
macro_rules! assert_layouts {
    ($($name:ident, size $size:literal, align $align:literal { $($field:ident: $offset:literal),* })*) => {$(
        const _: () = assert!(
            size_of::<$name>() == $size
                && align_of::<$name>() == $align
                $(&& std::mem::offset_of!($name, $field) == $offset)*,
            concat!("the layout of `", stringify!($name), "` differs from C's"),
        );
    )*};
}
