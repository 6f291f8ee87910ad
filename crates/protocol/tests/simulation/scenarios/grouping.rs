//! Slots that are given several jobs at once.

use fanpipe_protocol::worker::Grouping;

use super::*;

#[test]
fn a_batch_takes_all_that_waits_although_it_came_in_pieces() {
    let worker =
        WorkerPlan { grouping: Grouping::Batch(100), ..WorkerPlan::of(2, |_, _| millis(500)) };
    on_both_routes(2000, &[worker], |mut world, _| {
        assert_eq!(done_in(&mut world, millis(6300)), 2000);
        assert!(world.checker.starts <= 23, "{}", world.checker.starts);
    });
}

#[test]
fn a_second_try_finds_the_bad_job_in_a_batch() {
    let worker = WorkerPlan {
        grouping: Grouping::Batch(10),
        ending: |jobs, _| {
            Ending::Failure.when(crate::checker::ids(jobs).any(|id| id.position == 15))
        },
        ..WorkerPlan::of(1, |_, _| millis(20))
    };
    let mut world = direct(ProducerPlan { tries: 2, ..ProducerPlan::of(50) }, [worker]);
    assert_eq!(done_in(&mut world, millis(2000)), 49);
    assert_eq!(world.checker.failed, [15]);
}

#[test]
fn a_program_is_sent_quick_jobs_ahead_and_slow_ones_singly() {
    let starts = |plan: WorkerPlan| {
        let plan = WorkerPlan { grouping: Grouping::Stream, ..plan };
        let mut world = direct(ProducerPlan::of(2000), [plan]);
        assert_eq!(done_in(&mut world, millis(20_000)), 2000);
        world.checker.starts
    };
    assert!(starts(WorkerPlan::of(2, |_, _| Duration::from_micros(20))) < 100);
    assert_eq!(starts(WorkerPlan::of(2, |_, _| millis(5))), 2000);
}

#[test]
fn a_program_that_gives_jobs_back_gets_longer_streams() {
    let plan = WorkerPlan::of(2, |_, _| Duration::from_micros(5));
    let plan = WorkerPlan { grouping: Grouping::Stream, gives_back: true, ..plan };
    let mut world = direct(ProducerPlan::of(30_000), [plan]);
    assert_eq!(done_in(&mut world, millis(300)), 30_000);
    assert!(world.checker.starts < 35, "{}", world.checker.starts);
}

#[test]
fn slow_jobs_in_a_stream_are_recalled_and_shared_out() {
    let worker = WorkerPlan {
        grouping: Grouping::Stream,
        gives_back: true,
        ..WorkerPlan::of(8, |job, _| match job.id.position {
            ..=20_000 => Duration::from_micros(5),
            _ => millis(1000),
        })
    };
    on_both_routes(20_032, &[worker], |mut world, _| {
        assert_eq!(done_in(&mut world, millis(4500)), 20_032);
    });
}

#[test]
fn a_slot_gets_no_job_while_its_program_loads() {
    let mut world = direct(ProducerPlan::of(100), [WorkerPlan::of(2, |_, _| millis(1000))]);
    let set_loading = |world: &mut World, slot, is_loading| {
        world.with_worker(1, |worker, now| worker.set_loading(slot, is_loading, now));
    };
    (1..=2).for_each(|slot| set_loading(&mut world, slot, true));
    assert_eq!((done_in(&mut world, millis(30_000)), world.checker.starts), (0, 0));
    set_loading(&mut world, 2, false);
    assert_eq!(done_in(&mut world, millis(3100)), 3);
}
