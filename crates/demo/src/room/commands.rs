//! The commands that would do in terminals what the room does. They hold nothing that people typed.

use std::time::Duration;

use fanpipe_net::Mode;

use super::state::{Classroom, Setup};

/// A flood is paced, so that the room can watch it and send messages in the middle of it.
pub const FLOOD_INTERVAL: Duration = Duration::from_millis(20);

pub fn flow_interval(room: &Classroom) -> Duration {
    Duration::from_millis((1000.0 / room.rate).round() as u64)
}

/// In auto mode the device only relays, and so needs no mark.
pub fn device_flags(Setup { mode, mark, .. }: Setup) -> String {
    if mode == Mode::Plain { format!("-m plain --hwm {mark}") } else { String::new() }
}

/// Each command, with what it stands for.
pub fn all(room: &Classroom) -> Vec<(&'static str, String)> {
    let Setup { mode, mark, .. } = room.setup;
    // In auto mode a producer's `--hwm` also counts the jobs that people hold.
    let (sender, receiver) = match mode {
        Mode::Plain => (format!("-m plain --hwm {mark}"), format!("-m plain --hwm {mark} ")),
        _ => (format!("--hwm {}", mark + room.people.len() as u64), String::new()),
    };
    let counter = |word: &str, interval: Duration| {
        let interval = interval.as_millis();
        format!("fanpipe-producer {sender} --counter --message '{word} {{n}}' -i {interval}ms")
    };
    vec![
        ("the device", format!("fanpipe-device {}", device_flags(room.setup)).trim_end().into()),
        ("the flow", counter("job", flow_interval(room))),
        ("the flood", counter("flood", FLOOD_INTERVAL)),
        ("each person", format!("fanpipe-consumer {receiver}--delay 3s")),
        ("a message", format!("fanpipe-producer {sender} --message hello")),
        ("a crash", "kill -KILL PID".into()),
    ]
}
