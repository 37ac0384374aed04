//! How single cores are tuned.

use super::area::area;
use crate::config::setting::Reason;

area! {
    CoreSettings, "Single cores", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[];
