//! The library trusts a pointer to hold what the shape says, so each slice is measured first.

use crate::dtype::DType;
use crate::error::{Error, Result};

pub(crate) fn expect_values(shape: &[usize], given: usize) -> Result<()> {
    expect(shape, element_count(shape), given, "values")
}

pub(crate) fn expect_bytes(dtype: DType, shape: &[usize], given: usize) -> Result<()> {
    let width = dtype.expect_plain()?;
    let bits = element_count(shape).and_then(|count| count.checked_mul(width));
    expect(shape, bits.map(|bits| bits.div_ceil(8)), given, "bytes")
}

fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
}

fn expect(shape: &[usize], needed: Option<usize>, given: usize, unit: &str) -> Result<()> {
    let problem = match needed {
        Some(needed) if needed == given => return Ok(()),
        Some(needed) => format!("needs {needed} {unit}, but {given} were given"),
        None => "has too many elements".to_owned(),
    };
    Err(Error::invalid(format!("The shape {shape:?} {problem}.")))
}
