//! What the teacher's page can ask for, and what it is shown.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fanpipe_net::Mode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commands;
use super::links::Links;
use super::person::{Outbox, Person};
use super::pipeline::{FLOOD, FLOW};
use super::session::Session;
use super::state::{Classroom, Move, Refusal, Setup, SharedClassroom};

const RATES: RangeInclusive<f64> = 0.1..=50.0;
const MARKS: RangeInclusive<u64> = 1..=1000;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    Flow { on: bool },
    Rate { per_second: f64 },
    Mark { mark: u64 },
    Flood,
    Mode { mode: ModeName },
    Remove { tag: String },
    Reset,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModeName {
    Plain,
    Auto,
}

pub struct Teacher {
    room: Arc<SharedClassroom>,
    /// The join link, until the page has been sent it.
    link: Option<Value>,
}

impl Teacher {
    pub fn new(room: Arc<SharedClassroom>, links: &Links) -> Self {
        let (join, qr, loopback) = (links.join(), links.qr_rows(), links.is_loopback);
        Self {
            room,
            link: Some(json!({"type": "link", "join": join, "qr": qr, "loopback": loopback})),
        }
    }
}

impl Session for Teacher {
    type Request = Request;

    const REFRESH: Duration = Duration::from_millis(100);

    fn handle(&mut self, request: Request) -> Result<(), Refusal> {
        let mut room = self.room.lock();
        let Setup { mode, mark, .. } = room.setup;
        let mut change = |new_mode, new_mark| {
            if (new_mode, new_mark) != (mode, mark) {
                room.start_round(new_mode, new_mark);
            }
        };
        match request {
            Request::Mode { mode: ModeName::Plain } => change(Mode::Plain, mark),
            Request::Mode { mode: ModeName::Auto } => change(Mode::Auto, mark),
            Request::Mark { mark } if MARKS.contains(&mark) => change(mode, mark),
            Request::Mark { .. } => return Err("The mark is from 1 to 1000."),
            Request::Reset => room.start_round(mode, mark),
            Request::Flow { on } => room.is_flowing = on,
            Request::Rate { per_second } if RATES.contains(&per_second) => room.rate = per_second,
            Request::Rate { .. } => return Err("The rate is from 0.1 to 50 jobs a second."),
            Request::Flood => room.traffic.flood_left += room.flood_size(),
            Request::Remove { tag } => {
                let id = tag.parse().ok().and_then(|tag| room.with_tag(tag));
                room.remove(id.ok_or("Nobody has that tag.")?);
            }
        }
        Ok(())
    }

    fn view(&mut self) -> Option<Value> {
        self.link.take().or_else(|| Some(state(&self.room.lock())))
    }
}

fn state(room @ Classroom { setup, traffic, .. }: &Classroom) -> Value {
    let mut people = Vec::from_iter(room.people.values());
    people.sort_by_key(|person| person.tag);
    let senders = people.iter().filter(|person| person.work.outbox.sent > 0);
    let producers =
        [producer(FLOW, &traffic.flow, 0), producer(FLOOD, &traffic.flood, traffic.flood_left)]
            .into_iter()
            .chain(senders.map(|it| producer([&it.tag.to_string(), &it.name], &it.work.outbox, 0)));
    let delivery = |Move { id, from, to, text }: &Move| json!({"id": id, "from": from, "to": to.to_string(), "text": text});
    let command = |(what, command)| json!({"what": what, "command": command});
    json!({
        "type": "state",
        "mode": setup.mode.to_string(),
        "round": setup.round,
        "mark": setup.mark,
        "flow": room.is_flowing,
        "rate": room.rate,
        "producers": Vec::from_iter(producers),
        "device": {"queue": traffic.device_queue, "in_sockets": traffic.in_sockets},
        "people": Vec::from_iter(people.iter().copied().map(person)),
        "done": traffic.done,
        "lost": traffic.crashes.lost + traffic.lost_on_the_way,
        "returned": traffic.crashes.returned,
        "moves": Vec::from_iter(traffic.moves.iter().map(delivery)),
        "commands": Vec::from_iter(commands::all(room).into_iter().map(command)),
    })
}

/// `unmade` counts the jobs that are still to be put into the outbox.
fn producer([tag, name]: [&str; 2], outbox: &Outbox, unmade: u64) -> Value {
    let unsent = outbox.unsent.len() as u64 + unmade;
    json!({"tag": tag, "name": name, "queue": outbox.queue, "sent": outbox.sent, "unsent": unsent})
}

fn person(person @ Person { work, .. }: &Person) -> Value {
    let status = match (person.is_crashed, person.pages) {
        (true, _) => "crashed",
        (false, 0) => "away",
        (false, _) => "here",
    };
    json!({
        "tag": person.tag.to_string(),
        "name": person.name,
        "status": status,
        "holding": !work.jobs.is_empty(),
        "pile": person.pile_size(),
        "dealt": work.dealt,
        "done": work.done,
        "lost": work.lost,
    })
}
