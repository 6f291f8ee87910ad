//! Lessons on what happens when a tool is down, slow or killed.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::{AUTO, Hub, PLAIN, Table};
use crate::process::ToolSpec;
use crate::runner::{ProcessId, Runner};

const JOBS: usize = 30;

pub fn high_water(runner: &mut Runner) -> anyhow::Result<Table> {
    runner.explain("Each of two producers can queue 10 messages: that is its high-water mark. While the device is up, their queues stay empty.");
    let hub = Hub::start(runner, "device", PLAIN, "")?;
    let worker = hub.add_workers(runner, [1], "")?;
    let flags = format!("--counter -i {} --hwm 10", runner.ticks(1.0));
    let blocks = runner.start(ToolSpec::producer("waits", &hub.producers, &flags))?;
    let drops =
        runner.start(ToolSpec::producer("loses", &hub.producers, flags + " --when-full drop"))?;
    runner.run_until(|runner| {
        runner.printed(&worker) >= 24
            && [blocks, drops].iter().all(|&id| runner.figures(id).sent > 0)
    })?;

    runner.explain("The device is down, and both queues fill up to the mark. Then one producer waits, and the other drops its new messages.");
    runner.stop(hub.device, Signal::INT)?;
    runner.run_until(|runner| {
        runner.figures(blocks).queue >= 10 && runner.figures(drops).dropped >= 15
    })?;
    let while_down = [blocks, drops].map(|id| (id, runner.figures(id)));

    runner.explain("The device is back, and the queues drain by themselves. What was dropped is gone for good.");
    runner.start(runner[hub.device].spec.clone())?;
    runner.run_until(|runner| {
        while_down.iter().all(|(id, down)| runner.figures(*id).sent > down.sent + down.queue)
    })?;

    let mut table = Table::new(&["producer", "queue while down", "queue afterwards", "dropped"]);
    for (id, down) in while_down {
        table.row(&[
            &runner[id].spec.name,
            &down.queue,
            &runner.figures(id).queue,
            &runner.figures(id).dropped,
        ]);
    }
    Ok(table)
}

/// A device, its three workers and the producer that sends them jobs.
struct Pipeline {
    hub: Hub,
    workers: Vec<ProcessId>,
    producer: ProcessId,
}

impl Pipeline {
    /// Starts one pipeline in plain mode and one in auto mode. Their jobs start together.
    fn pair(runner: &mut Runner, delays: [f32; 3]) -> anyhow::Result<[Self; 2]> {
        let mut ready = |mode, first_number| {
            let hub = Hub::start(runner, "device", mode, "--wait-for 3")?;
            let mut workers = Vec::new();
            for (number, delay) in (first_number..).zip(delays) {
                workers.extend(hub.add_workers(
                    runner,
                    [number],
                    &format!("--delay {}", runner.ticks(delay)),
                )?);
            }
            anyhow::Ok((hub, workers))
        };
        // The screen sorts pipelines by mode, so the one in auto mode gets the first numbers.
        let auto = ready(AUTO, 1)?;
        let pipelines = [ready(PLAIN, 4)?, auto];
        runner.run_until(|runner| {
            pipelines.iter().all(|(hub, _)| runner.receivers(hub.device) >= 3)
        })?;
        runner.linger(10.0)?;
        let [plain, auto] = pipelines.map(|(hub, workers)| {
            let producer = start_jobs(runner, &hub.producers)?;
            anyhow::Ok(Self { hub, workers, producer })
        });
        Ok([plain?, auto?])
    }

    /// A plain worker has finished when it has printed its third of the jobs, or died.
    fn has_finished(&self, runner: &Runner) -> bool {
        let is_plain = self.hub.workers.starts_with(PLAIN);
        let has_finished =
            |&id: &ProcessId| !runner[id].is_running || runner[id].lines.len() >= JOBS / 3;
        !runner[self.producer].is_running && (!is_plain || self.workers.iter().all(has_finished))
    }
}

fn start_jobs(runner: &mut Runner, wiring: &str) -> anyhow::Result<ProcessId> {
    runner.start(ToolSpec::producer(
        "jobs",
        wiring,
        format!("--counter -n {JOBS} -i {}", runner.ticks(0.2)),
    ))
}

