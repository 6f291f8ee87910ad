//! Workers that are killed, from outside or by a job.

use super::*;

#[test]
fn one_kill_idles_no_slot_of_the_other_workers() {
    let worker =
        WorkerPlan::of(8, |job, _| millis(if job.id.position % 8 == 0 { 25_000 } else { 500 }));
    on_both_routes(5000, &vec![worker; 4], |mut world, hosts| {
        world.run_for(millis(1250)).unwrap();
        world.kill(hosts.start, millis(60_000));
        for _ in 0..20 {
            world.run_for(millis(500)).unwrap();
            assert!(hosts.clone().skip(1).all(|host| running(&mut world, host) == 8));
        }
    });
}

#[test]
fn a_kill_costs_about_the_work_that_was_lost() {
    on_both_routes(5000, &vec![WorkerPlan::of(32, |_, _| millis(1000)); 4], |mut world, hosts| {
        world.run_for(millis(3500)).unwrap();
        let mut done = 0;
        for host in hosts.take(3) {
            world.kill(host, Duration::ZERO);
            done += done_in(&mut world, millis(10_000));
        }
        assert!(done >= 120 * 30, "{done}");
    });
}

#[test]
fn the_jobs_of_lost_workers_run_side_by_side_if_nothing_else_waits() {
    for kills in 1..=3 {
        on_both_routes(8, &[WorkerPlan::of(8, |_, _| millis(1000))], |mut world, hosts| {
            for _ in 0..kills {
                world.run_for(millis(700)).unwrap();
                world.kill(hosts.start, Duration::ZERO);
            }
            assert_eq!(done_in(&mut world, millis(1300)), 8);
        });
    }
}

#[test]
fn suspects_are_kept_apart_while_other_jobs_fill_the_slots() {
    on_both_routes(1000, &[WorkerPlan::of(8, |_, _| millis(1000))], |mut world, hosts| {
        for _ in 0..2 {
            world.run_for(millis(700)).unwrap();
            world.kill(hosts.start, Duration::ZERO);
        }
        world.run_for(millis(700)).unwrap();
        for _ in 0..8 {
            assert_eq!(world.with_worker(hosts.start, |worker, _| worker.suspects()), 1);
            assert_eq!(running(&mut world, hosts.start), 8);
            world.run_for(millis(1000)).unwrap();
        }
    });
}

#[test]
fn only_the_jobs_that_kill_their_workers_fail() {
    fn kills(position: u64) -> bool {
        position % 10 == 3
    }
    // The other jobs are slower, so that every crash takes some of them along.
    let plan = WorkerPlan {
        ending: |job, _| Ending::Crash.when(kills(job.id.position)),
        ..WorkerPlan::of(16, |job, _| millis(if kills(job.id.position) { 10 } else { 300 }))
    };
    for workers in [1, 3] {
        on_both_routes(60, &vec![plan.clone(); workers], |mut world, _| {
            assert_eq!(done_in(&mut world, millis(60_000)), 54);
            world.checker.failed.sort_unstable();
            assert_eq!(world.checker.failed, [3, 13, 23, 33, 43, 53]);
        });
    }
}

#[test]
fn a_job_that_waits_to_run_alone_drains_one_worker_and_is_not_charged_for_it() {
    let doomed = WorkerPlan::of(1, |_, _| millis(60_000));
    let busy = WorkerPlan::of(4, |job, _| millis(8000 + job.id.position % 4 * 2000));
    on_both_routes(1000, &[doomed, busy.clone(), busy], |mut world, hosts| {
        hosts.clone().skip(1).for_each(|host| world.freeze(host, millis(500)));
        for downtime in [0, 0, 0, 600_000] {
            world.run_for(millis(1000)).unwrap();
            world.kill(hosts.start, millis(downtime));
        }
        world.run_for(millis(7000)).unwrap();
        let mut loads: Vec<_> =
            hosts.skip(1).map(|host| (running(&mut world, host), host)).collect();
        loads.sort_unstable();
        let [(1..4, draining), (4, _)] = loads[..] else { panic!("{loads:?}") };
        world.kill(draining, Duration::ZERO);
        world.run_for(millis(30_000)).unwrap();
        assert!(world.checker.has_succeeded(1) && world.checker.failed.is_empty());
    });
}

#[test]
fn a_job_that_must_run_alone_does_not_wait_for_a_worker_that_is_at_fault() {
    let healthy = WorkerPlan {
        ending: |job, _| Ending::Crash.when(job.id.position == 1 && !job.history.runs_alone()),
        ..WorkerPlan::of(4, |job, _| millis(200 + job.id.position % 4 * 170))
    };
    let faulty =
        WorkerPlan { ending: |_, _| Ending::WorkerFault, ..WorkerPlan::of(1, |_, _| millis(1)) };
    on_both_routes(5000, &[healthy, faulty], |mut world, _| {
        world.run_for(millis(30_000)).unwrap();
        assert!(world.checker.has_succeeded(1));
    });
}
