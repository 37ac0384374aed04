//! All ACLs of a cluster, by resource and then by principal.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use imbl::OrdMap;

use super::{
    ANY_PRINCIPAL, Acl, AclFilter, Operation, PatternType, Permission, ResourceType, WILDCARD,
};

/// The ACLs of one pattern: sorted, and never empty.
type Entries = Arc<Vec<Arc<Acl>>>;

/// Cheap to clone. A change copies only the entries of the pattern that it touches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acls(Arc<BTreeMap<ResourceType, Patterns>>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Patterns {
    literal: OrdMap<Arc<str>, Entries>,
    prefixed: OrdMap<Arc<str>, Entries>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    /// An ACL forbids it.
    Denied,
    /// The resource has ACLs, and none allows it.
    NotAllowed,
    /// No ACL applies to the resource, whatever its principal.
    Unguarded,
}

impl Acls {
    /// True only if nothing was changed between the two. It takes no look at the entries.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.0.values().flat_map(Patterns::all).flat_map(|entries| each(entries))
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let patterns = self.0.get(&acl.resource_type);
        let entries = patterns.and_then(|patterns| patterns.of(acl.pattern_type).get(&*acl.name));
        entries.is_some_and(|entries| place_of(acl, entries).is_ok())
    }

    pub fn insert(&mut self, acl: Acl) {
        let patterns = Arc::make_mut(&mut self.0).entry(acl.resource_type).or_default();
        let entries = patterns.of_mut(acl.pattern_type).entry(acl.name.as_str().into());
        let entries = Arc::make_mut(entries.or_default());
        if let Err(place) = place_of(&acl, entries) {
            entries.insert(place, Arc::new(acl));
        }
    }

    pub fn remove(&mut self, acl: &Acl) {
        let by_type = Arc::make_mut(&mut self.0);
        let Some(patterns) = by_type.get_mut(&acl.resource_type) else { return };
        let by_name = patterns.of_mut(acl.pattern_type);
        let Some(entries) = by_name.get_mut(&*acl.name).map(Arc::make_mut) else { return };
        if let Ok(place) = place_of(acl, entries) {
            entries.remove(place);
        }
        if entries.is_empty() {
            by_name.remove(&*acl.name);
        }
        if patterns.literal.is_empty() && patterns.prefixed.is_empty() {
            by_type.remove(&acl.resource_type);
        }
    }

    pub fn judge(
        &self,
        (principal, host): (&str, IpAddr),
        operation: Operation,
        resource_type: ResourceType,
        name: &str,
    ) -> Verdict {
        let mut verdict = Verdict::Unguarded;
        for entries in self.0.get(&resource_type).into_iter().flat_map(|it| it.applying_to(name)) {
            if verdict == Verdict::Unguarded {
                verdict = Verdict::NotAllowed;
            }
            for acl in concerning(entries, principal, host, operation) {
                match acl.permission {
                    Permission::Deny => return Verdict::Denied,
                    Permission::Allow => verdict = Verdict::Allowed,
                }
            }
        }
        verdict
    }

    /// Whether some ACL allows the operation on a resource of this type, and none takes that back.
    pub fn allow_on_some(
        &self,
        (principal, host): (&str, IpAddr),
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        let Some(patterns) = self.0.get(&resource_type) else { return false };
        let has = |permission, entries: &Entries| {
            concerning(entries, principal, host, operation).any(|acl| acl.permission == permission)
        };
        let denies = |entries: &Entries| has(Permission::Deny, entries);
        let stands = |(name, entries): (&Arc<str>, &Entries), pattern_type| {
            let is_all = pattern_type == PatternType::Literal && &**name == WILDCARD;
            has(Permission::Allow, entries)
                && !has(Permission::Deny, entries)
                && (is_all || !patterns.prefixes_of(name).any(denies))
        };
        !patterns.literal.get(WILDCARD).is_some_and(denies)
            && PatternType::VALUES.iter().any(|&pattern_type| {
                patterns.of(pattern_type).iter().any(|pattern| stands(pattern, pattern_type))
            })
    }

    /// The ACLs of one pattern stand together.
    pub fn matching<'a>(&'a self, filter: &'a AclFilter) -> impl Iterator<Item = &'a Acl> {
        let types = self.0.iter().filter(|(it, _)| filter.resource_type.is_none_or(|t| t == **it));
        let selected = types.flat_map(|(_, patterns)| -> Box<dyn Iterator<Item = &Entries>> {
            match filter.name.as_deref() {
                None => Box::new(patterns.all()),
                Some(name) if filter.follows_patterns => Box::new(patterns.applying_to(name)),
                Some(name) => Box::new(
                    patterns.literal.get(name).into_iter().chain(patterns.prefixed.get(name)),
                ),
            }
        });
        selected.flat_map(|entries| each(entries)).filter(|acl| filter.passes_entry(acl))
    }
}

impl Patterns {
    fn of(&self, pattern_type: PatternType) -> &OrdMap<Arc<str>, Entries> {
        match pattern_type {
            PatternType::Literal => &self.literal,
            PatternType::Prefixed => &self.prefixed,
        }
    }

    fn of_mut(&mut self, pattern_type: PatternType) -> &mut OrdMap<Arc<str>, Entries> {
        match pattern_type {
            PatternType::Literal => &mut self.literal,
            PatternType::Prefixed => &mut self.prefixed,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Entries> {
        self.literal.values().chain(self.prefixed.values())
    }

    fn applying_to<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Entries> {
        let exact = self.literal.get(name).filter(|_| name != WILDCARD);
        exact.into_iter().chain(self.literal.get(WILDCARD)).chain(self.prefixes_of(name))
    }

    /// The nearest pattern that sorts before a name is its longest prefix, or else shows that no
    /// prefix is longer than what the two have in common.
    fn prefixes_of<'a>(&'a self, mut rest: &'a str) -> impl Iterator<Item = &'a Entries> {
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                let (nearest, entries) = self.prefixed.get_prev(rest)?;
                let common = nearest.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count();
                if common == nearest.len() {
                    rest = &rest[..rest.floor_char_boundary(common.saturating_sub(1))];
                    return Some(entries);
                }
                rest = &rest[..rest.floor_char_boundary(common)];
            }
            None
        })
    }
}

fn each(entries: &[Arc<Acl>]) -> impl Iterator<Item = &Acl> {
    entries.iter().map(Arc::as_ref)
}

fn place_of(acl: &Acl, entries: &[Arc<Acl>]) -> Result<usize, usize> {
    entries.binary_search_by(|entry| Acl::cmp(entry, acl))
}

fn concerning<'a>(
    entries: &'a [Arc<Acl>],
    principal: &'a str,
    host: IpAddr,
    operation: Operation,
) -> impl Iterator<Item = &'a Acl> {
    let of_principal = [principal, ANY_PRINCIPAL].into_iter().flat_map(move |principal| {
        let first = entries.partition_point(|acl| acl.principal.as_str() < principal);
        each(&entries[first..]).take_while(move |acl| acl.principal == principal)
    });
    of_principal.filter(move |acl| acl.covers(operation) && is_host(&acl.host, host))
}

/// An address has many spellings, and a DENY must hold in each of them.
fn is_host(given: &str, host: IpAddr) -> bool {
    given == WILDCARD
        || given.parse::<IpAddr>().is_ok_and(|given| given.to_canonical() == host.to_canonical())
}
