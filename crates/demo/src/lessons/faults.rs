//! What happens when a part is down, slow or killed.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::Hub;
use crate::actor::Part;
use crate::class::{Class, Id};
use crate::table::Table;

const RELIABLE: &str = "-m reliable ";
const JOBS: usize = 30;

pub fn high_water(class: &mut Class) -> anyhow::Result<Table> {
    class.say("Two producers, each with a high-water mark of 10. While all is well, their queues stay empty.");
    let hub = Hub::start(class, "device", "", "")?;
    let worker = hub.add_workers(class, [1], "")?;
    let flags = format!("--counter -i {} --hwm 10", class.beats(1.0));
    let blocks = class.start(Part::producer("waits", &hub.producers, &flags))?;
    let drops =
        class.start(Part::producer("loses", &hub.producers, flags + " --when-full drop"))?;
    class.until(|class| {
        class.printed(&worker) >= 24 && [blocks, drops].iter().all(|&id| class.figures(id).sent > 0)
    })?;

    class.say("The device is down, and both queues fill up to the mark. Then one producer waits, and the other drops its new messages.");
    class.stop(hub.device, Signal::INT)?;
    class.until(|class| class.figures(blocks).queue >= 10 && class.figures(drops).dropped >= 15)?;
    let while_down = [blocks, drops].map(|id| (id, class.figures(id)));

    class.say("The device is back, and the queues drain by themselves. What was dropped is gone for good.");
    class.start(class[hub.device].part.clone())?;
    class.until(|class| {
        while_down.iter().all(|(id, down)| class.figures(*id).sent > down.sent + down.queue)
    })?;

    let mut table = Table::new(&["producer", "queue while down", "queue afterwards", "dropped"]);
    for (id, down) in while_down {
        table.row(&[
            &class[id].part.name,
            &down.queue,
            &class.figures(id).queue,
            &class.figures(id).dropped,
        ]);
    }
    Ok(table)
}

/// A device with three workers, which is then given the jobs.
struct Team {
    hub: Hub,
    workers: Vec<Id>,
    producer: Id,
}

impl Team {
    /// One in plain mode and one in reliable mode, whose jobs start together.
    fn pair(class: &mut Class, delays: [f32; 3]) -> anyhow::Result<[Self; 2]> {
        let mut ready = |mode, first_number| {
            let hub = Hub::start(class, "device", mode, "--wait-for 3")?;
            let mut workers = Vec::new();
            for (number, delay) in (first_number..).zip(delays) {
                workers.extend(hub.add_workers(
                    class,
                    [number],
                    &format!("--delay {}", class.beats(delay)),
                )?);
            }
            anyhow::Ok((hub, workers))
        };
        let teams = [ready("", 1)?, ready(RELIABLE, 4)?];
        class.until(|class| teams.iter().all(|(hub, _)| class.receivers(hub.device) >= 3))?;
        class.dwell(10.0)?;
        let [plain, reliable] = teams.map(|(hub, workers)| {
            let producer = start_jobs(class, &hub.producers)?;
            anyhow::Ok(Self { hub, workers, producer })
        });
        Ok([plain?, reliable?])
    }

    /// A plain worker has finished when it has printed its third of the jobs, or died.
    fn has_finished(&self, class: &Class) -> bool {
        let is_reliable = self.hub.workers.starts_with(RELIABLE);
        let has_finished = |&id: &Id| !class[id].is_running || class[id].lines.len() >= JOBS / 3;
        !class[self.producer].is_running && (is_reliable || self.workers.iter().all(has_finished))
    }
}

fn start_jobs(class: &mut Class, wiring: &str) -> anyhow::Result<Id> {
    class.start(Part::producer(
        "jobs",
        wiring,
        format!("--counter -n {JOBS} -i {}", class.beats(0.2)),
    ))
}

pub fn slow_worker(class: &mut Class) -> anyhow::Result<Table> {
    class.say("The same 30 jobs go to two teams. In each, the third worker is six times slower than the others.");
    let teams = Team::pair(class, [1.0, 1.0, 6.0])?;
    let start = class.now();
    class.until(|class| teams[1].has_finished(class))?;
    class.say("Reliable mode deals only to a free worker, and has finished. In plain mode a full third of the jobs wait in the slow worker's socket.");
    class.until(|class| teams[0].has_finished(class))?;

    let mut table = Table::new(&["mode", "quick worker", "quick worker", "slow worker", "seconds"]);
    let mut times = Vec::new();
    for (mode, Team { workers, .. }) in ["plain", "reliable"].iter().zip(&teams) {
        let end =
            workers.iter().filter_map(|&id| class[id].lines.last()).map(|(time, _)| *time).max();
        let seconds = format!("{:.2}", end.unwrap_or(start).saturating_sub(start).as_secs_f32());
        let [a, b, slow] = [0, 1, 2].map(|index| class[workers[index]].lines.len());
        table.row(&[mode, &a, &b, &slow, &seconds]);
        times.push(format!("{mode} mode took {seconds} s"));
    }
    class.say(format!("For the same jobs on the same workers, {}.", times.join(", and ")));
    Ok(table)
}

pub fn crash(class: &mut Class) -> anyhow::Result<Table> {
    let mut table = Table::new(&["killed", "jobs", "done", "lost"]);
    let mut tally = |class: &mut Class, run: &str, workers: &[Id]| {
        class.settle(workers)?;
        let done = BTreeSet::from_iter(workers.iter().flat_map(|&id| class[id].numbers())).len();
        table.row(&[&run, &JOBS, &done, &JOBS.saturating_sub(done)]);
        anyhow::Ok(JOBS.saturating_sub(done))
    };

    class.say("The same 30 jobs go to two teams. Soon one worker in each will be killed.");
    let teams = Team::pair(class, [3.0; 3])?;
    class.until(|class| teams.iter().all(|team| class.printed(&team.workers[2..]) >= 3))?;
    class.say("Plain mode had dealt that worker a third of the jobs, and they die with it. In reliable mode the producer still has them.");
    teams.iter().try_for_each(|team| class.stop(team.workers[2], Signal::KILL))?;
    class.until(|class| teams.iter().all(|team| team.has_finished(class)))?;
    let plain = tally(class, "a worker, plain", &teams[0].workers)?;
    let reliable = tally(class, "a worker, reliable", &teams[1].workers)?;
    class.say(format!(
        "Plain mode lost {plain} jobs, and no tool knows. Reliable mode lost {reliable}."
    ));
    class.dwell(14.0)?;

    class.clear_stage();
    class.say("Now reliable mode with two devices. Every tool connects to both.");
    let [left, right] = ["east", "west"].map(|name| Hub::start(class, name, RELIABLE, ""));
    let (left, right) = (left?, right?);
    let both = |a: &str, b: &str| format!("{a} {}", b.trim_start_matches(RELIABLE));
    let (producers, workers) =
        (both(&left.producers, &right.producers), both(&left.workers, &right.workers));
    let hub = Hub { device: left.device, producers, workers };
    let workers = hub.add_workers(class, 1..=3, &format!("--delay {}", class.beats(3.0)))?;
    let producer = start_jobs(class, &hub.producers)?;
    class.until(|class| class.printed(&workers) >= 12)?;
    class.say("One device is killed. It held nothing that matters, and the jobs go the other way.");
    class.stop(hub.device, Signal::KILL)?;
    class.until(|class| !class[producer].is_running)?;
    let lost = tally(class, "a device, reliable", &workers)?;
    class.say(format!("Plain mode lost {plain} jobs with a worker. Reliable mode lost {reliable} with a worker, and {lost} with a device."));
    Ok(table)
}
