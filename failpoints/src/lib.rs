//! Lets a test kill or freeze a worker at a named step. Without the feature `enabled`, none of it is built.
//!
//! `LOCKGATE_FAILPOINTS` names a folder, so that a test can arm workers while they run. A file there
//! that has a failpoint's name holds `kill N` or `freeze N`. The first process to pass that point N
//! times renames the file to `<name>@<its id>`, and sends itself SIGKILL or SIGSTOP.

#[cfg(feature = "enabled")]
mod armed;

#[cfg(feature = "enabled")]
pub use armed::{fencing_is_off, pass};

#[cfg(feature = "enabled")]
#[macro_export]
macro_rules! failpoint {
    ($name:literal) => {
        $crate::pass($name)
    };
}

#[cfg(not(feature = "enabled"))]
#[macro_export]
macro_rules! failpoint {
    ($name:literal) => {{
        let _ = $name;
    }};
}

#[cfg(not(feature = "enabled"))]
pub const fn fencing_is_off() -> bool {
    false
}
