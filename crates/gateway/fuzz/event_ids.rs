//! A subscriber may resume with any `Last-Event-ID`. A topic then skips nothing without saying so,
//! and a queue forgets no message that it has never sent.

#![no_main]

#[allow(dead_code, reason = "this is a private module of the crate, which uses all of it")]
#[path = "../src/subscribers/mod.rs"]
mod subscribers;

use std::collections::BTreeSet;
use std::sync::Arc;

use fanpipe_protocol::{Batch, Layout};
use futures_util::FutureExt;
use subscribers::EventId;
use subscribers::queue::{Origin, Transport, WebQueue};
use subscribers::topic::Topic;

libfuzzer_sys::fuzz_target!(|steps: Vec<(u8, i8, &str)>| {
    let (topic, queue) = (Arc::new(Topic::new()), Arc::new(WebQueue::default()));
    let topic_start = topic.subscribe(Vec::new(), None).start.id;
    let mut subscription = queue.subscribe(Transport::EventStream, None);
    let (mut pushed, mut unsent, mut starts) = (0, BTreeSet::new(), vec![subscription.start.id]);
    for (action, number, text) in steps {
        // A series is random, so the fuzzer could never guess one.
        let in_series_of = |known: EventId| match known.to_string().split_once('-') {
            Some((series, _)) if text.is_empty() => format!("{series}-{}", number as u64),
            _ => text.to_owned(),
        };
        match action % 8 {
            0 | 1 => {
                pushed += 1;
                let text = pushed.to_string();
                let message = Batch::parse(format!("{text}\n").into(), Layout::Delimited(b'\n'));
                topic.push(b"", text.as_str().into());
                queue.push(text.as_str().into(), message.unwrap(), Origin::Web);
                unsent.insert(text.into_bytes());
            }
            2 | 3 => {
                if let Some(Some(event)) = subscription.next().now_or_never() {
                    unsent.remove(event.text.as_bytes());
                }
            }
            4 => subscription.confirm(number.unsigned_abs().into()),
            5 => subscription.close(number.unsigned_abs().into()),
            6 => {
                let known = starts[usize::from(action / 8) % starts.len()];
                let last_read = EventId::parse(&in_series_of(known));
                subscription = queue.subscribe(Transport::EventStream, Some(last_read));
                starts.push(subscription.start.id);
            }
            _ => {
                let last_read = EventId::parse(&in_series_of(topic_start));
                let resumed = topic.subscribe(Vec::new(), Some(last_read));
                let events = std::iter::from_fn(|| resumed.mailbox.next().now_or_never()?);
                let read = if resumed.start.has_gap { 0 } else { i64::from(number) };
                assert_eq!(read + events.count() as i64, pushed);
            }
        }
    }
    for (_, message) in queue.take_unread() {
        unsent.remove(message.bytes().trim_ascii());
    }
    assert!(unsent.is_empty());
});
