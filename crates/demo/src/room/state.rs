//! Everything that is known of the room, and the changes that people can ask for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fanpipe_net::Mode;
use fanpipe_web::is_same_secret;

use super::person::{Crash, Outbox, Person, Work};

pub const MAX_PEOPLE: usize = 150;
const MAX_NAME: usize = 20;
const MAX_MESSAGE: usize = 80;
const MESSAGE_INTERVAL: Duration = Duration::from_secs(1);

/// Each person who joins opens sockets, so only twice `MAX_PEOPLE` may join within this time.
const JOIN_WINDOW: Duration = Duration::from_secs(5);

/// In a full room, someone who has been away for this long makes way for a newcomer.
const LONG_AWAY: Duration = Duration::from_secs(60);

const MOVES_KEPT: usize = 100;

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

/// One delivery of a job from its producer to a person, for the projector to animate.
pub struct Move {
    pub id: u64,
    pub from: String,
    pub to: u32,
    pub text: String,
}

/// The state of the pipeline in this round.
#[derive(Default)]
pub struct Traffic {
    pub flow: Outbox,
    pub flood: Outbox,
    /// How many jobs of floods are still to be sent.
    pub flood_left: u64,
    pub device_queue: u64,
    /// Jobs that have left their producers, and that the device has not taken yet.
    pub in_sockets: u64,
    pub done: u64,
    /// The jobs that people held when their consumers ended, or had yet to send when they left.
    pub crashes: Crash,
    /// Jobs that the device sent to a socket just as it closed.
    pub lost_on_the_way: u64,
    pub moves: VecDeque<Move>,
}

pub struct Classroom {
    pub setup: Setup,
    pub is_flowing: bool,
    /// Jobs a second.
    pub rate: f64,
    pub people: BTreeMap<PersonId, Person>,
    pub traffic: Traffic,
    /// The most people that it takes.
    capacity: usize,
    last_id: u64,
    last_tag: u32,
    recent_joins: VecDeque<Instant>,
}

impl Classroom {
    fn new(capacity: usize) -> Self {
        Self {
            setup: Setup { round: 1, mode: Mode::Plain, mark: 10 },
            is_flowing: false,
            rate: 1.0,
            people: BTreeMap::new(),
            traffic: Traffic::default(),
            capacity,
            last_id: 0,
            last_tag: 0,
            recent_joins: VecDeque::new(),
        }
    }

