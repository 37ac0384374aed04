//! Authorization.

/// A message with these fields, and defaults for the rest.
macro_rules! message {
    ($($type:ident)::+ { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut message = $($type)::+::default();
        $(message.$field = $value;)*
        message
    }};
}

mod admin_rows;
mod client_rows;
mod every_api;
mod managing;
mod nodes;
pub mod rights;
mod tools;
mod using;
