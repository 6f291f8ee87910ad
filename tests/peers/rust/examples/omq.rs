//! A standard peer on omq.rs.

use omq_tokio::{Context, Message, MonitorEvent, Options, SocketType};
use rust_peers::{Arguments, MainResult, print_message, read_messages};

#[tokio::main]
async fn main() -> MainResult {
    let Arguments { address, binds, count } = Arguments::parse();
    let context = Context::new();
    let kind = if count.is_some() { SocketType::Pull } else { SocketType::Push };
    let socket = context.socket(kind, Options::default());
    let mut monitor = socket.monitor();
    tokio::spawn(async move {
        while let Ok(event) = monitor.recv().await {
            match event {
                MonitorEvent::HandshakeSucceeded { .. } => eprintln!("handshake succeeded"),
                MonitorEvent::HandshakeFailed { .. } => eprintln!("handshake failed"),
                _ => {}
            }
        }
    });
    match binds {
        true => drop(socket.bind(&*address).await?),
        false => socket.connect(&*address).await?,
    }

    match count {
        Some(count) => {
            for _ in 0..count {
                print_message(socket.recv().await?.iter());
            }
        }
        None => {
            for frames in read_messages() {
                socket.send(Message::multipart(frames)).await?;
            }
        }
    }
    // The test ends this process.
    std::future::pending().await
}
