//! What to do about disks that fill or fail.

use super::area::area;
use crate::config::setting::Reason;

area! {
    DiskSettings, "Disks", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[];
