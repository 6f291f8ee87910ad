//! Everything that is known of the room, and the changes that people can ask for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fanpipe_net::Mode;
use fanpipe_web::is_same_secret;

use super::ledger::{Ledger, Party};
use super::person::Person;
use super::typed::one_line;

pub const MAX_PEOPLE: usize = 150;
const MAX_NAME: usize = 20;
const MAX_MESSAGE: usize = 80;
const MESSAGE_INTERVAL: Duration = Duration::from_secs(1);

/// Each person who joins opens sockets, so only twice `MAX_PEOPLE` may join within this time.
const JOIN_WINDOW: Duration = Duration::from_secs(5);

/// In a full room, someone who has been away for this long makes way for a newcomer.
const LONG_AWAY: Duration = Duration::from_secs(60);

/// Why a request is refused, as a sentence for the page.
pub type Refusal = &'static str;

/// Unlike a tag, it is never used for a second person.
pub type PersonId = u64;

pub struct SharedClassroom(Mutex<Classroom>);

impl SharedClassroom {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(Classroom::new(capacity)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Classroom> {
        self.0.lock().expect("no holder panics")
    }
}

/// The settings that the pipeline's tools are started with. A change starts a new *round*.
#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    pub round: u64,
    pub mode: Mode,
    pub mark: u64,
}

impl Setup {
    /// The mode of people's sockets. Their only peer is the room's device, so in auto mode they do
    /// without the standard socket, which would double their file descriptors.
    pub fn socket_mode(self) -> Mode {
        if self.mode == Mode::Auto { Mode::Reliable } else { self.mode }
    }
}

pub struct Classroom {
    pub setup: Setup,
    pub is_flowing: bool,
    pub is_flooding: bool,
    /// Jobs a second.
    pub rate: f64,
    pub people: BTreeMap<PersonId, Person>,
    pub ledger: Ledger,
    /// How many jobs the device has last reported in its queue. In auto mode it has none.
    pub device_queue: u64,
    /// The most people that it takes.
    capacity: usize,
    last_id: PersonId,
    last_tag: u32,
    recent_joins: VecDeque<Instant>,
    /// The tokens of the latest people who were made to leave, each with a sentence that says why.
    expelled: VecDeque<(String, &'static str)>,
}

impl Classroom {
    fn new(capacity: usize) -> Self {
        Self {
            setup: Setup { round: 1, mode: Mode::Plain, mark: 10 },
            is_flowing: false,
            is_flooding: false,
            rate: 1.0,
            people: BTreeMap::new(),
            ledger: Ledger::new(),
            device_queue: 0,
            capacity,
            last_id: 0,
            last_tag: 0,
            recent_joins: VecDeque::new(),
            expelled: VecDeque::new(),
        }
    }

    pub fn join(&mut self, name: &str, token: &str, now: Instant) -> Result<PersonId, Refusal> {
        let name = one_line(name, MAX_NAME)
            .ok_or("A name has 1 to 20 visible characters, on one line.")?;
        self.recent_joins.retain(|&time| now - time < JOIN_WINDOW);
        if self.recent_joins.len() >= 2 * MAX_PEOPLE {
            return Err("Too many are joining at once. Try again in a moment.");
        }
        if self.people.len() >= self.capacity {
            let away = self
                .people
                .iter()
                .filter(|(_, it)| it.pages == 0 && now - it.last_seen > LONG_AWAY);
            let (&id, _) = away.min_by_key(|(_, it)| it.last_seen).ok_or("The room is full.")?;
            self.expel(
                id,
                "The room was full, so your place went to someone else while you were away.",
            );
        }
        // A tag that has just become free comes last, as the projector may still show its old owner.
        let mut tags = (self.last_tag + 1..=MAX_PEOPLE as u32).chain(1..);
        self.last_tag =
            tags.find(|&tag| self.people.values().all(|it| it.tag != tag)).unwrap_or_default();
        self.last_id += 1;
        self.people.insert(self.last_id, Person::new(self.last_tag, name, token, now));
        self.ledger.account_mut(Party::Person(self.last_id));
        self.recent_joins.push_back(now);
        self.expelled.retain(|(it, _)| !is_same_secret(token, it));
        Ok(self.last_id)
    }

    pub fn with_token(&self, token: &str) -> Option<PersonId> {
        self.people.iter().find(|(_, it)| is_same_secret(token, &it.token)).map(|(&id, _)| id)
    }

    pub fn why_expelled(&self, token: &str) -> Option<&'static str> {
        self.expelled.iter().find(|(it, _)| is_same_secret(token, it)).map(|&(_, reason)| reason)
    }

