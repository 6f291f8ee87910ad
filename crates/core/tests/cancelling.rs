//! What a spool relies on in its output, in every mode.

use std::time::Instant;

use fanpipe_core::modes::open_queue_sink;
use fanpipe_core::{Feedback, Settings, SinkConfig};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_protocol::{Batch, JobId, Jobs, Layout, Verdict};

#[test]
fn a_sink_without_receivers_asks_for_one_job_and_drops_only_the_cancelled_ones() {
    for mode in [Mode::Plain, Mode::Pubsub, Mode::Reliable] {
        let bind = Endpoint::Bind(Address::loopback(0));
        let config = SinkConfig { wait_for: Some(1), ..SinkConfig::new(mode, vec![bind]) };
        let mut sink = open_queue_sink(&config, &Settings::default()).unwrap();
        assert_eq!(sink.demand(), 1);
        for run in [7, 8] {
            let batch = Batch::parse("a\nb\nc\n".into(), Layout::Delimited(b'\n')).unwrap();
            sink.put(Jobs::new(batch, JobId::first_of(run)), Instant::now()).unwrap();
        }
        assert_eq!((sink.demand(), sink.running()), (0, Vec::new()));

        sink.cancel(8, 2);
        sink.advance(Instant::now()).unwrap();
        let Some(Feedback::Outcome(outcome)) = sink.poll_feedback() else { panic!("no outcome") };
        assert_eq!((outcome.jobs.id, outcome.jobs.len()), (JobId::first_of(8), 2));
        assert_eq!((outcome.verdict, sink.status().queued.messages), (Verdict::Dropped, 4));
    }
}
