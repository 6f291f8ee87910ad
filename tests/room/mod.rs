//! `fanpipe demo room`, through the messages that its pages send and get.

mod counts;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tungstenite::WebSocket;

use crate::support::*;

struct Room {
    scene: Scene,
    tool: Tool,
    /// The host and port, and the paths of the two links.
    address: String,
    join_path: String,
    teacher_path: String,
}

struct Page {
    socket: WebSocket<TcpStream>,
    requests: u64,
}

impl Room {
    fn open() -> Self {
        Self::under("env")
    }

    fn under(wrapper: &str) -> Self {
        let scene = Scene::new();
        let tool = scene.start_under(wrapper, "fanpipe demo room --listen 0");
        tool.await_output("Ctrl-C");
        let output = tool.output();
        let mut links =
            output.lines().filter_map(|line| line.split_once("http://")?.1.split_once('/'));
        let [(address, join), (_, teacher)] = [(); 2].map(|()| links.next().unwrap());
        let (join_path, teacher_path) = (format!("/{join}"), format!("/{teacher}"));
        Self { address: address.into(), join_path, teacher_path, scene, tool }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    fn try_page(&self, path: &str) -> Option<Page> {
        let url = format!("ws://{}{path}/socket", self.address);
        Some(Page { socket: tungstenite::client(url, self.connect()).ok()?.0, requests: 0 })
    }

    fn teacher(&self) -> Page {
        self.try_page(&self.teacher_path).unwrap()
    }

    /// A page in a new browser.
    fn visitor(&self) -> Page {
        self.tab(&fastrand::u64(..).to_string())
    }

    /// A page in the browser that has this token.
    fn tab(&self, token: &str) -> Page {
        let mut page = self.try_page(&self.join_path).unwrap();
        page.send(json!({"type": "hello", "token": token}));
        page
    }

    fn join(&self, name: &str) -> Page {
        let mut page = self.visitor();
        page.send(json!({"type": "join", "name": name}));
        page.until(|message| message["type"] == "state");
        page
    }

    /// Starts a round in this mode, once everyone has joined, and then a quick flow.
    fn start_flow(&self, mode: &str) -> Page {
        let mut teacher = self.teacher();
        teacher.send(json!({"type": "mode", "mode": mode}));
        teacher.send(json!({"type": "reset"}));
        teacher.send(json!({"type": "rate", "per_second": 50}));
        teacher.send(json!({"type": "flow", "on": true}));
        teacher
    }

    fn status_of(&self, path: &str) -> String {
        let (mut stream, mut answer) = (self.connect(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.address).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].into()
    }
}

impl Page {
    fn send(&mut self, request: Value) {
        self.socket.send(request.to_string().into()).unwrap();
        self.requests += 1;
    }

    /// Returns the first view that reflects the request.
    #[track_caller]
    fn ask(&mut self, request: Value) -> Value {
        self.send(request);
        let requests = self.requests;
        self.until(|view| view["handled"] == requests)
    }

    #[track_caller]
    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = Value::Null;
        eventually("a message", || {
            let message = self.socket.read().unwrap();
            found = serde_json::from_slice(&message.into_data()).unwrap_or_default();
            is_wanted(&found)
        });
        found
    }

    #[track_caller]
    fn is_refused(&mut self, request: Value, words: &str) {
        self.send(request);
        let error = self.until(|message| message["type"] == "error");
        assert!(error["error"].as_str().unwrap().contains(words), "{error}");
    }

    /// Waits for a job after the one with this id, finishes it and returns it.
    fn finish_next(&mut self, previous: &Value) -> Value {
        let is_new = |state: &Value| count(&state["hand"]["id"]) > count(&previous["id"]);
        let job = self.until(is_new)["hand"].take();
        self.send(json!({"type": "done", "job": job["id"]}));
        job
    }
}

