//! The functions of a library that is linked statically.

macro_rules! functions {
    ($($declarations:tt)*) => {
        unsafe extern "C" { $($declarations)* }
    };
}
pub(crate) use functions;

pub(crate) fn load() -> Result<(), &'static str> {
    Ok(())
}
