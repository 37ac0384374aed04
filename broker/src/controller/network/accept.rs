//! The controller listener: it serves other nodes, and tools that were given a controller's address.

use std::{io, rc::Rc, sync::Arc, time::Duration};

use corelane_protocol::Encoder;
use corelane_quorum::client_quota::ClientQuotas;

use super::{
    LONGEST_PAUSE, Network, Task,
    caller::Caller,
    guests::{Guest, Guests},
    link, log_failure, read_hello,
    wire::{self, PEER_API, Reader},
};
use crate::{
    api,
    client_quota::Gate,
    config::Config,
    controller::ControllerClient,
    metrics::events,
    platform::{Listener, Socket},
};

const MAX_CONNECTIONS: usize = 1024;
const WARN_AT_MOST_EVERY: Duration = Duration::from_secs(10);
const FOR_EVER: Duration = Duration::from_secs(365 * 86_400);

impl Network {
    /// Its limits are those that the node started with. One that is set while running could lock
    /// out the quorum, which it would take to lift it again.
    pub fn accept(
        self: &Rc<Self>,
        listener: Listener,
        config: &Config,
        client: ControllerClient,
    ) -> Task {
        let name: Arc<str> = config.controller_listener_name().into();
        let limits = config.connection_limits(&name);
        let max_idle =
            u64::try_from(config.connections_max_idle_ms).map_or(FOR_EVER, Duration::from_millis);
        let network = self.clone();
        self.spawn(async move {
            let (io, no_quotas) = (&network.io, ClientQuotas::default());
            let (mut gate, guests) = (Gate::new(MAX_CONNECTIONS), Rc::<Guests>::default());
            let mut quiet_until = io.now();
            loop {
                let Ok(socket) = io.accept(&listener).await else {
                    io.sleep(LONGEST_PAUSE).await;
                    continue;
                };
                let address = socket.peer_addr();
                let caller = (&*name, address.ip().to_canonical());
                let (slot, pause) = match gate.admit(caller, &limits, &no_quotas, io.now()) {
                    Ok(admitted) => admitted,
                    Err(why) => {
                        events::CONNECTIONS_REFUSED.add(1);
                        if io.now() >= quiet_until {
                            quiet_until = io.now() + WARN_AT_MOST_EVERY;
                            tracing::warn!("{name} turns connections away: {why}");
                        }
                        continue;
                    }
                };
                let guest = guests.admit(&socket);
                let (served_by, name, client) = (network.clone(), name.clone(), client.clone());
                io.spawn(async move {
                    let served = served_by.serve((socket, guest), name, &client, max_idle);
                    if let Err(error) = served.await {
                        log_failure(address, &error);
                    }
                    drop(slot);
                });
                if !pause.is_zero() {
                    io.sleep(pause).await;
                }
            }
        })
    }

    async fn serve(
        &self,
        (socket, guest): (Socket, Guest),
        listener: Arc<str>,
        client: &ControllerClient,
        max_idle: Duration,
    ) -> io::Result<()> {
        let Ok((stream, peer)) =
            self.transport.accept(&self.io, &self.authorizer.audit, listener, socket).await
        else {
            return Ok(());
        };
        let stream = &Rc::new(stream);
        let (mut reader, mut replies) = (Reader::new(&self.io, stream), Encoder::new());
        let Some(mut caller) = Caller::admit(self, client, peer, stream, &mut reader).await else {
            stream.close(&self.io).await;
            return Ok(());
        };
        let mut patience = if caller.has_logged_in() { max_idle } else { self.session_timeout };
        loop {
            let frame = self.within(patience, caller.next_frame(self, &mut reader)).await?;
            if let Some(answer) = caller.renew(self, &frame).await {
                let mut reply = Vec::from_iter(Some(answer.reply).filter(|it| !it.is_empty()));
                self.within(patience, stream.send(&self.io, &mut reply, false)).await?;
                match answer.closes {
                    true => return Ok(()),
                    false => continue,
                }
            }
            let (header, body) = wire::decode(frame)?;
            if header.api_key == PEER_API {
                let peer = read_hello(&header, &body)?;
                // Only nodes were told this incarnation, and it earns nothing but the greeting.
                if peer.incarnation == self.me.incarnation {
                    return self.send_hello(stream).await;
                }
                self.check_node(&caller.peer)?;
                drop(guest);
                self.send_hello(stream).await?;
                return link::run(self, stream, reader, peer, Some(caller)).await;
            }
            self.within(self.session_timeout, caller.confirm_login(self)).await?;
            let access = self.authorizer.access(&caller.peer, header.api_key);
            let answered =
                api::answer_on_controller(&self.io, client, access, &header, body, &mut replies);
            answered.await.map_err(wire::invalid)?;
            patience = max_idle;
            self.within(patience, stream.send(&self.io, &mut vec![replies.take().0], false))
                .await?;
        }
    }
}
