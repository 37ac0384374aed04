//! Ports for nodes.

use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// A loopback port that stays ours while nodes come and go. The socket is bound but never listens:
/// the kernel hands its port to nobody else, yet lets a server with `SO_REUSEADDR` listen there.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        Self::bind(0).expect("no port is free")
    }

    /// Ports with consecutive numbers.
    pub fn reserve_run(len: u16) -> Vec<Self> {
        let run_from = |first: Self| {
            let number = first.address().port();
            let rest = (1..len).map(|step| Self::bind(number.checked_add(step)?));
            [Some(first)].into_iter().chain(rest).collect()
        };
        (0..1000).find_map(|_| run_from(Self::reserve())).expect("no run of ports is free")
    }

    fn bind(number: u16) -> Option<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, number)).into()).ok()?;
        // Only now, or it could have bound a port that another test has reserved.
        socket.set_reuse_address(true).unwrap();
        Some(Self(socket))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }
}
