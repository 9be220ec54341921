//! Plain data that the other modules hand each other, and that is saved as JSON.

mod checks;
mod evidence;
mod ids;
mod job;
mod progress;
mod receipt;
mod usage;
mod values;

pub use checks::*;
pub use evidence::*;
pub use ids::*;
pub use job::*;
pub use progress::*;
pub use receipt::*;
pub use usage::*;
pub use values::*;

/// Go writes an empty list as `null`.
pub(crate) fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + serde::Deserialize<'de>,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
