//! The controller quorum: the raft node, metadata records and the controller's decisions.
