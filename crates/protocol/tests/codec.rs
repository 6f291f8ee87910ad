//! Packets survive the wire, and no bytes make a tool panic.

#[allow(dead_code, reason = "shared with the fuzz target, which uses all of it")]
#[path = "../fuzz/pipeline/mod.rs"]
mod pipeline;

use std::time::Duration;

use bytes::Bytes;
use fanpipe_protocol::{
    BatchBuilder, Detail, Extensions, History, JobId, Jobs, Load, Stamp, Stream, Verdict,
};
use fanpipe_protocol::{Frames, Hello, Packet, Part, ProducerState, Range, Report, Role, Workers};
use pipeline::{Pipeline, Setup};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, any::<u64>(), Just(u64::MAX)]
}

fn hello() -> impl Strategy<Value = Hello> {
    let role = select(&[Role::Sender, Role::Worker, Role::Printer, Role::Device]);
    (role, ".{0,9}", [(); 4].map(|()| number())).prop_map(
        |(role, name, [id, max_size, timeout, age])| {
            let timeout = Duration::from_millis(timeout / 1000);
            let (is_extensible, age) = (id % 2 == 0, Duration::from_micros(age));
            Hello { role, id, name, max_size, timeout, age, is_extensible }
        },
    )
}

fn jobs() -> impl Strategy<Value = Jobs> {
    let messages = vec(vec(vec(any::<u8>(), 0..9), 1..3), 1..4);
    (messages, (number(), number()), vec(number(), 0..=8), any::<(u32, bool, bool)>()).prop_map(
        |(messages, (run, position), avoid, (attempt, alone, wants_output))| {
            let mut batch = BatchBuilder::default();
            messages.iter().for_each(|frames| batch.push(frames));
            let losses = match (alone, messages.len()) {
                (false, _) => 0,
                (true, 1) => History::ALONE_AFTER,
                (true, _) => History::SUSPECT_AFTER,
            };
            let failures = if run & Extensions::FAILURES.bits() == 0 { 0 } else { !attempt };
            let history = History { attempt, avoid, losses, failures };
            let (needs_outcome, in_long_backlog) =
                (wants_output || run % 2 == 0, position % 2 == 0);
            Jobs {
                history,
                wants_output,
                needs_outcome,
                in_long_backlog,
                extensions: Extensions::from_bits_truncate(run),
                stamp: match run & Extensions::PACED.bits() {
                    0 => Stamp::default(),
                    _ => Stamp { owner: !run, micros: !position },
                },
                has_fields: position % 3 == 0,
                may_stop_run: run % 3 == 0,
                ..Jobs::new(batch.finish(), JobId { run, position })
            }
        },
    )
}

fn range() -> impl Strategy<Value = Range> {
    use Verdict::*;
    let verdict =
        select(vec![Done, Sent, Stored, Failed("why".into()), Returned, Interrupted, WorkerLost]);
    (verdict, [(); 4].map(|()| number()), ".{0,9}").prop_map(
        |(verdict, [first, count, worker, duration], text)| {
            let stdout = if count <= 1 { text.clone().into() } else { Bytes::new() };
            let duration = Duration::from_micros(duration);
            let detail =
                Detail { worker, worker_name: text, duration, stdout, ..Detail::default() };
            Range { first, count: count.max(1), verdict, detail }
        },
    )
}

fn part() -> impl Strategy<Value = Part> {
    prop_oneof![
        any::<u32>().prop_map(Part::Ask),
        Just(Part::Offer),
        ".{0,9}".prop_map(|text| Part::Piece(text.into())),
        any::<u32>().prop_map(Part::Read),
        Just(Part::Done),
        ".{0,9}".prop_map(Part::Abort),
    ]
}

fn queue() -> impl Strategy<Value = fanpipe_protocol::QueueName> {
    "default|[a-zA-Z0-9._-]{1,64}".prop_map(|name| name.parse().unwrap())
}

