//! Holds the admin port and its connections, each for a bounded time.

use std::{collections::VecDeque, io, rc::Rc, time::Duration};

use bytes::BytesMut;
use futures_lite::future;

use super::{Admin, AdminError, http};
use crate::{
    config::Address,
    node::listen_once_free,
    platform::{Io, Listener, ReplyTo, Socket},
};

/// One more ends the oldest, so that idle clients cannot keep a probe out.
const MAX_CONNECTIONS: usize = 16;
const TO_ASK: Duration = Duration::from_secs(5);
const TO_READ_THE_ANSWER: Duration = Duration::from_secs(30);
const TO_FINISH_A_REFUSED_REQUEST: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);
/// Keeps a flood of connections from crowding out the controller.
const PAUSE_BETWEEN_ACCEPTS: Duration = Duration::from_micros(500);

/// An address that the user chose must work. The default is taken whenever it comes free.
pub(super) async fn open(admin: &Rc<Admin>, address: &Address) -> Result<(), AdminError> {
    let (io, Address { host, port }) = (&admin.io, address.clone());
    let is_chosen = admin.config.is_given("admin.listener");
    let bound = match is_chosen {
        true => listen_once_free(io, &host, port).await,
        false => io.listen(&host, port).await,
    };
    match bound {
        Ok(listener) => io.spawn(accept(admin.clone(), listener)),
        Err(source) if is_chosen => {
            return Err(AdminError { address: address.to_string(), source });
        }
        Err(error) => {
            tracing::info!(
                "no metrics or health checks until {address} is free ({error}); \
                 give this node an admin.listener of its own"
            );
            let admin = admin.clone();
            io.spawn(async move {
                loop {
                    admin.io.sleep(RETRY).await;
                    if let Ok(listener) = admin.io.listen(&host, port).await {
                        return accept(admin, listener).await;
                    }
                }
            });
        }
    }
    Ok(())
}

async fn accept(admin: Rc<Admin>, listener: Listener) {
    let io = &admin.io;
    tracing::info!("metrics and health checks are at http://{}", listener.local_addr());
    // Each connection with what ends it when dropped. Its task holds the other `Rc`.
    let mut open = VecDeque::<(Rc<()>, ReplyTo<()>)>::new();
    loop {
        let Ok(socket) = io.accept(&listener).await else {
            io.sleep(RETRY).await;
            continue;
        };
        open.retain(|(token, _)| Rc::strong_count(token) > 1);
        if open.len() == MAX_CONNECTIONS {
            open.pop_front();
        }
        let (token, (keep_alive, dismissed), admin) = (Rc::new(()), io.reply(), admin.clone());
        open.push_back((token.clone(), keep_alive));
        io.spawn(async move {
            future::or(dismissed, converse(&admin, &socket)).await;
            socket.shutdown();
            drop(token);
        });
        io.sleep(PAUSE_BETWEEN_ACCEPTS).await;
    }
}

async fn converse(admin: &Admin, socket: &Socket) -> Option<()> {
    let io = &admin.io;
    let request = io.timeout_at(io.now() + TO_ASK, read_request(io, socket)).await?.ok()?;
    let is_refused = request.page.is_err();
    let response = match request.page {
        Ok(page) => admin.answer(page).await,
        Err(refusal) => refusal,
    };
    let mut pieces = response.encode(request.wants_body);
    io.timeout_at(io.now() + TO_READ_THE_ANSWER, io.send(socket, &mut pieces, false))
        .await?
        .ok()?;
    if is_refused {
        // Closing with bytes unread resets the connection, which can take the refusal with it.
        let discard = async {
            while let (Ok(1..), _) = io.recv(socket, BytesMut::with_capacity(1 << 16)).await {}
        };
        io.timeout_at(io.now() + TO_FINISH_A_REFUSED_REQUEST, discard).await;
    }
    Some(())
}

async fn read_request(io: &Io, socket: &Socket) -> io::Result<http::Request> {
    let mut received = BytesMut::with_capacity(http::MAX_HEAD_BYTES);
    loop {
        let count;
        (count, received) = io.recv(socket, received).await;
        if count? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(request) = http::parse(&received) {
            return Ok(request);
        }
    }
}
