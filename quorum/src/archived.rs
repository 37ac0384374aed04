//! How the protocol's id types look inside rkyv data: exactly as the number that they wrap.

use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch, Uuid};

macro_rules! archive_as_inner {
    ($name:ident, $remote:ident, $inner:ty) => {
        #[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
        #[rkyv(remote = $remote)]
        pub struct $name($inner);

        impl From<$name> for $remote {
            fn from(wrapper: $name) -> Self {
                Self(wrapper.0)
            }
        }
    };
}

archive_as_inner!(AsBrokerId, BrokerId, i32);
archive_as_inner!(AsErrorCode, ErrorCode, i16);
archive_as_inner!(AsLeaderEpoch, LeaderEpoch, i32);
archive_as_inner!(AsUuid, Uuid, [u8; 16]);

type BrokerAndEpoch = (BrokerId, i64);

#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
#[rkyv(remote = BrokerAndEpoch)]
pub struct AsBrokerAndEpoch(#[rkyv(with = AsBrokerId)] BrokerId, i64);

impl From<AsBrokerAndEpoch> for BrokerAndEpoch {
    fn from(pair: AsBrokerAndEpoch) -> Self {
        (pair.0, pair.1)
    }
}
