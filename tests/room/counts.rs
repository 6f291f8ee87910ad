//! Seeded random lessons, after which every screen must say what the test knows to have happened.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Page, Room, count, each, message};
use crate::support::*;

const SEEDS: u64 = 3;
const STEPS: usize = 80;
const MOST_PEOPLE: usize = 5;

struct Lesson {
    room: Room,
    teacher: Page,
    random: fastrand::Rng,
    /// The pages of the people who are there, by name. A name is also its owner's token.
    phones: BTreeMap<String, Page>,
    /// The sender of each message that was accepted in this round, by its text.
    senders: BTreeMap<String, String>,
    /// Who finished each job, by its text.
    finishers: BTreeMap<String, String>,
    /// How many jobs were finished after their texts had been erased.
    erased_done: usize,
    /// The names of those who have left or were removed.
    gone: BTreeSet<String>,
}

impl Lesson {
    fn join(&mut self, name: String) {
        let mut page = self.room.tab(&name);
        page.ask(json!({"type": "join", "name": name}));
        self.phones.insert(name, page);
    }

    fn ask(&mut self, name: &str, request: Value) -> Value {
        let view = self.phones.get_mut(name).unwrap().ask(request);
        let shown = view.to_string();
        assert!(view["type"] == "outside" || !self.gone.iter().any(|it| shown.contains(it)));
        view
    }

    /// What a phone shows now. A second hello changes nothing.
    fn phone(&mut self, name: &str) -> Value {
        self.ask(name, json!({"type": "hello", "token": name}))
    }

    /// What the projector shows now, whose counts must add up at any moment.
    fn projector(&mut self) -> Value {
        let state = self.teacher.ask(json!({"type": "rate", "per_second": 20}));
        let [sent, waiting, held, done, lost] =
            ["sent", "waiting", "held", "done", "lost"].map(|key| count(&state[key]));
        assert_eq!(sent, waiting + held + done + lost, "{state}");
        let hands = state["people"].as_array().unwrap().iter().filter(|it| it["holding"] == true);
        assert_eq!(held, hands.count() as u64 + each(&state, "people", "pile").iter().sum::<u64>());
        assert_eq!(done, (self.finishers.len() + self.erased_done) as u64, "{state}");
        state
    }

    /// Finishes up to `most` jobs, and taps twice for each.
    fn work(&mut self, name: &str, most: usize) {
        let state = self.phone(name);
        let jobs = [&state["hand"]].into_iter().chain(state["pile"].as_array().unwrap());
        for job in jobs.filter(|job| job.is_object()).take(most) {
            let page = self.phones.get_mut(name).unwrap();
            (0..2).for_each(|_| page.send(json!({"type": "done", "job": job["id"]})));
            match job["text"].as_str() {
                Some(text) => assert_eq!(self.finishers.insert(text.into(), name.into()), None),
                None => self.erased_done += 1,
            }
        }
        self.phone(name);
    }

    fn send(&mut self, name: &str, step: usize) {
        let text = format!("{name} says {step}");
        let request = message(&text);
        self.phones.get_mut(name).unwrap().send(request.clone());
        if self.ask(name, request.clone())["last_key"] == request["key"] {
            self.senders.insert(text, name.into());
        }
    }

    /// Checks what the phone says of a crash against the jobs that it showed just before.
    fn crash(&mut self, name: &str) {
        let (before, after) = (self.phone(name), self.ask(name, json!({"type": "crash"})));
        if before["crashed"] == true {
            return assert_eq!(after["last_crash"], before["last_crash"]);
        }
        let [lost, returned] = ["lost", "returned"].map(|key| count(&after["last_crash"][key]));
        assert_eq!(after["lost"], count(&before["lost"]) + lost);
        let hand = &before["hand"];
        if before["mode"] == "plain" {
            // More jobs may have arrived in between.
            let held = u64::from(hand.is_object()) + count(&before["pile_size"]);
            assert!(lost >= held && returned == 0, "{before} {after}");
        } else if hand.is_object() {
            let sender_has_left = hand["text"].is_null();
            assert_eq!([lost, returned], if sender_has_left { [1, 0] } else { [0, 1] }, "{before}");
        }
    }

    fn start_round(&mut self, request: Value) {
        self.teacher.ask(request);
        self.senders.clear();
        self.finishers.clear();
        self.erased_done = 0;
    }