pub fn slow_worker(runner: &mut Runner) -> anyhow::Result<Table> {
    runner.explain("The same 30 jobs go to a pipeline in auto mode, the default, and to one in plain mode. In each, the third worker is six times slower.");
    let pipelines = Pipeline::pair(runner, [1.0, 1.0, 6.0])?;
    let start = runner.now();
    runner.run_until(|runner| pipelines[1].has_finished(runner))?;
    runner.explain("Auto mode sends a job only to a free worker, and has finished. In plain mode a full third of the jobs wait in the slow worker's socket.");
    runner.run_until(|runner| pipelines[0].has_finished(runner))?;

    let mut table = Table::new(&["mode", "quick worker", "quick worker", "slow worker", "seconds"]);
    let mut times = Vec::new();
    for (mode, Pipeline { workers, .. }) in ["plain", "auto"].iter().zip(&pipelines) {
        let end =
            workers.iter().filter_map(|&id| runner[id].lines.last()).map(|(time, _)| *time).max();
        let seconds = format!("{:.2}", end.unwrap_or(start).saturating_sub(start).as_secs_f32());
        let [a, b, slow] = [0, 1, 2].map(|index| runner[workers[index]].lines.len());
        table.row(&[mode, &a, &b, &slow, &seconds]);
        times.push(format!("{mode} mode took {seconds} s"));
    }
    runner.explain(format!("For the same jobs on the same workers, {}.", times.join(", and ")));
    Ok(table)
}

pub fn crash(runner: &mut Runner) -> anyhow::Result<Table> {
    let mut table = Table::new(&["killed", "jobs", "done", "lost"]);
    let mut tally = |runner: &mut Runner, run: &str, workers: &[ProcessId]| {
        runner.await_output(workers)?;
        let done = BTreeSet::from_iter(workers.iter().flat_map(|&id| runner[id].numbers())).len();
        table.row(&[&run, &JOBS, &done, &JOBS.saturating_sub(done)]);
        anyhow::Ok(JOBS.saturating_sub(done))
    };

    runner.explain("The same 30 jobs go to a pipeline in auto mode, the default, and to one in plain mode. Soon one worker in each will be killed.");
    let pipelines = Pipeline::pair(runner, [3.0; 3])?;
    runner.run_until(|runner| {
        pipelines.iter().all(|pipeline| runner.printed(&pipeline.workers[2..]) >= 3)
    })?;
    runner.explain("Plain mode had sent that worker a third of the jobs, and the unfinished ones are lost. In auto mode the producer still has them.");
    pipelines.iter().try_for_each(|pipeline| runner.stop(pipeline.workers[2], Signal::KILL))?;
    runner.run_until(|runner| pipelines.iter().all(|pipeline| pipeline.has_finished(runner)))?;
    let plain = tally(runner, "a worker, plain", &pipelines[0].workers)?;
    let auto = tally(runner, "a worker, auto", &pipelines[1].workers)?;
    runner.explain(format!(
        "Plain mode lost {plain} jobs, and no tool noticed. Auto mode lost {auto}."
    ));
    runner.linger(14.0)?;

    runner.reset();
    runner.explain("Now auto mode with two devices. Every tool connects to both.");
    let [left, right] = ["east", "west"].map(|name| Hub::start(runner, name, AUTO, ""));
    let (left, right) = (left?, right?);
    let producers = format!("{} {}", left.producers, right.producers);
    let workers = format!("{} {}", left.workers, right.workers);
    let hub = Hub { device: left.device, producers, workers };
    let workers = hub.add_workers(runner, 1..=3, &format!("--delay {}", runner.ticks(3.0)))?;
    let producer = start_jobs(runner, &hub.producers)?;
    runner.run_until(|runner| runner.printed(&workers) >= 12)?;
    runner.explain("One device is killed. The producer still has its jobs, and sends them through the other device.");
    runner.stop(hub.device, Signal::KILL)?;
    runner.run_until(|runner| !runner[producer].is_running)?;
    let lost = tally(runner, "a device, auto", &workers)?;
    runner.explain(format!("Plain mode lost {plain} jobs with a worker. Auto mode lost {auto} with a worker, and {lost} with a device."));
    Ok(table)
}