    /// Someone who has left has no tag, since theirs may go to a newcomer.
    pub fn tag(&self, party: Party) -> String {
        match party {
            Party::Flow => "P".into(),
            Party::Flood => "F".into(),
            Party::Person(id) => self.people.get(&id).map_or("?".into(), |it| it.tag.to_string()),
        }
    }

    /// A name is kept nowhere but with its person, and so leaves every screen with them.
    pub fn name(&self, party: Party) -> &str {
        match party {
            Party::Flow => "flow",
            Party::Flood => "flood",
            Party::Person(id) => self.people.get(&id).map_or("someone who left", |it| &it.name),
        }
    }

    /// Ends a person's consumer, and their producer too.
    pub fn leave(&mut self, id: PersonId) {
        self.people.remove(&id);
        self.ledger.leave(Party::Person(id), self.setup.mode == Mode::Auto);
    }

    /// Makes a person leave, if they are still there. Their page will show the reason.
    pub fn expel(&mut self, id: PersonId, reason: &'static str) {
        self.expelled.extend(self.people.get(&id).map(|person| (person.token.clone(), reason)));
        self.expelled.drain(..self.expelled.len().saturating_sub(MAX_PEOPLE));
        self.leave(id);
    }

    /// Ends a person's consumer without a goodbye.
    pub fn crash(&mut self, id: PersonId) {
        let Some(person) = self.people.get_mut(&id).filter(|it| !it.is_crashed) else { return };
        person.is_crashed = true;
        person.crashes += 1;
        self.ledger.crash(Party::Person(id), self.setup.mode == Mode::Auto);
    }

    pub fn restart(&mut self, id: PersonId) {
        self.people.entry(id).and_modify(|person| person.is_crashed = false);
    }

    /// Gives a person's message to their own producer. A page that has had no answer may send it
    /// again with the same key, which does nothing.
    pub fn send(
        &mut self,
        id: PersonId,
        text: &str,
        key: String,
        now: Instant,
    ) -> Result<(), Refusal> {
        let text = one_line(text, MAX_MESSAGE)
            .ok_or("A message has 1 to 80 visible characters, on one line.")?;
        let Some(person) = self.people.get_mut(&id) else { return Ok(()) };
        match &person.last_message {
            Some((_, last_key)) if *last_key == key => return Ok(()),
            Some((time, _)) if now - *time < MESSAGE_INTERVAL => {
                return Err("One message a second, please.");
            }
            _ if self.ledger.is_full() => {
                return Err("The room has too many unfinished jobs, so you have to wait.");
            }
            _ if self.ledger.is_blocked(Party::Person(id)) => {
                return Err("Your producer's queue is full, so you have to wait.");
            }
            _ => person.last_message = Some((now, key)),
        }
        self.ledger.send(Party::Person(id), text.into());
        Ok(())
    }

    /// Starts afresh with these settings. The people stay, and those who had crashed are back.
    pub fn start_round(&mut self, mode: Mode, mark: u64) {
        self.setup = Setup { round: self.setup.round + 1, mode, mark };
        self.device_queue = 0;
        self.ledger.start_round();
        self.people.values_mut().for_each(|person| person.is_crashed = false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_room_gives_away_the_place_of_someone_who_has_long_been_away() {
        let (mut room, now) = (Classroom::new(MAX_PEOPLE), Instant::now());
        for _ in 0..MAX_PEOPLE {
            let id = room.join("Ada", "token", now).unwrap();
            room.people.get_mut(&id).unwrap().pages = usize::from(id != 7);
        }
        assert_eq!(room.join("Bo", "token", now), Err("The room is full."));
        let newcomer = room.join("Bo", "other", now + 2 * LONG_AWAY).unwrap();
        assert_eq!((room.people[&newcomer].tag, room.people.contains_key(&7)), (7, false));
        assert!(room.why_expelled("token").unwrap().contains("while you were away"));
    }

    #[test]
    fn a_sender_is_told_when_the_room_has_too_many_jobs() {
        let (mut room, now) = (Classroom::new(MAX_PEOPLE), Instant::now());
        let id = room.join("Ada", "token", now).unwrap();
        while !room.ledger.is_full() {
            room.ledger.send(Party::Flood, String::new());
        }
        assert!(room.send(id, "hi", "key".into(), now).unwrap_err().contains("unfinished jobs"));
    }

    #[test]
    fn joining_and_leaving_in_a_loop_is_slowed_down() {
        let (mut room, now) = (Classroom::new(MAX_PEOPLE), Instant::now());
        let mut come_and_go = |time| room.join("Ada", "token", time).map(|id| room.leave(id));
        assert_eq!((0..1000).filter(|_| come_and_go(now).is_ok()).count(), 2 * MAX_PEOPLE);
        assert!(come_and_go(now + JOIN_WINDOW).is_ok());
    }
}
