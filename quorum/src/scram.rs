//! SCRAM credentials: their records, the requests that change them, and their part of the image.

use std::fmt;

use corelane_protocol::Uuid;
use imbl::OrdMap;
use rkyv::{Archive, Deserialize, Serialize};

use crate::archived::AsUuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum ScramHash {
    Sha256,
    Sha512,
}

impl ScramHash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn to_wire(self) -> i8 {
        self as i8 + 1
    }

    pub fn from_wire(mechanism: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| hash.to_wire() == mechanism)
    }
}

/// Enough to check a password, and to guess at it offline. So it is never shown.
#[derive(Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ScramCredential {
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScramCredential").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ScramChange {
    pub user: String,
    pub hash: ScramHash,
    /// `None` removes it.
    pub credential: Option<ScramCredential>,
}

/// Makes up salts for users that do not exist, the same on every node.
#[derive(Clone, Copy, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct DecoyKey(#[rkyv(with = AsUuid)] pub Uuid);

impl fmt::Debug for DecoyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DecoyKey").finish_non_exhaustive()
    }
}

/// Replaces all credentials.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ScramReset {
    pub credentials: Vec<ScramChange>,
    pub decoy_key: DecoyKey,
    /// Each of the first voters was formatted with credentials of its own. They count until the
    /// first leader has put its own in the log.
    pub is_provisional: bool,
}

/// Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScramUsers {
    by_hash: [OrdMap<String, ScramCredential>; 2],
    decoy_key: DecoyKey,
    is_provisional: bool,
}

impl ScramUsers {
    pub fn credential(&self, hash: ScramHash, user: &str) -> Option<&ScramCredential> {
        self.by_hash[hash as usize].get(user)
    }

    /// In order of name.
    pub fn all(&self, hash: ScramHash) -> impl Iterator<Item = (&str, &ScramCredential)> {
        self.by_hash[hash as usize].iter().map(|(user, credential)| (user.as_str(), credential))
    }

    pub fn decoy_key(&self) -> DecoyKey {
        self.decoy_key
    }

    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    pub(crate) fn change(&mut self, ScramChange { user, hash, credential }: ScramChange) {
        let users = &mut self.by_hash[hash as usize];
        match credential {
            Some(credential) => users.insert(user, credential),
            None => users.remove(&user),
        };
    }

    /// The record that rebuilds these.
    pub fn to_reset(&self) -> ScramReset {
        let credentials = ScramHash::ALL.into_iter().flat_map(|hash| {
            self.all(hash).map(move |(user, credential)| ScramChange {
                user: user.to_owned(),
                hash,
                credential: Some(credential.clone()),
            })
        });
        let Self { decoy_key, is_provisional, .. } = *self;
        ScramReset { credentials: credentials.collect(), decoy_key, is_provisional }
    }
}

impl From<ScramReset> for ScramUsers {
    fn from(ScramReset { credentials, decoy_key, is_provisional }: ScramReset) -> Self {
        let mut users = Self { decoy_key, is_provisional, ..Self::default() };
        credentials.into_iter().for_each(|change| users.change(change));
        users
    }
}
