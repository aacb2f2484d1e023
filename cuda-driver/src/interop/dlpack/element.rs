//! The types of a tensor's elements.

use std::any::type_name;
use std::fmt;

use bytemuck::Pod;
use dlpark::ffi::DLDataTypeCode as Code;

use crate::error::{Error, Result};

/// An element type as DLPack describes it. Any code is allowed, also those of later versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    /// A byte that is 0 or 1. No Rust type is both that and plain data, so use [`Tensor::bytes`](super::Tensor::bytes).
    pub const BOOL: Self = Self::new(Code::BOOL.0, 8, 1);

    /// The type with this `DLDataTypeCode`, made of `lanes` values of `bits` bits.
    #[must_use]
    pub const fn new(code: u8, bits: u8, lanes: u16) -> Self {
        Self { code, bits, lanes }
    }

    /// Its `DLDataTypeCode`.
    #[must_use]
    pub const fn code(self) -> u8 {
        self.code
    }

    /// The bits in each lane.
    #[must_use]
    pub const fn bits(self) -> u8 {
        self.bits
    }

    /// The values in each element, which is 1 except for vector types.
    #[must_use]
    pub const fn lanes(self) -> u16 {
        self.lanes
    }

    /// The bytes in each element.
    pub(super) fn size(self) -> Result<usize> {
        match usize::from(self.bits) * usize::from(self.lanes) {
            bits if bits > 0 && bits.is_multiple_of(8) => Ok(bits / 8),
            bits => Err(Error::invalid(format!(
                "an element of {self} has {bits} bits, which is not one or more whole bytes; view it as uint8"
            ))),
        }
    }

    pub(super) fn check_is<T: Element>(self) -> Result<()> {
        if self == T::TYPE && self.size()? == size_of::<T>() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "its elements are {self}, and `{}` is {} in {} byte(s); convert it, or ask for its own type",
            type_name::<T>(),
            T::TYPE,
            size_of::<T>()
        )))
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.bits;
        match Code(self.code) {
            Code::INT => write!(f, "int{bits}"),
            Code::UINT => write!(f, "uint{bits}"),
            Code::FLOAT => write!(f, "float{bits}"),
            Code::BFLOAT => write!(f, "bfloat{bits}"),
            Code::COMPLEX => write!(f, "complex{bits}"),
            Code::BOOL => write!(f, "bool{bits}"),
            Code(code) => write!(f, "type {code} of {bits} bits"),
        }?;
        match self.lanes {
            1 => Ok(()),
            lanes => write!(f, " x {lanes}"),
        }
    }
}

/// A Rust type that stands for a [`DataType`]. Implement it for your own complex or 8-bit float type.
pub trait Element: Pod {
    /// What DLPack calls it. Its size must be that of `Self`, or tensors refuse the type.
    const TYPE: DataType;
}

macro_rules! elements {
    ($code:ident: $($type:ty),*) => {$(
        impl Element for $type {
            const TYPE: DataType = DataType::new(Code::$code.0, 8 * size_of::<Self>() as u8, 1);
        }
    )*};
}
elements!(INT: i8, i16, i32, i64);
elements!(UINT: u8, u16, u32, u64);
elements!(FLOAT: f32, f64);
#[cfg(feature = "half")]
elements!(FLOAT: half::f16);
#[cfg(feature = "half")]
elements!(BFLOAT: half::bf16);