/// The request to send a new message.
fn message(text: &str) -> Value {
    json!({"type": "send", "text": text, "key": fastrand::u64(..).to_string()})
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn each(state: &Value, list: &str, key: &str) -> Vec<u64> {
    state[list].as_array().into_iter().flatten().map(|item| count(&item[key])).collect()
}

/// Stops the flow, and waits until all that it has sent has been dealt.
fn settle(teacher: &mut Page) -> Value {
    teacher.send(json!({"type": "flow", "on": false}));
    teacher.until(|state| {
        let [dealt, sent] = [("people", "dealt"), ("producers", "sent")]
            .map(|(list, key)| each(state, list, key).iter().sum::<u64>());
        state["flow"] == false && dealt == sent
    })
}

#[test]
fn in_plain_mode_a_slow_pile_grows_and_a_crash_loses_it() {
    let room = Room::open();
    let (mut quick, mut slow) = (room.join("Quick"), room.join("Slow"));
    let mut teacher = room.start_flow("plain");
    let mut job = Value::Null;
    for _ in 0..15 {
        job = quick.finish_next(&job);
    }
    let state = settle(&mut teacher);
    let dealt = each(&state, "people", "dealt");
    assert!(dealt[0].abs_diff(dealt[1]) <= 1 && dealt[1] >= 14, "{state}");

    slow.until(|state| state["pile_size"] == dealt[1] - 1);
    slow.send(json!({"type": "crash"}));
    assert_eq!(slow.until(|state| state["crashed"] == true)["last_crash"]["lost"], dealt[1]);
    teacher.until(|state| state["lost"] == dealt[1] && state["people"][1]["status"] == "crashed");

    slow.send(json!({"type": "restart"}));
    teacher.send(json!({"type": "flow", "on": true}));
    slow.until(|state| state["hand"].is_object());
}

#[test]
fn in_auto_mode_there_is_no_pile_and_no_number_of_crashes_loses_a_job() {
    let room = Room::open();
    let mut person = room.join("Clumsy");
    let mut teacher = room.start_flow("auto");
    let state = teacher
        .until(|state| state["producers"][0]["queue"] == 10 && state["producers"][0]["sent"] == 12);
    assert_eq!(
        (each(&state, "people", "pile"), each(&state, "people", "dealt")),
        (vec![0], vec![1])
    );
    teacher.send(json!({"type": "flow", "on": false}));

    let mut job = Value::Null;
    for _ in 0..7 {
        let is_new = |state: &Value| count(&state["hand"]["id"]) > count(&job["id"]);
        job = person.until(is_new)["hand"].take();
        person.send(json!({"type": "crash"}));
        person.send(json!({"type": "restart"}));
    }
    let mut done = Vec::new();
    for _ in 0..12 {
        job = person.finish_next(&job);
        done.push(job["text"].as_str().unwrap().replace("job ", "") + "\n");
    }
    assert_eq!(sorted(&done.concat()), numbers(0..12));
    teacher.until(|state| state["done"] == 12 && state["lost"] == 0 && state["returned"] == 7);
}

#[test]
fn a_message_gets_its_turn_in_the_middle_of_a_flood() {
    let room = Room::open();
    let (mut person, mut teacher) = (room.join("<b>Ada</b>"), room.teacher());
    teacher.send(json!({"type": "mode", "mode": "auto"}));
    teacher.send(json!({"type": "mark", "mark": 50}));
    teacher.send(json!({"type": "flood", "on": true}));
    teacher.until(|state| state["producers"][1]["queue"] == 50);
    person.send(message("$(hello) 'you'"));
    let state = teacher.until(|state| state["producers"][2]["queue"] == 1);
    assert!(!state["commands"].to_string().contains("Ada"));

    let mut job = Value::Null;
    let turns = (0..50).position(|_| {
        job = person.finish_next(&job);
        job["from"] == "1"
    });
    assert!(turns.is_some_and(|turns| turns < 4), "{turns:?}");
    assert_eq!((&job["from_name"], &job["text"]), (&json!("<b>Ada</b>"), &json!("$(hello) 'you'")));
}

#[test]
fn with_nobody_there_the_device_fills_up_to_its_mark() {
    let room = Room::open();
    let mut teacher = room.teacher();
    teacher.send(json!({"type": "mark", "mark": 7}));
    teacher.send(json!({"type": "flood", "on": true}));
    teacher.until(|state| count(&state["sent"]) > 20);
    teacher.send(json!({"type": "flood", "on": false}));
    let state = teacher.until(|state| {
        let in_sockets = count(&state["sent"]).saturating_sub(7);
        state["flood"] == false && state["device"] == json!({"queue": 7, "in_sockets": in_sockets})
    });
    let sent = count(&state["sent"]);
    room.join("Late");
    teacher.until(|state| state["people"][0]["dealt"] == sent && state["lost"] == 0);
}

#[test]
fn a_page_comes_back_as_the_same_person_until_the_teacher_removes_them() {
    let room = Room::open();
    for name in ["  Ada ", "Again"] {
        assert_eq!(room.tab("secret").ask(json!({"type": "join", "name": name}))["name"], "Ada");
    }
    let mut teacher = room.start_flow("plain");
    let seen = teacher.until(|state| {
        state["people"][0]["status"] == "away" && count(&state["people"][0]["pile"]) > 0
    });

    let mut page = room.tab("secret");
    let state = page.until(|message| message["type"] == "state");
    assert_eq!((&state["name"], &state["hand"]["text"]), (&json!("Ada"), &json!("job 0")));
    let removal = json!({"type": "remove", "id": seen["people"][0]["id"]});
    teacher.send(removal.clone());
    for mut page in [page, room.tab("secret")] {
        page.until(|view| view["reason"] == "The teacher has removed you.");
    }
    room.join("Bo");
    assert_eq!(teacher.ask(removal)["people"][0]["name"], "Bo");
}

#[test]
fn a_text_goes_with_its_sender_and_its_job_cannot_go_back() {
    let room = Room::open();
    room.teacher().ask(json!({"type": "mode", "mode": "auto"}));
    let (mut holder, mut sender) = (room.join("Ada"), room.join("Bo"));
    sender.send(json!({"type": "crash"}));
    sender.send(message("rude"));
    holder.until(|state| state["hand"]["text"] == "rude");
    assert_eq!(sender.ask(json!({"type": "leave"}))["reason"], Value::Null);
    assert_eq!(holder.until(|state| state["hand"]["from"] == "?")["hand"]["text"], Value::Null);
    let state = holder.ask(json!({"type": "crash"}));
    assert_eq!(state["last_crash"], json!({"lost": 1, "returned": 0}));
}

#[test]
fn a_message_that_a_round_has_ended_is_still_shown_after_the_next() {
    let room = Room::open();
    let (mut person, mut teacher) = (room.join("Ada"), room.teacher());
    person.ask(message("hi"));
    (0..2).for_each(|_| teacher.send(json!({"type": "reset"})));
    assert_eq!(person.until(|state| state["round"] == 3)["messages"][0]["fate"], "cleared");
}

#[test]
fn the_join_link_gives_no_control() {
    let room = Room::open();
    let secret = room.join_path.trim_start_matches("/join/");
    assert_eq!(room.status_of(&room.join_path), "200");
    assert_eq!(room.status_of(&room.teacher_path), "200");
    for path in [format!("/teacher/{secret}"), "/join/0123456789abcdef".into()] {
        assert_eq!(room.status_of(&path), "403");
        assert!(room.try_page(&path).is_none());
    }
    assert!(room.try_page("/teacher").is_none());
    room.join("Ada").is_refused(json!({"type": "flood", "on": true}), "does not understand");
    assert_ne!(Room::open().join_path, room.join_path);
}

#[test]
fn names_messages_and_settings_have_limits() {
    let room = Room::open();
    let mut page = room.visitor();
    page.is_refused(json!({"type": "crash"}), "Join the room first");
    for name in [" ", "\u{200b} \u{202e}", "\u{3164}", "a\nb", "\x1b[2J", &"é".repeat(21)] {
        page.is_refused(json!({"type": "join", "name": name}), "1 to 20");
    }
    let mut page = room.join(&"é".repeat(20));
    page.is_refused(message(&"x".repeat(81)), "1 to 80");
    (0..5).for_each(|_| page.send(message("hi")));
    page.until(|message| message["error"] == "One message a second, please.");

    let mut teacher = room.teacher();
    teacher.is_refused(json!({"type": "rate", "per_second": 0}), "0.1 to 50");
    teacher.is_refused(json!({"type": "mark", "mark": 0}), "1 to 1000");
}

#[test]
fn a_full_room_takes_turns_and_everyone_can_send() {
    let room = Room::open();
    let mut pages: Vec<_> = (0..150).map(|_| room.visitor()).collect();
    pages.iter_mut().for_each(|page| page.send(json!({"type": "join", "name": "Someone"})));
    pages.iter_mut().for_each(|page| drop(page.until(|message| message["type"] == "state")));
    room.visitor().is_refused(json!({"type": "join", "name": "Late"}), "full");

    let mut teacher = room.start_flow("plain");
    teacher.until(|state| count(&state["producers"][0]["sent"]) > 0);
    pages.iter_mut().for_each(|page| page.send(message("hi")));
    teacher.until(|state| each(state, "producers", "sent").len() == 152);
    let dealt = each(&settle(&mut teacher), "people", "dealt");
    let (least, most) = (dealt.iter().min().unwrap(), dealt.iter().max().unwrap());
    assert!(*least >= 1 && most - least <= 1, "{dealt:?}");
}

#[test]
fn the_commands_that_it_shows_are_accepted_by_the_tools() {
    for mode in ["plain", "auto"] {
        let room = Room::open();
        let state = room.start_flow(mode).until(|state| state["mode"] == mode);
        let commands = state["commands"].as_array().unwrap().iter();
        let tools = commands.filter_map(|it| it["command"].as_str()?.strip_prefix("fanpipe-"));
        let start = |line: &str| {
            assert_eq!(line.contains(" -m "), mode == "plain", "{line}");
            let ports = if line.starts_with("device") { "--in 0 --out 0" } else { "-b 0" };
            room.scene.start(format!("{line} {ports}")).await_log("listening");
        };
        assert_eq!(tools.map(start).count(), 5);
    }
}

#[test]
fn a_signal_ends_the_room_with_its_device() {
    let room = Room::open();
    let mut page = room.join("Ada");
    let top = room.scene.run("fanpipe top --once --json").exits(0).output;
    assert!(top.contains(r#""room""#), "{top}");
    room.tool.interrupt().exits(0);
    let close = std::iter::repeat_with(|| page.socket.read().unwrap()).find(|it| it.is_close());
    assert!(
        matches!(close, Some(tungstenite::Message::Close(Some(it))) if u16::from(it.code) == 1001)
    );
    assert!(!room.scene.run("fanpipe top --once --json").output.contains(r#""room""#));
    room.scene.run("fanpipe demo crash --listen 0").exits(2).logs("only for");
}

#[test]
fn a_low_limit_on_open_files_makes_the_room_smaller() {
    let room = Room::under("prlimit --nofile=128");
    room.tool.await_log("holds 6 people");
    let mut pages = ["A", "🙂", "C", "D", "E", "F"].map(|name| room.join(name));
    room.visitor().is_refused(json!({"type": "join", "name": "Late"}), "full");
    pages.iter_mut().for_each(|page| page.send(message("hi")));
    room.teacher().until(|state| each(state, "people", "dealt").iter().sum::<u64>() == 6);
}

#[test]
fn someone_who_leaves_loses_their_waiting_message_and_their_tag_stays_unused() {
    let room = Room::open();
    let (mut person, mut teacher) = (room.join("Ada"), room.teacher());
    teacher.send(json!({"type": "mode", "mode": "auto"}));
    person.until(|state| state["mode"] == "auto");
    person.send(json!({"type": "crash"}));
    person.send(message("hi"));
    teacher.until(|state| state["producers"][2]["queue"] == 1);
    person.send(json!({"type": "leave"}));
    person.until(|message| message["type"] == "outside");
    room.join("Bo");
    teacher.until(|state| state["lost"] == 1 && state["people"][0]["tag"] == "2");
}
