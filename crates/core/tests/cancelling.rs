//! What a spool relies on in its output, in every mode.

use std::time::Instant;

use fanpipe_core::modes::{Custody, Ownership, open_sink};
use fanpipe_core::{Feedback, SenderSettings, Settings};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_protocol::{Batch, JobId, Jobs, Layout, Verdict};

#[test]
fn a_sink_without_receivers_asks_for_one_job_and_drops_only_the_cancelled_ones() {
    let mut sender = SenderSettings::default();
    sender.wait_for = Some(1);
    for mode in [Mode::Plain, Mode::Pubsub, Mode::Reliable] {
        let bind = Endpoint::Bind(Address::loopback(0));
        let custody = Custody { ownership: Some(Ownership::default()), is_producer: true };
        let mut sink = open_sink(mode, &[bind], &Settings::default(), &sender, custody).unwrap();
        assert_eq!(sink.demand(), 1);
        for run in [7, 8] {
            let batch = Batch::parse("a\nb\nc\n".into(), Layout::Delimited(b'\n')).unwrap();
            sink.put(Jobs::new(batch, JobId::first_of(run)), Instant::now()).unwrap();
        }
        assert_eq!((sink.demand(), sink.running()), (0, Vec::new()));

        sink.cancel(8, 2);
        sink.advance(Instant::now()).unwrap();
        let Some(Feedback::Outcome(outcome)) = sink.feedback() else { panic!("no outcome") };
        assert_eq!((outcome.jobs.id, outcome.jobs.len()), (JobId::first_of(8), 2));
        assert_eq!((outcome.verdict, sink.held().queued.messages), (Verdict::Dropped, 4));
    }
}
