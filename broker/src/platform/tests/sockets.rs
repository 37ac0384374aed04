use std::{io::ErrorKind, path::PathBuf, time::Duration};

use bytes::BytesMut;
use corelane_storage::{Disk, OpenMode};
use futures_lite::future::zip;
use futures_util::future::join_all;

use super::{connected_pair, pattern, pieces, recv_count, recv_exactly, spec};
use crate::platform::Io;

on_every_engine!(
    a_large_send_of_many_pieces_arrives_whole_through_small_buffers,
    recv_appends_and_then_reports_the_close,
    send_file_sends_its_range_between_other_sends,
    send_file_past_the_end_fails,
    sending_to_a_closed_peer_fails,
    a_taken_port_is_refused_and_a_closed_one_refuses,
    a_burst_of_clients_is_accepted,
    a_dropped_recv_leaves_the_socket_usable_and_lets_it_close,
    shutdown_from_another_core_ends_a_waiting_recv_and_send,
    a_socket_moves_between_cores_and_back,
);

async fn a_large_send_of_many_pieces_arrives_whole_through_small_buffers(io: Io, _: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    client.set_buffer_sizes(Some(65_536), None).unwrap();
    let content = pattern(2_000_000);
    let mut pieces: Vec<_> = content.chunks(777).map(|chunk| content.slice_ref(chunk)).collect();

    let sending = io.send(&client, &mut pieces, false);
    let (sent, received) = zip(sending, recv_exactly(&io, &server, content.len())).await;

    sent.unwrap();
    assert!(received == content && pieces.is_empty());
    assert_eq!(client.local_addr(), server.peer_addr());
    assert_eq!(client.peer_addr(), server.local_addr());
}

async fn recv_appends_and_then_reports_the_close(io: Io, _: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    io.send(&client, &mut pieces("!"), false).await.unwrap();
    drop(client);
    io.pause().await;

    let (count, buffer) = io.recv(&server, BytesMut::from("full")).await;

    assert_eq!((count.unwrap(), &buffer[..]), (1, &b"full!"[..]));
    assert_eq!(recv_count(&io, &server).await.unwrap(), 0);
}

async fn send_file_sends_its_range_between_other_sends(io: Io, folder: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    server.set_buffer_sizes(Some(65_536), None).unwrap();
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    let content = pattern(1_000_000);
    io.write_at(&file, 0, vec![content.clone()]).await.unwrap();

    let sending = async {
        io.send(&server, &mut pieces("<"), true).await.unwrap();
        io.send_file(&server, &file, 5, 900_000).await.unwrap();
        io.send(&server, &mut pieces(">"), false).await.unwrap();
    };
    let ((), received) = zip(sending, recv_exactly(&io, &client, 900_002)).await;

    assert!(received == [b"<", &content[5..900_005], b">"].concat());
}

async fn send_file_past_the_end_fails(io: Io, folder: PathBuf) {
    let (_client, server) = connected_pair(&io).await;
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    io.write_at(&file, 0, pieces("short")).await.unwrap();

    let error = io.send_file(&server, &file, 0, 6).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}

async fn sending_to_a_closed_peer_fails(io: Io, folder: PathBuf) {
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    io.write_at(&file, 0, pieces("x")).await.unwrap();
    let (client, server) = connected_pair(&io).await;
    drop(client);

    while io.send(&server, &mut pieces("x"), false).await.is_ok() {}

    assert_eq!(io.send_file(&server, &file, 0, 1).await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

async fn a_taken_port_is_refused_and_a_closed_one_refuses(io: Io, _: PathBuf) {
    let listener = io.listen("localhost", 0).await.unwrap();
    let port = listener.local_addr().port();
    assert_eq!(io.listen("", port).await.unwrap_err().kind(), ErrorKind::AddrInUse);

    // A connected client's port is ours, so no other test can be listening there.
    let client = io.connect("localhost", port).await.unwrap();
    let error = io.connect("127.0.0.1", client.local_addr().port()).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
}

async fn a_burst_of_clients_is_accepted(io: Io, _: PathBuf) {
    let listener = io.listen("", 0).await.unwrap();
    let port = listener.local_addr().port();

    let accepting = async {
        let mut peers = Vec::new();
        while peers.len() < 100 {
            peers.push(io.accept(&listener).await.unwrap().peer_addr());
        }
        peers
    };
    let (mut peers, clients) =
        zip(accepting, join_all((0..100).map(|_| io.connect("127.0.0.1", port)))).await;

    let mut clients: Vec<_> = clients.into_iter().map(|c| c.unwrap().local_addr()).collect();
    peers.sort();
    clients.sort();
    assert_eq!(peers, clients);
}

async fn a_dropped_recv_leaves_the_socket_usable_and_lets_it_close(io: Io, _: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    let soon = || io.now() + Duration::from_millis(2);

    assert!(io.timeout_at(soon(), recv_count(&io, &server)).await.is_none());
    io.pause().await;
    io.send(&client, &mut pieces("later"), false).await.unwrap();
    assert_eq!(recv_exactly(&io, &server, 5).await, "later");

    assert!(io.timeout_at(soon(), recv_count(&io, &server)).await.is_none());
    drop(server);
    assert_eq!(recv_count(&io, &client).await.unwrap(), 0);
}

async fn shutdown_from_another_core_ends_a_waiting_recv_and_send(io: Io, _: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    let mut endless = vec![pattern(100_000); 300];
    let closing = server.clone();
    let closer = io.start_core(spec("closer"), async move |io: Io| {
        recv_count(&io, &client).await.unwrap();
        closing.shutdown();
        io.sleep(Duration::from_millis(5)).await;
    });

    let (received, sent) =
        zip(recv_count(&io, &server), io.send(&server, &mut endless, false)).await;

    assert!(!matches!(received, Ok(1..)) && sent.is_err(), "{received:?} {sent:?}");
    closer.unwrap().await;
}

async fn a_socket_moves_between_cores_and_back(io: Io, _: PathBuf) {
    let (client, server) = connected_pair(&io).await;
    let echo = async |io: &Io, socket| {
        let byte = recv_exactly(io, &socket, 1).await;
        io.send(&socket, &mut vec![byte], false).await.unwrap();
    };
    let ask = async |text| {
        io.send(&client, &mut pieces(text), false).await.unwrap();
        assert_eq!(recv_exactly(&io, &client, 1).await, text);
    };

    zip(echo(&io, server.clone()), ask("a")).await;
    let moved = server.clone();
    let other = io.start_core(spec("other"), async move |io: Io| echo(&io, moved).await);
    zip(other.unwrap(), ask("b")).await;
    zip(echo(&io, server), ask("c")).await;
}