fn packet() -> impl Strategy<Value = Packet> {
    let state = select(&[ProducerState::Active, ProducerState::Ended, ProducerState::Lost]);
    prop_oneof![
        hello().prop_map(Packet::Hello),
        ".{0,9}".prop_map(Packet::Bye),
        Just(Packet::Ping),
        number().prop_map(Packet::Kill),
        number().prop_map(Packet::Complete),
        (number(), vec(queue(), 0..3)).prop_map(|(bits, mut queues)| {
            let extensions = Extensions::from_bits_truncate(bits);
            queues.retain(|_| extensions.contains(Extensions::QUEUES));
            Packet::Extensions(extensions, queues)
        }),
        (number(), queue()).prop_map(|(channel, queue)| Packet::Open(channel, queue)),
        (number(), ".{0,9}").prop_map(|(channel, reason)| Packet::Close(channel, reason)),
        number().prop_map(|channel| Packet::OnChannel(channel, Packet::Want(true).into())),
        (number(), number()).prop_map(|(job, more)| Packet::OutputCredit { job, more }),
        (number(), select(&Stream::BOTH), ".{0,9}")
            .prop_map(|(job, stream, text)| Packet::Output { job, stream, bytes: text.into() }),
        (number(), part()).prop_map(|(job, part)| Packet::Transfer { job, part }),
        jobs().prop_map(Packet::Jobs),
        any::<bool>().prop_map(Packet::Want),
        (number(), state).prop_map(|(id, state)| Packet::Producer(id, state)),
        (number(), number(), number(), vec(range(), 0..3)).prop_map(
            |(seen, jobs, bytes, outcomes)| {
                Packet::Report(Report { seen, credit: Load::new(jobs, bytes), outcomes })
            }
        ),
        (vec(number(), 0..=9), any::<bool>()).prop_map(|(ids, hands_off)| Packet::Workers(
            Workers { takes_runs: ids.len() == 3, ids, hands_off }
        )),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

    #[test]
    fn a_packet_decodes_to_itself(packet in packet()) {
        prop_assert_eq!(Packet::decode(packet.encode()), Ok(packet));
    }

    #[test]
    fn a_cut_packet_is_never_taken_for_the_whole(packet in packet(), cut: Index) {
        let Frames { header, body } = packet.encode();
        let header = header.slice(..cut.index(header.len()));
        prop_assert_ne!(Packet::decode(Frames { header, body }), Ok(packet));
    }

    #[test]
    fn no_conversation_upsets_a_tool(setup: u8, packets in vec((0..4usize, packet()), 0..9)) {
        let mut pipeline = Pipeline::new(Setup::from_bits_retain(setup));
        for (end, packet) in packets {
            (0..4).for_each(|_| pipeline.carry());
            pipeline.forge(end, packet.encode());
            pipeline.wait(Duration::from_millis(300));
            pipeline.carry();
        }
    }
}

#[test]
fn the_fuzzed_pipeline_uses_every_packet_by_itself() {
    let mut kinds = std::collections::BTreeSet::new();
    let setups = [Setup::WITHOUT_DEVICE, Setup::NAMED_QUEUE | Setup::BLOCKS, Setup::SPOOL];
    // The few jobs end soon, so each kind of work gets to come first once, whatever the timing.
    for (setup, shift) in setups.into_iter().flat_map(|it| (0..16).map(move |shift| (it, shift))) {
        let mut pipeline = Pipeline::new(setup);
        for choice in 0..200 {
            pipeline.work(choice + shift);
            if choice < 8 {
                pipeline.kill();
            }
            pipeline.wait(Duration::from_millis(20));
            pipeline.carry();
            (0..4).for_each(|end| {
                kinds.extend(pipeline.in_transit(end).iter().map(|it| it.header[0]))
            });
        }
    }
    // Nobody leaves, which would send `BYE` and `CLOSE`.
    assert_eq!(Vec::from_iter((1..=17).filter(|kind| !kinds.contains(kind))), [2, 15]);
}

#[test]
fn unknown_extensions_and_their_fields_are_ignored() {
    let header = [&[9, 0x80, 0, 0, 0, 0, 0, 0, 1][..], b"a later field"].concat().into();
    let packet = Packet::decode(Frames { header, body: None });
    assert_eq!(packet, Ok(Packet::Extensions(Extensions::OUTPUT_PIECES, Vec::new())));
}
