//! A client's socket, which records the progress of reads and writes. It lies below both HTTP and
//! WebSockets, so the same limits hold for both.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, oneshot};

use crate::client::{Client, Turn};

/// A request or message needs no turn until this much of it has arrived.
const SMALL_MESSAGE: usize = 16 * 1024;

pub struct MeteredStream {
    socket: Arc<TcpStream>,
    client: Client,
    turns: Arc<Semaphore>,
    next_turn: Option<BoxFuture<'static, Result<OwnedSemaphorePermit, AcquireError>>>,
    /// Whether the client had no room for our last write.
    is_blocked: bool,
    /// Tells the connection's task when HTTP or the WebSocket has finished with the socket.
    _in_use: oneshot::Sender<()>,
}

impl MeteredStream {
    /// Returns the stream, and a future that ends when the stream is dropped.
    pub fn new(
        socket: Arc<TcpStream>,
        client: Client,
        turns: Arc<Semaphore>,
    ) -> (Self, impl Future) {
        let (_in_use, dropped) = oneshot::channel();
        (Self { socket, client, turns, next_turn: None, is_blocked: false, _in_use }, dropped)
    }

    /// Is ready when more may be read: at once for a small message, and otherwise in its turn.
    fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.client.state();
        if state.received < SMALL_MESSAGE || matches!(state.turn, Turn::Held { .. }) {
            self.next_turn = None;
            return Poll::Ready(Ok(()));
        }
        state.turn = Turn::Awaited;
        let turn = self.next_turn.get_or_insert_with(|| self.turns.clone().acquire_owned().boxed());
        let permit = ready!(turn.poll_unpin(context)).map_err(io::Error::other)?;
        self.next_turn = None;
        state.turn = Turn::Held { since: Instant::now(), _permit: permit };
        drop(state);
        self.client.renew();
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for MeteredStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_turn(context))?;
        let count = ready!(poll_io(
            || self.socket.poll_read_ready(context),
            || self.socket.try_read(buffer.initialize_unfilled())
        ))
        .inspect_err(|error| self.client.note_error(error))?;
        buffer.advance(count);
        self.client.note_received(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for MeteredStream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut was_full = false;
        let written = poll_io(
            || self.socket.poll_write_ready(context),
            || self.socket.try_write_vectored(slices).inspect_err(|_| was_full = true),
        );
        if written.is_pending() && was_full {
            self.is_blocked = true;
        } else if written.is_ready() && std::mem::take(&mut self.is_blocked) {
            // Only a client that reads makes room, so this is a sign of life.
            self.client.renew();
        }
        if let Poll::Ready(Err(error)) = &written {
            self.client.note_error(error);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this once it has written all of its buffer.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.client.state().unflushed = 0;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(&*self.socket).shutdown(Shutdown::Write))
    }
}

/// Repeats `attempt` for as long as the socket only seems to be ready.
fn poll_io(
    mut poll_ready: impl FnMut() -> Poll<io::Result<()>>,
    mut attempt: impl FnMut() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    loop {
        ready!(poll_ready())?;
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return Poll::Ready(result),
        }
    }
}
