//! Who gets a message, and whose message is taken.

use std::ops::Range;

use rustix::process::Signal;

use super::Hub;
use crate::actor::Part;
use crate::class::{Class, Id};
use crate::table::Table;

fn count_among(class: &Class, workers: &[Id], numbers: &Range<u64>) -> u64 {
    let all = workers.iter().flat_map(|&id| class[id].numbers());
    all.filter(|number| numbers.contains(number)).count() as u64
}

/// Waits until each worker has printed a number past these, and so all of its share of them.
fn until_past(class: &mut Class, workers: &[Id], numbers: &Range<u64>) -> anyhow::Result<()> {
    let is_past = |class: &Class, id: Id| {
        !class[id].is_running || class[id].numbers().any(|n| n >= numbers.end)
    };
    class.until(|class| workers.iter().all(|&id| is_past(class, id)))
}

pub fn round_robin(class: &mut Class) -> anyhow::Result<Table> {
    class.say("One sender deals to its receivers in turn. That is round-robin: watch the strip go 1 2 3 4, in whatever order they connected.");
    let hub = Hub::start(class, "device", "", "--wait-for 4")?;
    let workers = hub.add_workers(class, 1..=4, "")?;
    class.start(Part::producer(
        "counter",
        &hub.producers,
        format!("--counter -i {}", class.beats(1.0)),
    ))?;
    let first = 0..24;
    until_past(class, &workers, &first)?;

    class.say("Worker 4 leaves. Nobody has to be told: the other three share the rest.");
    let receivers = class.receivers(hub.device);
    class.stop(workers[3], Signal::INT)?;
    class.until(|class| class.receivers(hub.device) < receivers.max(4))?;
    let next = class.figures(hub.device).sent + 2;
    let later = next..next + 18;
    until_past(class, &workers, &later)?;

    let mut table = Table::new(&["consumer", "of 24 for four", "of 18 for three"]);
    for id in workers {
        let [before, after] = [&first, &later].map(|numbers| count_among(class, &[id], numbers));
        table.row(&[&class[id].part.name, &before, &after]);
    }
    Ok(table)
}

pub fn late_joiner(class: &mut Class) -> anyhow::Result<Table> {
    let (messages, mut shares) = (0..24, Vec::new());
    for (flags, at_first, then) in [
        (
            "",
            "Worker 1 is early. A sender deals to whoever is there, so it gets everything.",
            "Two more join, and get their turns from now on. They never catch up.",
        ),
        (
            "--wait-for 3",
            "The same again, with --wait-for 3. The device holds the messages in its queue.",
            "Now all three are there, and each gets an equal share.",
        ),
    ] {
        class.clear_stage();
        class.say(at_first);
        let hub = Hub::start(class, "device", "", flags)?;
        let mut workers = hub.add_workers(class, [1], "")?;
        class.start(Part::producer(
            "counter",
            &hub.producers,
            format!("--counter -i {}", class.beats(1.0)),
        ))?;
        class.until(|class| class.figures(hub.device).taken >= 12)?;
        class.say(then);
        workers.extend(hub.add_workers(class, [2, 3], "")?);
        until_past(class, &workers, &messages)?;
        shares.push(Vec::from_iter(workers.iter().map(|&id| count_among(class, &[id], &messages))));
        class.dwell(8.0)?;
    }

    let mut table = Table::new(&["consumer", "of 24", "of 24 with --wait-for 3"]);
    for (index, name) in ["worker-1 (early)", "worker-2", "worker-3"].iter().enumerate() {
        table.row(&[name, &shares[0][index], &shares[1][index]]);
    }
    Ok(table)
}

pub fn fair_queue(class: &mut Class) -> anyhow::Result<Table> {
    class.say("One producer floods a slow consumer. Thousands count as sent, but they wait in ZeroMQ and in the kernel.");
    let port = class.port()?;
    let wiring = format!("-c {port}");
    let consumer = class.start(Part::worker(
        1,
        &format!("-b {port}"),
        format!("--delay {}", class.beats(1.0)),
    ))?;
    let flood = class.start(Part::producer("flood", &wiring, "--counter --message flood"))?;
    class.until(|class| class.printed(&[consumer]) >= 12 && class.figures(flood).sent > 0)?;

    class.say("Another only trickles, yet each T is served at once: see the strip. A receiver takes turns among its senders, and that is fair queuing.");
    let flags = format!("--counter --message trickle --echo -i {}", class.beats(3.0));
    let trickle = class.start(Part::producer("trickle", &wiring, flags))?;
    let served = |class: &Class, name: &str| {
        let restarts =
            class.cast.iter().filter(|actor| actor.part.wiring == class[consumer].part.wiring);
        restarts.flat_map(|actor| &actor.lines).filter(|(_, line)| line == name).count()
    };
    class.until(|class| served(class, "trickle") >= 10)?;

    let mut table = Table::new(&["producer", "sent", "served"]);
    table.row(&[&"flood", &class.figures(flood).sent, &served(class, "flood")]);
    table.row(&[&"trickle", &class.printed(&[trickle]), &served(class, "trickle")]);
    Ok(table)
}
