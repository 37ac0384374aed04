//! The settings of the authorizer.

use super::area::area;
use crate::config::{
    Config, ConfigError,
    setting::{Kind::*, Reason},
};

const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

area! {
    AccessSettings, "Access control", prefixes [];
    /// `org.apache.kafka.metadata.authorizer.StandardAuthorizer` turns ACLs on. Any other class
    /// stops the start. Unset, everyone may do everything.
    "authorizer.class.name": Text => authorizer_class_name: Option<String>;
    /// The principals that may do everything, separated by semicolons: `User:admin;User:node`.
    "super.users": Text => super_user_list: Option<String>;
    /// Whether a resource that no ACL applies to is open to everyone.
    "allow.everyone.if.no.acl.found": Bool, default "false" => opens_unguarded: bool;
    /// Corelane loads no Java class, so any value stops the start.
    "create.topic.policy.class.name": Text;
    /// Any value stops the start.
    "alter.config.policy.class.name": Text;
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::Because("only the controller listener opens before the ACLs are loaded"),
    "early.start.listeners",
)];

impl AccessSettings {
    pub(crate) fn has_authorizer(&self) -> bool {
        self.authorizer_class_name.is_some()
    }

    pub(crate) fn super_users(&self) -> impl Iterator<Item = &str> {
        let list = self.super_user_list.as_deref().unwrap_or_default();
        list.split(';').map(str::trim).filter(|user| !user.is_empty())
    }
}

pub(in crate::config) fn check(
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let (access, values) = (&config.access, &config.values);
    if access.authorizer_class_name.as_deref().is_some_and(|class| class != STANDARD_AUTHORIZER) {
        let problem = format!("Corelane loads no Java class; use {STANDARD_AUTHORIZER}");
        return Err(values.refuse("authorizer.class.name", problem));
    }
    if access.super_users().any(|user| !user.contains(':')) {
        let problem = "each needs its type, as in User:admin;User:node";
        return Err(values.refuse("super.users", problem));
    }
    for key in ["super.users", "allow.everyone.if.no.acl.found"] {
        if config.is_given(key) && !access.has_authorizer() {
            warnings.push(format!(
                "{}: {key} is ignored: without authorizer.class.name, everyone may do everything",
                values.origin(key)
            ));
        }
    }
    Ok(())
}
