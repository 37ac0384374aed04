//! The settings of the authorizer.

use super::area::area;
use crate::config::setting::Reason;

area! {
    AccessSettings, "Access control", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("access control"),
    "allow.everyone.if.no.acl.found super.users early.start.listeners",
)];