    pub fn join(&mut self, name: &str, now: Instant) -> Result<PersonId, Refusal> {
        let name = one_line(name, MAX_NAME).ok_or("A name has 1 to 20 characters, on one line.")?;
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
            self.remove(id);
        }
        // A tag that has just become free comes last, as the projector may still show its old owner.
        let mut tags = (self.last_tag + 1..=MAX_PEOPLE as u32).chain(1..);
        self.last_tag = tags.find(|&tag| self.with_tag(tag).is_none()).unwrap_or_default();
        let id = self.new_id();
        self.people.insert(id, Person::new(self.last_tag, name, now));
        self.recent_joins.push_back(now);
        Ok(id)
    }

    pub fn with_token(&self, token: &str) -> Option<PersonId> {
        self.people.iter().find(|(_, it)| is_same_secret(token, &it.token)).map(|(&id, _)| id)
    }

    pub fn with_tag(&self, tag: u32) -> Option<PersonId> {
        self.people.iter().find(|(_, it)| it.tag == tag).map(|(&id, _)| id)
    }

    /// Ends a person's consumer, and their producer too. In either mode, the jobs that wait in a
    /// producer are lost with it.
    pub fn remove(&mut self, id: PersonId) {
        self.crash(id);
        if let Some(Person { work: Work { outbox, .. }, .. }) = self.people.remove(&id) {
            self.traffic.crashes.lost += outbox.queue + outbox.unsent.len() as u64;
        }
    }

    /// Finishes the job in a person's hand. A second tap names a job that has gone, and does nothing.
    pub fn finish(&mut self, id: PersonId, job: u64) {
        if let Some(Person { work, .. }) = self.people.get_mut(&id)
            && work.jobs.front().is_some_and(|hand| hand.id == job)
        {
            work.finished.extend(work.jobs.pop_front());
            work.done += 1;
            self.traffic.done += 1;
        }
    }

    /// Ends a person's consumer without a goodbye. In auto mode the producers still have the
    /// jobs that it held, and in plain mode nobody does.
    pub fn crash(&mut self, id: PersonId) {
        let Some(person) = self.people.get_mut(&id).filter(|it| !it.is_crashed) else { return };
        let held = std::mem::take(&mut person.work.jobs).len() as u64;
        // The next consumer cannot report on these, so in auto mode they run again.
        person.work.finished.clear();
        let crash = match self.setup.mode {
            Mode::Auto => Crash { lost: 0, returned: held },
            _ => Crash { lost: held, returned: 0 },
        };
        (person.is_crashed, person.work.last_crash) = (true, Some(crash));
        person.crashes += 1;
        person.work.lost += crash.lost;
        self.traffic.crashes.lost += crash.lost;
        self.traffic.crashes.returned += crash.returned;
    }

    pub fn restart(&mut self, id: PersonId) {
        self.people.entry(id).and_modify(|person| person.is_crashed = false);
    }

    /// Gives a person's message to their own producer.
    pub fn send(&mut self, id: PersonId, text: &str, now: Instant) -> Result<(), Refusal> {
        let text =
            one_line(text, MAX_MESSAGE).ok_or("A message has 1 to 80 characters, on one line.")?;
        let Some(person) = self.people.get_mut(&id) else { return Ok(()) };
        if person.last_message.is_some_and(|last| now - last < MESSAGE_INTERVAL) {
            return Err("One message a second, please.");
        }
        if !person.work.outbox.unsent.is_empty() {
            return Err("Your producer's queue is at its mark, so you have to wait.");
        }
        person.last_message = Some(now);
        person.work.outbox.unsent.push_back(text.into());
        Ok(())
    }

    /// Starts afresh with these settings. The people stay, and those who had crashed are back.
    pub fn start_round(&mut self, mode: Mode, mark: u64) {
        self.setup = Setup { round: self.setup.round + 1, mode, mark };
        self.traffic = Traffic::default();
        for person in self.people.values_mut() {
            (person.work, person.is_crashed) = (Work::default(), false);
        }
    }

    /// The number of jobs in one flood.
    pub fn flood_size(&self) -> u64 {
        (5 * self.people.len() as u64).max(100)
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn record_move(&mut self, new: Move) {
        let moves = &mut self.traffic.moves;
        moves.push_back(new);
        moves.drain(..moves.len().saturating_sub(MOVES_KEPT));
    }
}

/// The text without the spaces around it, if it then has up to `most` characters, something to see
/// and no control code.
fn one_line(text: &str, most: usize) -> Option<&str> {
    let is_visible = |letter: char| letter.is_ascii_graphic() || letter.escape_debug().len() == 1;
    Some(text.trim()).filter(|text| {
        text.chars().count() <= most
            && text.contains(|letter| letter != ' ' && is_visible(letter))
            && !text.contains(char::is_control)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_room_gives_away_the_place_of_someone_who_has_long_been_away() {
        let (mut room, now) = (Classroom::new(MAX_PEOPLE), Instant::now());
        for _ in 0..MAX_PEOPLE {
            let id = room.join("Ada", now).unwrap();
            room.people.get_mut(&id).unwrap().pages = usize::from(id != 7);
        }
        assert_eq!(room.join("Bo", now), Err("The room is full."));
        let newcomer = room.join("Bo", now + 2 * LONG_AWAY).unwrap();
        assert_eq!((room.people[&newcomer].tag, room.people.contains_key(&7)), (7, false));
    }

    #[test]
    fn joining_and_leaving_in_a_loop_is_slowed_down() {
        let (mut room, now) = (Classroom::new(MAX_PEOPLE), Instant::now());
        let mut come_and_go = |time| room.join("Ada", time).map(|id| room.remove(id));
        assert_eq!((0..1000).filter(|_| come_and_go(now).is_ok()).count(), 2 * MAX_PEOPLE);
        assert!(come_and_go(now + JOIN_WINDOW).is_ok());
    }
}
