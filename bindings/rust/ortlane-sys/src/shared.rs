//! The functions of a shared library, which is opened at run time.
//!
//! Cargo does not let a dependency set a program's run-time search path. So a program that linked
//! the shared library would start only under `cargo run`.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

use crate::bindings::Functions;

/// The build script sets these two.
const FILE: &str = env!("ORTLANE_SYS_FILE");
const FOLDER_AT_BUILD: &str = env!("ORTLANE_SYS_FOLDER");

/// Defines `Functions`, and for each declaration a function that calls the library's.
macro_rules! functions {
    ($(pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        pub(crate) struct Functions {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// `library` is libortlane, and stays loaded while the functions are in use.
            pub(crate) unsafe fn find(
                library: &libloading::Library,
            ) -> Result<Self, libloading::Error> {
                // SAFETY: The types come from the library's header.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }

        $(
            #[allow(clippy::missing_safety_doc, clippy::too_many_arguments)]
            pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                let found = crate::library::opened().unwrap_or_else(|reason| panic!("{reason}"));
                // SAFETY: The caller's promise.
                unsafe { (found.$name)($($argument),*) }
            }
        )*
    };
}
pub(crate) use functions;

pub(crate) fn load() -> Result<(), &'static str> {
    opened().map(drop)
}

pub(crate) fn opened() -> Result<&'static Functions, &'static str> {
    static OPENED: OnceLock<Result<(Functions, Library), String>> = OnceLock::new();
    OPENED.get_or_init(search).as_ref().map(|(functions, _)| functions).map_err(String::as_str)
}

/// Opens the library on the main thread, before `main`. Only then can it make `exit` wait for other
/// threads' calls before any static object is destroyed. If this fails, the first call searches
/// again and reports the error.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static OPEN_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn open() {
        std::mem::forget(search());
    }
    open
};

fn search() -> Result<(Functions, Library), String> {
    let beside_program = env::current_exe().ok().map(|program| program.with_file_name(FILE));
    // The system searches its library path for a name without a folder.
    let others = [Path::new(FOLDER_AT_BUILD).join(FILE), PathBuf::from(FILE)];
    let mut message =
        format!("{FILE} was not loaded. Put it beside the program, or on the library path.");
    for path in beside_program.into_iter().chain(others) {
        // SAFETY: A file of this name is libortlane. `opened` never drops it.
        let opened = unsafe {
            Library::new(&path).and_then(|library| Ok((Functions::find(&library)?, library)))
        };
        match opened {
            Ok(found) => return Ok(found),
            Err(cause) => message += &format!("\n  Tried {}: {cause}", path.display()),
        }
    }
    Err(message)
}
