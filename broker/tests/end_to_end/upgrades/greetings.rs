//! A node of a later release calls on one of this release.

use corelane_quorum::{Levels, peer::Frame, unseal};

use crate::harness::*;

const OVERLAPPING: Levels = Levels { oldest: Levels::KNOWN.newest, newest: 9 };
const BEYOND: Levels = Levels { oldest: 8, newest: 9 };
const NAMED: &str = "it knows format levels 8 to 9, but this node knows only format level 1";

#[test]
fn a_controller_talks_in_the_level_that_both_know_and_names_a_lack_of_one() {
    on_one_node(|node| {
        node.start();
        let greet = |levels| {
            let mut peer = node.connect(node.controller_address()).unwrap();
            peer.write(&controller_hello(levels));
            peer.read_frame().unwrap();
            peer.read_frame()
        };

        let frame = greet(OVERLAPPING).unwrap();
        assert_eq!(frame[2..4], Levels::KNOWN.newest.to_be_bytes());
        assert!(matches!(unseal(&frame[10..]), Ok(Frame::Status { .. })));
        assert!(greet(BEYOND).is_err());
        wait_until("it is logged", || node.log().contains(NAMED));
    });
}

#[test]
fn a_follower_tells_its_levels_and_names_a_lack_of_a_common_one() {
    on_one_node(|node| {
        let mut admin = node.start().client();
        for levels in [OVERLAPPING, BEYOND] {
            let mut leader = node.client();
            leader.write(&leader_hello(&mut admin, levels));
            let (_broker_epoch, told): (i64, Levels) =
                unseal(&leader.read_frame().unwrap()).unwrap();
            assert_eq!(told, Levels::KNOWN);
        }
        wait_until("it is logged", || node.log().contains(NAMED));
        assert_eq!(node.log().matches("cannot follow").count(), 1);
    });
}
