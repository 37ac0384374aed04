//! Listing, describing and deleting groups.

use corelane_protocol::{
    ErrorCode, Str,
    messages::{consumer_group_describe, describe_groups, list_groups::ListedGroup},
};

use super::{Groups, Step, classic::CONSUMER_PROTOCOL_TYPE, entry::Kind};

impl Groups {
    pub(crate) fn list(&self) -> Vec<ListedGroup> {
        let listed = self.groups.iter().map(|(id, group)| {
            let (group_type, protocol_type, state) = match &group.kind {
                Kind::Classic(c) => ("classic", c.protocol_type.clone(), c.state_name()),
                Kind::Consumer(c) => ("consumer", CONSUMER_PROTOCOL_TYPE, c.state_name()),
            };
            ListedGroup {
                group_id: id.clone(),
                protocol_type,
                group_state: Str::from_static(state),
                group_type: Str::from_static(group_type),
            }
        });
        listed.collect()
    }

    /// The error says why there is no such classic group.
    pub(crate) fn describe_classic(
        &self,
        id: &str,
    ) -> Result<describe_groups::DescribedGroup, String> {
        match self.kind_of(id)? {
            Kind::Classic(classic) => Ok(classic.describe()),
            Kind::Consumer(_) => Err(format!("Group {id} is not a classic group.")),
        }
    }

    /// The error says why there is no such consumer group.
    pub(crate) fn describe_consumer(
        &self,
        id: &str,
        step: &Step<'_>,
    ) -> Result<consumer_group_describe::DescribedGroup, String> {
        match self.kind_of(id)? {
            Kind::Consumer(consumer) => Ok(consumer.describe(step.image, &self.settings)),
            Kind::Classic(_) => Err(format!("Group {id} is not a consumer group.")),
        }
    }

    pub(crate) fn delete(&mut self, id: &str, step: &mut Step<'_>) -> Result<(), ErrorCode> {
        let deleted = self.with_group(id, step, |group, cx| {
            if group.has_members() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            group.delete_offsets_if(cx, |_, _| true);
            group.erase_membership(cx);
            Ok(())
        });
        deleted.unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))
    }

    fn kind_of(&self, id: &str) -> Result<&Kind, String> {
        self.groups.get(id).map(|group| &group.kind).ok_or_else(|| format!("Group {id} not found."))
    }
}
