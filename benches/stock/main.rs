//! The baselines for the benchmark: a minimal pipeline on stock ZeroMQ, and one on bare TCP.
//!
//!     stock push ADDRESS < lines      stock proxy IN OUT     stock pull ADDRESS COUNT > lines
//!     stock request ADDRESS < lines   stock broker IN OUT    stock reply ADDRESS
//!     stock send HOST:PORT < bytes    stock relay IN OUT     stock receive HOST:PORT

mod bare;
mod common;

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use common::{BUFFER_SIZE, MainResult};

fn main() -> MainResult {
    let context = zmq::Context::new();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["push", address] => push(&context.socket(zmq::PUSH)?, address),
        ["pull", address, count] => pull(&context.socket(zmq::PULL)?, address, count.parse()?),
        ["proxy", input, output] => {
            proxy((&context.socket(zmq::PULL)?, input), (&context.socket(zmq::PUSH)?, output))
        }
        ["request", address] => request(&context.socket(zmq::REQ)?, address),
        ["reply", address] => reply(&context.socket(zmq::REP)?, address),
        ["broker", input, output] => {
            proxy((&context.socket(zmq::ROUTER)?, input), (&context.socket(zmq::DEALER)?, output))
        }
        ["send", address] => bare::send(address),
        ["relay", input, output] => bare::relay(input, output),
        ["receive", address] => bare::receive(address),
        _ => Err("see the top of benches/stock/main.rs for the usage".into()),
    }
}

fn push(socket: &zmq::Socket, address: &str) -> MainResult {
    socket.connect(address)?;
    let mut input = BufReader::with_capacity(BUFFER_SIZE, io::stdin().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        socket.send(line.strip_suffix(b"\n").unwrap_or(&line), 0)?;
        line.clear();
    }
    Ok(())
}

fn pull(socket: &zmq::Socket, address: &str, count: u64) -> MainResult {
    socket.connect(address)?;
    let mut output = BufWriter::with_capacity(BUFFER_SIZE, io::stdout().lock());
    let mut message = zmq::Message::new();
    for _ in 0..count {
        socket.recv(&mut message, 0)?;
        output.write_all(&message)?;
        output.write_all(b"\n")?;
    }
    Ok(output.flush()?)
}

fn request(socket: &zmq::Socket, address: &str) -> MainResult {
    socket.connect(address)?;
    for line in io::stdin().lines() {
        socket.send(&line?, 0)?;
        println!("{}", socket.recv_msg(0)?.as_str().unwrap_or_default());
    }
    Ok(())
}

fn reply(socket: &zmq::Socket, address: &str) -> MainResult {
    socket.connect(address)?;
    loop {
        socket.send(socket.recv_msg(0)?, 0)?;
    }
}

fn proxy(front: (&zmq::Socket, &str), back: (&zmq::Socket, &str)) -> MainResult {
    front.0.bind(front.1)?;
    back.0.bind(back.1)?;
    Ok(zmq::proxy(front.0, back.0)?)
}
