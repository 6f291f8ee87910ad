//! Lessons on how a sender chooses among receivers, and a receiver among senders.

use std::ops::Range;

use rustix::process::Signal;

use super::{Hub, PLAIN, Table};
use crate::process::ToolSpec;
use crate::runner::{ProcessId, Runner};

fn count_among(runner: &Runner, workers: &[ProcessId], numbers: &Range<u64>) -> u64 {
    let all = workers.iter().flat_map(|&id| runner[id].numbers());
    all.filter(|number| numbers.contains(number)).count() as u64
}

/// Waits until each worker has printed a number beyond `numbers`, which shows that it has printed
/// its whole share of them.
fn until_past(
    runner: &mut Runner,
    workers: &[ProcessId],
    numbers: &Range<u64>,
) -> anyhow::Result<()> {
    let is_past = |runner: &Runner, id: ProcessId| {
        !runner[id].is_running || runner[id].numbers().any(|n| n >= numbers.end)
    };
    runner.run_until(|runner| workers.iter().all(|&id| is_past(runner, id)))
}

pub fn round_robin(runner: &mut Runner) -> anyhow::Result<Table> {
    runner.explain("One sender sends to its receivers in turn. That is round-robin: the row of numbers above repeats 1 to 4, in the order they connected.");
    let hub = Hub::start(runner, "device", PLAIN, "--wait-for 4")?;
    let workers = hub.add_workers(runner, 1..=4, "")?;
    runner.start(ToolSpec::producer(
        "counter",
        &hub.producers,
        format!("--counter -i {}", runner.ticks(1.0)),
    ))?;
    let first = 0..24;
    until_past(runner, &workers, &first)?;

    runner
        .explain("Worker 4 leaves. The other three share the rest, with no change to any setting.");
    let receivers = runner.receivers(hub.device);
    runner.stop(workers[3], Signal::INT)?;
    runner.run_until(|runner| runner.receivers(hub.device) < receivers.max(4))?;
    let next = runner.figures(hub.device).sent + 2;
    let later = next..next + 18;
    until_past(runner, &workers, &later)?;

    let mut table = Table::new(&["consumer", "of 24 for four", "of 18 for three"]);
    for id in workers {
        let [before, after] = [&first, &later].map(|numbers| count_among(runner, &[id], numbers));
        table.row(&[&runner[id].spec.name, &before, &after]);
    }
    Ok(table)
}

pub fn late_joiner(runner: &mut Runner) -> anyhow::Result<Table> {
    let (messages, mut shares) = (0..24, Vec::new());
    for (flags, at_first, then) in [
        (
            "",
            "Worker 1 is early. A sender uses only the receivers that are connected, so worker 1 gets everything.",
            "Two more join, and get their turns from now on. They never catch up.",
        ),
        (
            "--wait-for 3",
            "The same again, with --wait-for 3. The device holds the messages in its queue.",
            "Now all three are there, and each gets an equal share.",
        ),
    ] {
        runner.reset();
        runner.explain(at_first);
        let hub = Hub::start(runner, "device", PLAIN, flags)?;
        let mut workers = hub.add_workers(runner, [1], "")?;
        runner.start(ToolSpec::producer(
            "counter",
            &hub.producers,
            format!("--counter -i {}", runner.ticks(1.0)),
        ))?;
        runner.run_until(|runner| runner.figures(hub.device).taken >= 12)?;
        runner.explain(then);
        workers.extend(hub.add_workers(runner, [2, 3], "")?);
        until_past(runner, &workers, &messages)?;
        shares
            .push(Vec::from_iter(workers.iter().map(|&id| count_among(runner, &[id], &messages))));
        runner.linger(8.0)?;
    }

    let mut table = Table::new(&["consumer", "of 24", "of 24 with --wait-for 3"]);
    for (index, name) in ["worker-1 (early)", "worker-2", "worker-3"].iter().enumerate() {
        table.row(&[name, &shares[0][index], &shares[1][index]]);
    }
    Ok(table)
}

pub fn fair_queue(runner: &mut Runner) -> anyhow::Result<Table> {
    runner.explain("One producer floods a slow consumer. Thousands count as sent, but they wait in ZeroMQ and in the kernel.");
    let port = runner.port()?;
    let wiring = format!("{PLAIN}-c {port}");
    let consumer = runner.start(ToolSpec::worker(
        1,
        &format!("{PLAIN}-b {port}"),
        format!("--delay {}", runner.ticks(1.0)),
    ))?;
    let flood = runner.start(ToolSpec::producer("flood", &wiring, "--counter --message flood"))?;
    runner
        .run_until(|runner| runner.printed(&[consumer]) >= 12 && runner.figures(flood).sent > 0)?;

    runner.explain("A second producer, T, sends rarely, yet each of its messages is served at once. A receiver takes turns among its senders: that is fair queuing.");
    let flags = format!("--counter --message trickle --echo -i {}", runner.ticks(3.0));
    let trickle = runner.start(ToolSpec::producer("trickle", &wiring, flags))?;
    let served = |runner: &Runner, name: &str| {
        let restarts = runner
            .processes
            .iter()
            .filter(|process| process.spec.wiring == runner[consumer].spec.wiring);
        restarts.flat_map(|process| &process.lines).filter(|(_, line)| line == name).count()
    };
    runner.run_until(|runner| served(runner, "trickle") >= 10)?;

    let mut table = Table::new(&["producer", "sent", "served"]);
    table.row(&[&"flood", &runner.figures(flood).sent, &served(runner, "flood")]);
    table.row(&[&"trickle", &runner.printed(&[trickle]), &served(runner, "trickle")]);
    Ok(table)
}
