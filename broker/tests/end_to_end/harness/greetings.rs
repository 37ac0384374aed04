//! The first words of one node to another.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::BufMut;
use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::{Levels, MemberId, peer, seal};

use super::{Client, NODE_ID, with_size_prefix};

pub const CONTROLLER_PEER: i16 = 0x7C00;
const LEADER_HELLO: i16 = 0x7C01;

#[derive(rkyv::Archive, rkyv::Serialize)]
struct LeaderHello {
    cluster_id: [u8; 16],
    from: i32,
    to: i32,
    core: u32,
    levels: Levels,
}

pub fn private_request(key: i16, body: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    frame.put_i16(key);
    frame.put_i16(1);
    frame.put_i32(0);
    frame.put_i16(-1);
    frame.put_slice(body);
    with_size_prefix(&frame)
}

/// From node 99.
pub fn controller_hello(levels: Levels) -> Vec<u8> {
    let hello = peer::Hello {
        levels,
        id: MemberId { node: BrokerId(99), directory: Uuid([9; 16]) },
        incarnation: Uuid([9; 16]),
        endpoint: None,
        heartbeat_ms: 600_000,
    };
    private_request(CONTROLLER_PEER, &seal(&hello))
}

/// From node 99, to the node that `admin` is connected to.
pub fn leader_hello(admin: &mut Client, levels: Levels) -> Vec<u8> {
    let cluster_id = BASE64_URL_SAFE_NO_PAD.decode(admin.cluster_id()).unwrap().try_into().unwrap();
    let hello = LeaderHello { cluster_id, from: 99, to: NODE_ID, core: 0, levels };
    private_request(LEADER_HELLO, &with_size_prefix(&seal(&hello)))
}
