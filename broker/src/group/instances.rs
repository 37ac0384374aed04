//! Static membership: which member holds each instance id.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, Str};

use super::Identity;

#[derive(Debug, Default)]
pub(super) struct Instances(BTreeMap<Str, Str>);

impl Instances {
    pub fn member_id(&self, instance_id: Option<&str>) -> Option<&Str> {
        self.0.get(instance_id?)
    }

    pub fn bind(&mut self, instance_id: Option<&Str>, member_id: &Str) {
        self.0.extend(instance_id.map(|instance_id| (instance_id.clone(), member_id.clone())));
    }

    pub fn release(&mut self, instance_id: Option<&str>, member_id: &Str) {
        if self.member_id(instance_id) == Some(member_id) {
            instance_id.and_then(|instance_id| self.0.remove(instance_id));
        }
    }

    /// Whether a member that names an instance is the one that holds it.
    pub fn check(&self, member_id: &str, instance_id: Option<&str>) -> Result<(), ErrorCode> {
        match instance_id.map(|instance_id| self.0.get(instance_id)) {
            Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(Some(holder)) if holder != member_id => Err(ErrorCode::FENCED_INSTANCE_ID),
            _ => Ok(()),
        }
    }

    /// The id that a LeaveGroup means.
    pub fn resolve(&self, leaver: &Identity) -> Result<Str, ErrorCode> {
        let instance_id = leaver.instance_id.as_deref();
        match self.member_id(instance_id).filter(|_| leaver.member_id.is_empty()) {
            Some(holder) => Ok(holder.clone()),
            None => self.check(&leaver.member_id, instance_id).map(|()| leaver.member_id.clone()),
        }
    }
}
