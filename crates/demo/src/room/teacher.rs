//! What the teacher's page can ask for, and what it is shown.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fanpipe_net::Mode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commands;
use super::ledger::{Deal, Party};
use super::links::Links;
use super::session::Session;
use super::state::{Classroom, PersonId, Refusal, Setup, SharedClassroom};

const RATES: RangeInclusive<f64> = 0.1..=50.0;
const MARKS: RangeInclusive<u64> = 1..=1000;
const MESSAGES_SHOWN: usize = 3;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    Flow { on: bool },
    Rate { per_second: f64 },
    Mark { mark: u64 },
    Flood { on: bool },
    Mode { mode: ModeName },
    Remove { id: PersonId },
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
            Request::Flood { on } => room.is_flooding = on,
            Request::Remove { id } => room.expel(id, "The teacher has removed you."),
        }
        Ok(())
    }

    fn view(&mut self) -> Option<Value> {
        self.link.take().or_else(|| Some(state(&self.room.lock())))
    }
}

fn state(room @ Classroom { setup, ledger, device_queue, .. }: &Classroom) -> Value {
    let mut people = Vec::from_iter(room.people.keys().copied());
    people.sort_by_key(|id| room.people[id].tag);
    let senders = people.iter().map(|&id| Party::Person(id));
    let senders = senders.filter(|&party| ledger.account(party).sent > 0);
    let producers = [Party::Flow, Party::Flood].into_iter().chain(senders);
    let command = |(what, command)| json!({"what": what, "command": command});
    let totals = ledger.totals();
    // Jobs stay in socket buffers only while the device's queue is full.
    let in_sockets = match *device_queue >= setup.mark {
        true => totals.on_the_way.saturating_sub(*device_queue),
        false => 0,
    };
    json!({
        "type": "state",
        "mode": setup.mode.to_string(),
        "round": setup.round,
        "mark": setup.mark,
        "flow": room.is_flowing,
        "flood": room.is_flooding,
        "rate": room.rate,
        "full": ledger.is_full(),
        "producers": Vec::from_iter(producers.map(|party| producer(room, party))),
        "device": {"queue": device_queue, "in_sockets": in_sockets},
        "people": Vec::from_iter(people.iter().map(|&id| person(room, id))),
        "sent": totals.sent,
        "waiting": totals.queued + totals.on_the_way,
        "held": totals.held,
        "done": totals.done,
        "lost": totals.lost,
        "returned": totals.returned,
        "moves": Vec::from_iter(ledger.deals().map(|deal| delivery(room, deal))),
        "messages": messages(room),
        "commands": Vec::from_iter(commands::all(room).into_iter().map(command)),
    })
}

fn delivery(room: &Classroom, deal: &Deal) -> Value {
    json!({"id": deal.id, "from": room.tag(deal.from), "to": room.tag(deal.to)})
}

/// The messages of the people in the room that were dealt last, with the newest last.
fn messages(room: &Classroom) -> Vec<Value> {
    let jobs = room.people.keys().flat_map(|&id| room.ledger.latest_from(Party::Person(id)));
    let mut dealt = Vec::from_iter(jobs.filter_map(|job| Some((job.last_deal?, job))));
    dealt.sort_by_key(|(deal, _)| deal.id);
    let shown = dealt[dealt.len().saturating_sub(MESSAGES_SHOWN)..].iter().map(|(deal, job)| {
        let (from, to) = (room.tag(deal.from), room.tag(deal.to));
        json!({"from": from, "to": to, "text": job.text, "fate": job.fate.word()})
    });
    shown.collect()
}

fn producer(room: &Classroom, party: Party) -> Value {
    let account = room.ledger.account(party);
    json!({
        "tag": room.tag(party),
        "name": room.name(party),
        "queue": account.queue,
        "sent": account.sent,
    })
}

fn person(room: &Classroom, id: PersonId) -> Value {
    let (person, account) = (&room.people[&id], room.ledger.account(Party::Person(id)));
    let status = match (person.is_crashed, person.pages) {
        (true, _) => "crashed",
        (false, 0) => "away",
        (false, _) => "here",
    };
    json!({
        "id": id,
        "tag": person.tag.to_string(),
        "name": person.name,
        "status": status,
        "holding": !account.held.is_empty(),
        "pile": account.pile_size(),
        "dealt": account.dealt,
        "done": account.done,
        "lost": account.lost,
    })
}
