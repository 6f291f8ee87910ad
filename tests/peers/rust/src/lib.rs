//! The command line and the text format that both peers share with `tests/peers/peer.py`.
//!
//!     PEER push [@]ADDRESS < messages
//!     PEER pull [@]ADDRESS COUNT > messages

use bytes::Bytes;

pub type MainResult = Result<(), Box<dyn std::error::Error>>;

pub struct Arguments {
    pub address: String,
    pub binds: bool,
    /// How many messages to receive. A sender has none.
    pub count: Option<usize>,
}

impl Arguments {
    pub fn parse() -> Self {
        let words = Vec::from_iter(std::env::args().skip(1));
        Self {
            address: words[1].trim_start_matches('@').into(),
            binds: words[1].starts_with('@'),
            count: (words[0] == "pull").then(|| words[2].parse().unwrap()),
        }
    }
}

pub fn read_messages() -> impl Iterator<Item = Vec<Bytes>> {
    std::io::stdin().lines().map(|line| {
        let frames: Vec<String> = serde_json::from_str(&line.unwrap()).unwrap();
        frames.iter().map(|frame| hex::decode(frame).unwrap().into()).collect()
    })
}

pub fn print_message(frames: impl Iterator<Item = impl AsRef<[u8]>>) {
    println!("{}", serde_json::Value::from_iter(frames.map(hex::encode)));
}
