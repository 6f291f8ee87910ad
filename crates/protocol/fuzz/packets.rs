#![no_main]

mod converse;

use fanpipe_protocol::Frames;

libfuzzer_sys::fuzz_target!(|packets: Vec<(Vec<u8>, Option<Vec<u8>>)>| {
    let frames = |(header, body): (Vec<u8>, Option<Vec<u8>>)| Frames {
        header: header.into(),
        body: body.map(Into::into),
    };
    converse::converse(packets.into_iter().map(frames));
});
