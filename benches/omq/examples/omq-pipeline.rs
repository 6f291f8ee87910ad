//! The pipeline of `benches/stock` on omq.rs, an implementation of ZeroMQ in Rust.
//!
//!     omq-pipeline push ADDRESS < lines
//!     omq-pipeline proxy IN OUT
//!     omq-pipeline pull ADDRESS COUNT > lines

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use omq_tokio::blocking::Socket;
use omq_tokio::{Context, Message, Options, SocketType};

const BUFFER_SIZE: usize = 256 * 1024;

/// The most messages that one call receives.
const BATCH: usize = 1024;

type MainResult = Result<(), Box<dyn std::error::Error>>;

fn main() -> MainResult {
    let context = Context::new();
    let socket = |kind| context.blocking_socket(kind, Options::default().linger_forever());
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["push", address] => push(socket(SocketType::Push), address),
        ["pull", address, count] => pull(&socket(SocketType::Pull), address, count.parse()?),
        ["proxy", input, output] => {
            proxy((&socket(SocketType::Pull), input), (&socket(SocketType::Push), output))
        }
        _ => Err("see the top of benches/omq/examples/omq-pipeline.rs for the usage".into()),
    }
}

fn push(socket: Socket, address: &str) -> MainResult {
    socket.connect(address)?;
    let mut input = BufReader::with_capacity(BUFFER_SIZE, io::stdin().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        socket.send(Message::from_slice(line.strip_suffix(b"\n").unwrap_or(&line)))?;
        line.clear();
    }
    Ok(socket.close()?)
}

fn pull(socket: &Socket, address: &str, mut count: usize) -> MainResult {
    socket.connect(address)?;
    let mut output = BufWriter::with_capacity(BUFFER_SIZE, io::stdout().lock());
    let mut messages = Vec::new();
    while count > 0 {
        count -= socket.recv_many_into(BATCH.min(count), &mut messages)?;
        for message in messages.drain(..) {
            output.write_all(&message[0])?;
            output.write_all(b"\n")?;
        }
    }
    Ok(output.flush()?)
}

fn proxy(front: (&Socket, &str), back: (&Socket, &str)) -> MainResult {
    front.0.bind(front.1)?;
    back.0.bind(back.1)?;
    let mut messages = Vec::new();
    loop {
        front.0.recv_many_into(BATCH, &mut messages)?;
        messages.drain(..).try_for_each(|message| back.0.send(message))?;
    }
}
