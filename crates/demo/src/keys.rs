//! The key bindings of a live lesson.

/// Each key and its label, for the bottom line of the screen.
pub const KEYS: &[(&str, &str)] = &[
    ("a", "add worker"),
    ("k", "kill"),
    ("s", "slow"),
    ("p", "producer"),
    ("d", "device off/on"),
    ("space", "pause"),
    ("q", "quit"),
];

/// A change to the pipeline that the user can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    AddWorker,
    KillWorker,
    SlowWorker,
    AddProducer,
    ToggleDevice,
}

impl Action {
    pub fn for_key(key: char) -> Option<Self> {
        Some(match key {
            'a' => Self::AddWorker,
            'k' => Self::KillWorker,
            's' => Self::SlowWorker,
            'p' => Self::AddProducer,
            'd' => Self::ToggleDevice,
            _ => return None,
        })
    }
}
