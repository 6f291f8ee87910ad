//! What an attendee's page can ask for, and what it is shown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::ledger::{Deal, Job, Party};
use super::session::Session;
use super::state::{Classroom, PersonId, Refusal, SharedClassroom};

/// The page is sent this many jobs of a pile.
const PILE_SHOWN: usize = 12;

/// A page begins with `Hello`. No request does a second thing if it is repeated.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    Hello { token: String },
    Join { name: String },
    Done { job: u64 },
    Send { text: String, key: String },
    Crash,
    Restart,
    Leave,
}

pub struct Attendee {
    room: Arc<SharedClassroom>,
    /// The browser's secret, by which all its tabs and connections are the same person.
    token: Option<String>,
    /// The person that this page has last shown.
    person: Option<PersonId>,
}

impl Attendee {
    pub fn new(room: Arc<SharedClassroom>) -> Self {
        Self { room, token: None, person: None }
    }

    /// Finds the person with this page's token, who may have joined from another page.
    fn identify(&mut self, room: &mut Classroom) -> Option<PersonId> {
        if let Some(id) = self.person.filter(|id| room.people.contains_key(id)) {
            return Some(id);
        }
        let id = room.with_token(self.token.as_ref()?)?;
        room.people.get_mut(&id)?.pages += 1;
        self.person = Some(id);
        self.person
    }
}

impl Session for Attendee {
    type Request = Request;

    const REFRESH: Duration = Duration::from_millis(40);

    fn handle(&mut self, request: Request) -> Result<(), Refusal> {
        let shared = Arc::clone(&self.room);
        let (mut room, now) = (shared.lock(), Instant::now());
        match (request, self.identify(&mut room)) {
            (Request::Hello { token }, None) => self.token = Some(token),
            (Request::Join { name }, None) => {
                room.join(&name, self.token.as_ref().ok_or("Reload the page.")?, now)?;
            }
            (Request::Hello { .. } | Request::Join { .. }, Some(_)) | (Request::Leave, None) => {}
            (_, None) => return Err("Join the room first."),
            (Request::Done { job }, Some(id)) => room.ledger.finish(Party::Person(id), job),
            (Request::Send { text, key }, Some(id)) => room.send(id, &text, key, now)?,
            (Request::Crash, Some(id)) => room.crash(id),
            (Request::Restart, Some(id)) => room.restart(id),
            (Request::Leave, Some(id)) => room.leave(id),
        }
        Ok(())
    }

    fn view(&mut self) -> Option<Value> {
        let shared = Arc::clone(&self.room);
        let mut room = shared.lock();
        Some(match self.identify(&mut room) {
            Some(id) => state(&room, id),
            None => json!({"type": "outside", "reason": room.why_expelled(self.token.as_ref()?)}),
        })
    }
}

/// The person stays in the room, so that a phone can sleep and come back.
impl Drop for Attendee {
    fn drop(&mut self) {
        let mut room = self.room.lock();
        if let Some(person) = self.person.and_then(|id| room.people.get_mut(&id)) {
            (person.pages, person.last_seen) = (person.pages - 1, Instant::now());
        }
    }
}

fn state(room @ Classroom { ledger, .. }: &Classroom, id: PersonId) -> Value {
    let (person, me) = (&room.people[&id], Party::Person(id));
    let account = ledger.account(me);
    let mut held = ledger.held_by(me).map(|(&Deal { id, from, .. }, job)| {
        json!({"id": id, "from": room.tag(from), "from_name": room.name(from), "text": job.text})
    });
    let message = |job: &Job| {
        let to = job.last_deal.map(|it| json!({"tag": room.tag(it.to), "name": room.name(it.to)}));
        json!({"text": job.text, "fate": job.fate.word(), "to": to})
    };
    json!({
        "type": "state",
        "tag": room.tag(me),
        "name": person.name,
        "mode": room.setup.mode.to_string(),
        "mark": room.setup.mark,
        "round": room.setup.round,
        "crashed": person.is_crashed,
        "hand": held.next(),
        "pile": Vec::from_iter(held.take(PILE_SHOWN)),
        "pile_size": account.pile_size(),
        "done": account.done,
        "lost": account.lost,
        "sent": account.sent,
        "messages": Vec::from_iter(ledger.latest_from(me).map(message)),
        "last_key": person.last_message.as_ref().map(|(_, key)| key),
        "last_crash": account.last_crash.map(|it| json!({"lost": it.lost, "returned": it.returned})),
    })
}
