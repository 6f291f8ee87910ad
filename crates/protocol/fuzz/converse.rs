//! Lets one peer say anything at all to a sender and to a receiver.

use std::time::{Duration, Instant};

use fanpipe_protocol::{
    Attempts, Batch, Capacity, Dispatcher, Extensions, Frames, Hello, Intake, JobId, Jobs, Layout,
    Load, Owner, Packet, RetryPolicy, Role, Room, Verdict, WIDE_WINDOW,
};

const JOBS: u64 = 5;

/// Panics if either does, or if the sender loses count of a job.
pub fn converse(packets: impl Iterator<Item = Frames>) {
    let hello = |role| Hello {
        role,
        id: 1,
        name: String::new(),
        max_size: 100,
        timeout: Duration::from_secs(1),
        age: Duration::ZERO,
        is_extensible: true,
    };
    let mut now = Instant::now();
    let dispatcher = Dispatcher::new(hello(Role::Sender), Load::UNLIMITED, 0, now);
    let mut owner =
        Owner::new(dispatcher, RetryPolicy { tries: 2, ..RetryPolicy::default() }, false);
    let batch = Batch::parse("job\n".repeat(JOBS as usize).into(), Layout::Delimited(b'\n'));
    owner.put(Jobs {
        extensions: Extensions::all(),
        ..Jobs::new(batch.unwrap(), JobId::first_of(1))
    });
    let mut intake = Intake::new(hello(Role::Worker), now);
    owner.dispatcher_mut().sessions().received(
        1,
        Ok(Packet::Hello(hello(Role::Worker)).encode()),
        now,
    );
    intake.sessions().received(1, Ok(Packet::Hello(hello(Role::Sender)).encode()), now);

    let (mut settled, mut attempts) = (0, Attempts::<()>::new(WIDE_WINDOW));
    for frames in packets {
        if let Ok(packet) = Packet::decode(frames.clone()) {
            assert_eq!(Packet::decode(packet.encode()), Ok(packet));
        }
        now += Duration::from_millis(300);
        owner.dispatcher_mut().sessions().received(1, Ok(frames.clone()), now);
        owner.advance(now);

        while let Some(piece) = owner.dispatcher_mut().next_piece() {
            attempts.receive(&piece);
        }
        std::iter::from_fn(|| attempts.next_grant()).for_each(|grant| owner.handle_event(grant));
        owner.dispatch();
        settled +=
            std::iter::from_fn(|| owner.next_outcome()).map(|end| end.jobs.len()).sum::<u64>();
        assert_eq!(settled + owner.held().messages, JOBS);

        intake.sessions().received(1, Ok(frames), now);
        intake.advance(now);
        if let Some(job) = intake.take(Room::UNLIMITED.at_most(1)) {
            intake.settle(job.ended(Verdict::Done));
        }
        intake.send_reports(Capacity {
            dealt: 0,
            credit: Load::new(2, 1000),
            ..Capacity::window(Room::NONE, Load::ZERO)
        });
    }
}
