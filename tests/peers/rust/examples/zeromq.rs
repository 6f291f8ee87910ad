//! A standard peer on the `zeromq` crate.

use futures_util::StreamExt;
use rust_peers::{Arguments, MainResult, print_message, read_messages};
use zeromq::{PullSocket, PushSocket, Socket, SocketEvent, SocketRecv, SocketSend, ZmqMessage};

#[tokio::main]
async fn main() -> MainResult {
    let arguments = Arguments::parse();
    // The test ends this process, and the socket must stay open until then.
    match arguments.count {
        Some(count) => {
            let mut socket: PullSocket = open(&arguments).await?;
            for _ in 0..count {
                print_message(socket.recv().await?.iter());
            }
            std::future::pending().await
        }
        None => {
            let mut socket: PushSocket = open(&arguments).await?;
            for frames in read_messages() {
                socket.send(ZmqMessage::try_from(frames).unwrap()).await?;
            }
            std::future::pending().await
        }
    }
}

/// Returns the socket once it has a peer, because this library refuses to send before that.
async fn open<S: Socket>(arguments: &Arguments) -> zeromq::ZmqResult<S> {
    let mut socket = S::new();
    let mut monitor = socket.monitor();
    match arguments.binds {
        true => drop(socket.bind(&arguments.address).await?),
        false => socket.connect(&arguments.address).await?,
    }
    let (greeted, first_peer) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut greeted = Some(greeted);
        while let Some(event) = monitor.next().await {
            match event {
                SocketEvent::Connected(..) | SocketEvent::Accepted(..) => {
                    eprintln!("handshake succeeded");
                    greeted.take().map(|greeted| greeted.send(()));
                }
                SocketEvent::AcceptFailed(_) => eprintln!("handshake failed"),
                _ => {}
            }
        }
    });
    first_peer.await.unwrap();
    Ok(socket)
}