    fn step(&mut self, step: usize) {
        let has_space = self.phones.len() < MOST_PEOPLE;
        let name = self.random.choice(self.phones.keys()).cloned();
        let Some(name) = name.filter(|_| !has_space || self.random.u8(..4) > 0) else {
            return self.join(format!("<{step}>"));
        };
        match self.random.u8(..16) {
            0..5 => self.send(&name, step),
            5..8 => self.work(&name, 1),
            8..10 => self.crash(&name),
            10 => drop(self.ask(&name, json!({"type": "restart"}))),
            11 => self.join(name),
            12 => drop(self.teacher.ask(json!({"type": "flow", "on": self.random.bool()}))),
            way => {
                if way == 13 {
                    let state = self.projector();
                    let mut people = state["people"].as_array().unwrap().iter();
                    let id = &people.find(|it| it["name"] == name).unwrap()["id"];
                    self.teacher.ask(json!({"type": "remove", "id": id}));
                } else {
                    self.ask(&name, json!({"type": "leave"}));
                }
                self.phones.remove(&name);
                self.gone.insert(name);
            }
        }
    }

    /// Finishes all that is left. This ends only if every job that is said to wait really comes.
    fn finish(&mut self) -> Value {
        self.teacher.ask(json!({"type": "flow", "on": false}));
        self.join("last".into());
        let names = Vec::from_iter(self.phones.keys().cloned());
        eventually("the end of every job", || {
            names.iter().for_each(|name| self.work(name, usize::MAX));
            let state = self.projector();
            state["waiting"] == 0 && state["held"] == 0
        });
        self.projector()
    }
}

/// The lesson begins in the other mode, and its third round is played to the end.
fn play(mode: &str, seed: u64) {
    let room = Room::open();
    let mut lesson = Lesson {
        teacher: room.teacher(),
        room,
        random: fastrand::Rng::with_seed(seed),
        phones: BTreeMap::new(),
        senders: BTreeMap::new(),
        finishers: BTreeMap::new(),
        erased_done: 0,
        gone: BTreeSet::new(),
    };
    let other_mode = if mode == "plain" { "auto" } else { "plain" };
    for step in 0..STEPS {
        match step {
            0 => lesson.start_round(json!({"type": "mode", "mode": other_mode})),
            20 => lesson.start_round(json!({"type": "mode", "mode": mode})),
            30 => lesson.start_round(json!({"type": "reset"})),
            _ => lesson.step(step),
        }
        if step % 10 == 0 {
            lesson.projector();
        }
    }
    let state = lesson.finish();
    let flow = count(&state["producers"][0]["sent"]);
    assert_eq!(state["sent"], flow + lesson.senders.len() as u64);

    for name in Vec::from_iter(lesson.phones.keys().cloned()) {
        let phone = lesson.phone(&name);
        assert_eq!(phone["sent"], lesson.senders.values().filter(|&it| *it == name).count());
        for message in phone["messages"].as_array().unwrap() {
            let text = message["text"].as_str().unwrap();
            match lesson.finishers.get(text) {
                None if !lesson.senders.contains_key(text) => {
                    assert_eq!(message["fate"], "cleared");
                }
                Some(finisher) => {
                    let is_there = lesson.phones.contains_key(finisher);
                    assert_eq!(message["fate"], "done");
                    assert_eq!(message["to"]["name"] == **finisher, is_there, "{message}");
                }
                None => assert_eq!((&message["fate"], mode), (&json!("lost"), "plain")),
            }
        }
    }
    // In auto mode only those who have gone lose jobs, and so the flow loses none.
    let flow_done = lesson.finishers.keys().filter(|text| text.starts_with("job ")).count();
    assert!(mode == "plain" || flow_done as u64 == flow, "{state}");
}

fn play_seeds(mode: &str) {
    std::thread::scope(|scope| {
        for seed in 0..SEEDS {
            let thread = std::thread::Builder::new().name(format!("{mode} mode, seed {seed}"));
            thread.spawn_scoped(scope, move || play(mode, seed)).unwrap();
        }
    });
}

#[test]
fn the_counts_add_up_in_plain_mode() {
    play_seeds("plain");
}

#[test]
fn the_counts_add_up_in_auto_mode() {
    play_seeds("auto");
}
