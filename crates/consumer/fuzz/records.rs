//! Whatever records a program of `fanpipe.map` writes, each of its jobs is answered once at most.

#![no_main]

#[allow(dead_code, reason = "these are private modules of the crate, which uses all of them")]
#[path = "../src/command/persistent"]
mod persistent {
    pub mod conversation;
    pub mod lines;
    pub mod protocol;
    pub mod records;
}

use std::io::ErrorKind;

use fanpipe_protocol::{Batch, JobId, Jobs, Layout};
use persistent::conversation::Conversation;
use persistent::records::RecordReader;

const JOBS: u64 = 20;
const LONGEST_BODY: u64 = 200;

/// A record's kind, numbers and body. Random bytes are hardly ever a header, so these come first.
type SmallRecord = ([i8; 3], Vec<u8>);

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<SmallRecord>, &[u8])| {
    let (piece_size, records, rest) = input;
    let mut bytes = Vec::new();
    for (numbers, body) in records {
        let header = numbers.map(i64::from).into_iter().chain([body.len() as i64]);
        bytes.extend(header.flat_map(i64::to_be_bytes).chain(body));
    }
    bytes.extend(rest);

    let batch = Batch::parse("\n".repeat(JOBS as usize).into(), Layout::Delimited(b'\n'));
    let mut jobs = Jobs::new(batch.unwrap(), JobId::first_of(1));
    let mut conversation = Conversation::default();
    while let Some(request) = jobs.take_first(7) {
        conversation.unanswered.insert(request.id.position, request);
    }

    let mut reader = RecordReader::new(LONGEST_BODY);
    'pieces: for mut piece in bytes.chunks(usize::from(piece_size) + 1) {
        loop {
            let record = match reader.read(&mut piece) {
                Ok(record) => record,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                Err(_) => break 'pieces,
            };
            // This is how the engine reads a record from the caller.
            if let Some(items) = Batch::parse(record.body.clone(), Layout::Framed) {
                assert_eq!(items.iter().count() as u64, items.len());
            }
            if conversation.handle_record(record).is_err() {
                break 'pieces;
            }
        }
    }

    let answered = conversation.answers.iter().map(|(jobs, _)| jobs);
    let all = answered.chain(conversation.unanswered.values());
    let mut positions =
        Vec::from_iter(all.flat_map(|jobs| jobs.id.position..jobs.id.position + jobs.len()));
    positions.sort();
    assert_eq!(positions, Vec::from_iter(1..=JOBS));
});
