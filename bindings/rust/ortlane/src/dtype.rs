use std::ffi::CStr;
use std::fmt;
use std::str::FromStr;

use ortlane_sys as sys;

use crate::error::{Error, Result};
use crate::ffi;

macro_rules! dtypes {
    ($($name:ident = $raw:ident,)*) => {
        /// ONNX's element types. Those that no [`Element`] stores go in and out as bytes. Types
        /// below 8 bits are packed, the first element in the lowest bits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(i32)]
        #[allow(missing_docs)]
        pub enum DType {
            $($name = sys::$raw,)*
        }

        impl DType {
            pub(crate) fn from_raw(raw: sys::ortlane_dtype) -> Option<Self> {
                match raw {
                    $(sys::$raw => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

dtypes! {
    Bool = ORTLANE_BOOL,
    Int2 = ORTLANE_INT2,
    Int4 = ORTLANE_INT4,
    Int8 = ORTLANE_INT8,
    Int16 = ORTLANE_INT16,
    Int32 = ORTLANE_INT32,
    Int64 = ORTLANE_INT64,
    Uint2 = ORTLANE_UINT2,
    Uint4 = ORTLANE_UINT4,
    Uint8 = ORTLANE_UINT8,
    Uint16 = ORTLANE_UINT16,
    Uint32 = ORTLANE_UINT32,
    Uint64 = ORTLANE_UINT64,
    Float4E2M1Fn = ORTLANE_FLOAT4_E2M1FN,
    Float8E4M3Fn = ORTLANE_FLOAT8_E4M3FN,
    Float8E4M3Fnuz = ORTLANE_FLOAT8_E4M3FNUZ,
    Float8E5M2 = ORTLANE_FLOAT8_E5M2,
    Float8E5M2Fnuz = ORTLANE_FLOAT8_E5M2FNUZ,
    Float8E8M0Fnu = ORTLANE_FLOAT8_E8M0FNU,
    Bfloat16 = ORTLANE_BFLOAT16,
    Float16 = ORTLANE_FLOAT16,
    Float32 = ORTLANE_FLOAT32,
    Float64 = ORTLANE_FLOAT64,
    Complex64 = ORTLANE_COMPLEX64,
    Complex128 = ORTLANE_COMPLEX128,
    String = ORTLANE_STRING,
}

impl DType {
    /// The name that NumPy or ml_dtypes uses, such as "float32" or "bool".
    pub fn name(self) -> &'static str {
        // SAFETY: Every type has a name, which is static.
        let name = unsafe { CStr::from_ptr(sys::ortlane_dtype_name(self.raw())) };
        name.to_str().expect("names of types are ASCII")
    }

    /// The size of an element. Strings have none.
    pub fn bits(self) -> Option<usize> {
        // SAFETY: It takes any number.
        (self != Self::String).then(|| unsafe { sys::ortlane_dtype_bits(self.raw()) })
    }

    pub(crate) fn raw(self) -> sys::ortlane_dtype {
        self as sys::ortlane_dtype
    }

    /// In C a string is a pointer, which must not be read from or written as the caller's bytes.
    pub(crate) fn expect_plain(self) -> Result<usize> {
        self.bits().ok_or_else(|| {
            let advice = "Use Tensor::from_strings, and read them with strings().";
            Error::invalid(format!("Strings are not plain memory. {advice}"))
        })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        ffi::load_library()?;
        // SAFETY: The text ends in NUL.
        let raw = unsafe { sys::ortlane_dtype_parse(ffi::c_string(name)?.as_ptr()) };
        Self::from_raw(raw).ok_or_else(|| {
            Error::invalid(format!("{name:?} is not an element type, such as \"float32\"."))
        })
    }
}

mod sealed {
    #[allow(unnameable_types)]
    pub trait Sealed {}
}

/// A Rust type that stores one of ONNX's element types.
// Unsafe code relies on these having no padding and, but for `bool`, no invalid bit pattern.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The type that it stores.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {
        $(impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(bool => Bool, f32 => Float32, f64 => Float64);
elements!(i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64);
elements!(u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64);
#[cfg(feature = "half")]
elements!(half::f16 => Float16, half::bf16 => Bfloat16);
#[cfg(feature = "num-complex")]
elements!(num_complex::Complex<f32> => Complex64, num_complex::Complex<f64> => Complex128);

pub(crate) fn as_bytes<T: Element>(values: &[T]) -> &[u8] {
    // SAFETY: Elements have no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// ONNX takes any byte but 0 for true, and a model can give such a one. A `bool` must be 0 or 1.
pub(crate) fn normalize_bools(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = u8::from(*byte != 0);
    }
}
