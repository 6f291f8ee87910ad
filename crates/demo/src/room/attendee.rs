//! What an attendee's page can ask for, and what it is shown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::person::{Job, Person};
use super::session::Session;
use super::state::{Classroom, PersonId, Refusal, SharedClassroom};

/// The page is sent this many jobs of a pile.
const PILE_SHOWN: usize = 12;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    Join { name: String },
    Resume { token: String },
    Done { job: u64 },
    Send { text: String },
    Crash,
    Restart,
    Leave,
}

pub struct Attendee {
    room: Arc<SharedClassroom>,
    person: Option<PersonId>,
    /// What the page must be told before its next state.
    notice: Option<Value>,
}

impl Attendee {
    pub fn new(room: Arc<SharedClassroom>) -> Self {
        Self { room, person: None, notice: None }
    }

    fn attach(&mut self, room: &mut Classroom, id: PersonId) {
        if let Some(person) = room.people.get_mut(&id) {
            person.pages += 1;
            self.person = Some(id);
            self.notice = Some(json!({"type": "welcome", "token": person.token}));
        }
    }
}

impl Session for Attendee {
    type Request = Request;

    const REFRESH: Duration = Duration::from_millis(40);

    fn handle(&mut self, request: Request) -> Result<(), Refusal> {
        let shared = Arc::clone(&self.room);
        let (mut room, now) = (shared.lock(), Instant::now());
        match (request, self.person) {
            (Request::Join { name }, None) => {
                let id = room.join(&name, now)?;
                self.attach(&mut room, id);
            }
            (Request::Resume { token }, None) => match room.with_token(&token) {
                Some(id) => self.attach(&mut room, id),
                None => self.notice = Some(json!({"type": "unknown"})),
            },
            (Request::Join { .. } | Request::Resume { .. }, _) => {
                return Err("You have joined already.");
            }
            (_, None) => return Err("Join the room first."),
            (Request::Done { job }, Some(id)) => room.finish(id, job),
            (Request::Send { text }, Some(id)) => room.send(id, &text, now)?,
            (Request::Crash, Some(id)) => room.crash(id),
            (Request::Restart, Some(id)) => room.restart(id),
            (Request::Leave, Some(id)) => {
                room.remove(id);
                (self.person, self.notice) =
                    (None, Some(json!({"type": "gone", "removed": false})));
            }
        }
        Ok(())
    }

    fn view(&mut self) -> Option<Value> {
        self.notice.take().or_else(|| {
            let room = self.room.lock();
            let state = room.people.get(&self.person?).map(|person| state(&room, person));
            self.person.take_if(|_| state.is_none());
            state.or(Some(json!({"type": "gone", "removed": true})))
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

fn state(room: &Classroom, person @ Person { work, .. }: &Person) -> Value {
    let job = |job: &Job| json!({"id": job.id, "from": job.from, "from_name": job.from_name, "text": job.text});
    json!({
        "type": "state",
        "tag": person.tag.to_string(),
        "name": person.name,
        "mode": room.setup.mode.to_string(),
        "mark": room.setup.mark,
        "round": room.setup.round,
        "crashed": person.is_crashed,
        "hand": work.jobs.front().map(job),
        "pile": Vec::from_iter(work.jobs.iter().skip(1).take(PILE_SHOWN).map(job)),
        "pile_size": person.pile_size(),
        "done": work.done,
        "lost": work.lost,
        "sent": work.outbox.sent,
        "last_crash": work.last_crash.map(|it| json!({"lost": it.lost, "returned": it.returned})),
    })
}
