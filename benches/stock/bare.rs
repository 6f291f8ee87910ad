//! The limit: the same bytes over bare TCP, with nothing parsed, kept or acknowledged.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::{BUFFER, Outcome};

pub fn send(address: &str) -> Outcome {
    copy(io::stdin(), TcpStream::connect(address)?)
}

pub fn relay(input: &str, output: &str) -> Outcome {
    let (input, output) = (TcpListener::bind(input)?, TcpListener::bind(output)?);
    copy(input.accept()?.0, output.accept()?.0)
}

pub fn receive(address: &str) -> Outcome {
    copy(TcpStream::connect(address)?, std::fs::File::create("/dev/null")?)
}

/// `io::copy` might leave the bytes in the kernel, which no program that reads them could.
fn copy(mut from: impl Read, mut to: impl Write) -> Outcome {
    let mut buffer = vec![0; BUFFER];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
