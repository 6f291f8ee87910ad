//! The upper limit on speed: the same bytes over bare TCP, with nothing parsed, kept or
//! acknowledged.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::common::{BUFFER_SIZE, MainResult};

pub fn send(address: &str) -> MainResult {
    copy(io::stdin(), TcpStream::connect(address)?)
}

pub fn relay(input: &str, output: &str) -> MainResult {
    let (input, output) = (TcpListener::bind(input)?, TcpListener::bind(output)?);
    copy(input.accept()?.0, output.accept()?.0)
}

pub fn receive(address: &str) -> MainResult {
    copy(TcpStream::connect(address)?, std::fs::File::create("/dev/null")?)
}

/// This avoids `io::copy`, which may splice the bytes inside the kernel. A program that has to read
/// them could not do that.
fn copy(mut from: impl Read, mut to: impl Write) -> MainResult {
    let mut buffer = vec![0; BUFFER_SIZE];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
