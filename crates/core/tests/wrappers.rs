//! A wrapper that does not pass on `Stage::transmit` never calls it on the stage that it wraps.

use std::time::{Duration, Instant};

use fanpipe_core::modes::{Custody, Mode, Ownership, Role};
use fanpipe_core::{Address, Endpoint, Feedback, News, Offer, SenderSettings, Settings};
use fanpipe_message::{BatchBuilder, JobId, Jobs, Load, Room, Verdict};

#[test]
fn reliable_stages_work_without_calls_to_transmit() {
    let (settings, sender) = (Settings::default(), SenderSettings::default());
    for ownership in [Some(Ownership::default()), None] {
        let (bind, custody) =
            (Endpoint::Bind(Address::loopback(0)), Custody { ownership, is_producer: true });
        let mut sink = Mode::Reliable.open_sink(&[bind], &settings, &sender, custody).unwrap();
        let connect = Endpoint::Connect(Address::parse(&sink.attachments()[0].address, 0).unwrap());
        let mut source =
            Mode::Reliable.open_source(&[connect], &settings, None, vec![], Role::Worker).unwrap();
        let mut batch = BatchBuilder::default();
        batch.push(["job"]);
        let mut unsent = Some(Jobs::new(batch.finish(), JobId::default()));

        let started = Instant::now();
        let outcome = loop {
            let now = Instant::now();
            assert!(now - started < Duration::from_secs(30), "the job never came back");
            sink.advance(now).unwrap();
            if let Some(job) = unsent.take_if(|_| !sink.offer().credit.is_spent()) {
                sink.put(job, now).unwrap();
            }
            sink.hear(News { backlog: unsent.is_some(), ..News::default() }, now).unwrap();
            if let Some(Feedback::Outcome(outcome)) = sink.feedback() {
                break outcome;
            }
            source.advance(now).unwrap();
            if let Some(job) = source.take(Room::UNLIMITED, now).unwrap() {
                source.feed_back(Feedback::Outcome(job.ended(Verdict::Done)));
            }
            source.offer(Offer::window(Room::UNLIMITED.at_most(1), Load::ZERO), now).unwrap();
            std::thread::yield_now();
        };
        assert_eq!(outcome.verdict, Verdict::Done);
    }
}
