//! A core's copy of the ACLs.

mod access;

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use corelane_quorum::acl::Acls;

use self::access::Grants;
pub(crate) use self::access::{Access, Viewer};
use super::{Audit, policy::Policy};
use crate::{config::Config, platform::Io};

pub(crate) struct Authorizer {
    /// `None` lets everyone do everything.
    policy: Option<Arc<Policy>>,
    acls: RefCell<Acls>,
    is_loaded: Cell<bool>,
    grants: RefCell<Grants>,
    pub(crate) audit: Audit,
}

impl Authorizer {
    /// It allows only super users until [`Self::mark_loaded`].
    pub(crate) fn new(io: &Io, config: &Config) -> Self {
        Self {
            policy: Policy::of(config).map(Arc::new),
            acls: RefCell::default(),
            is_loaded: Cell::new(false),
            grants: RefCell::default(),
            audit: Audit::new(io.clone()),
        }
    }

    /// For ACLs that are known to be current.
    pub(crate) fn loaded(io: &Io, config: &Config, acls: &Acls) -> Self {
        Self {
            acls: RefCell::new(acls.clone()),
            is_loaded: Cell::new(true),
            ..Self::new(io, config)
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.policy.is_some()
    }

    pub(crate) fn follow(&self, acls: &Acls) {
        if !self.acls.borrow().is_same(acls) {
            self.acls.replace(acls.clone());
            self.grants.take();
        }
    }

    /// Says that the ACLs it follows have caught up with the quorum's.
    pub(crate) fn mark_loaded(&self) {
        self.is_loaded.set(true);
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.is_loaded.get()
    }

    fn with_acls<R>(&self, f: impl FnOnce(Option<&Acls>) -> R) -> R {
        f(Some(&*self.acls.borrow()).filter(|_| self.is_loaded.get()))
    }
}
