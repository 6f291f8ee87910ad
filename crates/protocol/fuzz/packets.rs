//! No packet makes a producer, a device or a worker panic, and the producer loses count of no job.

#![no_main]

mod pipeline;

use std::time::Duration;

use fanpipe_protocol::Frames;
use pipeline::{Pipeline, Setup};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&setup, mut rest)) = input.split_first() else { return };
    let mut pipeline = Pipeline::new(Setup::from_bits_retain(setup));
    while let Some((&[action, first, second], after)) = rest.split_first_chunk() {
        rest = after;
        let mut take =
            |count: u8| rest.split_off(..rest.len().min(count.into())).unwrap_or_default().to_vec();
        let end = usize::from(action >> 6);
        match action % 16 {
            0 => {
                let (header, body) = (take(first).into(), (second > 0).then(|| take(second - 1)));
                pipeline.forge(end, Frames { header, body: body.map(Into::into) });
            }
            1 | 2 => pipeline.alter(end, first.into(), &[second]),
            3 => pipeline.alter(end, first.into(), &[second; 8]),
            4 => pipeline.in_transit(end).truncate(first.into()),
            5 => {
                let repeated = pipeline.in_transit(end).get(usize::from(first % 4)).cloned();
                pipeline.in_transit(end).extend(repeated);
            }
            6 => pipeline.reconnect(end),
            7 => pipeline.wait(Duration::from_millis(u64::from(first) * u64::from(second % 16))),
            8 => pipeline.kill(),
            9 | 10 => pipeline.work(first),
            _ => (0..=first % 4).for_each(|_| pipeline.carry()),
        }
    }
});
