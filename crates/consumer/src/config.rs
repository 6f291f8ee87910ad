//! The plain values from which a consumer is built.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::anyhow;
use fanpipe_core::ToolConfig;
use fanpipe_format::Format;
use fanpipe_format::template::Braces;
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_protocol::QueueName;
use serde::{Deserialize, Serialize};

use crate::decode::Feed;

pub struct Config {
    pub tool: ToolConfig,
    pub mode: Mode,
    pub endpoints: Vec<Endpoint>,
    /// The values of `--queue`. With none, it serves `default`.
    pub queues: Vec<QueueName>,
    /// The values of `--topic`, as they were typed.
    pub topics: Vec<String>,
    pub until_done: Option<u64>,
    pub idle_timeout: Option<Duration>,
    pub decode: Option<Feed>,
    /// How messages are printed or given to a command, and how its output is split for `forward`.
    pub format: Format,
    pub command: Option<CommandConfig>,
    pub delay: Option<Duration>,
    /// The next stage. With none, the output is printed.
    pub forward: Vec<Address>,
}

impl Config {
    /// The prefixes to subscribe to.
    pub(crate) fn subscriptions(&self) -> anyhow::Result<Vec<Vec<u8>>> {
        let prefix = |topic: &String| {
            match (topic.strip_prefix("hex:"), self.decode) {
                (Some(digits), _) => hex::decode(digits).map_err(|error| error.to_string()),
                (None, Some(feed)) => feed.subscription(topic),
                (None, None) => Ok(topic.clone().into()),
            }
            .map_err(|cause| anyhow!("cannot use --topic {topic}: {cause}"))
        };
        if self.topics.is_empty() {
            Ok(vec![Vec::new()])
        } else {
            self.topics.iter().map(prefix).collect()
        }
    }
}

/// A command, and how it is run.
#[derive(Clone, Serialize, Deserialize)]
pub struct CommandConfig {
    /// The program and its arguments, with their placeholders.
    pub words: Vec<OsString>,
    pub braces: Braces,
    /// What the command's environment has beside this tool's. Of two with one name, the last counts.
    pub variables: Vec<(OsString, OsString)>,
    /// Whether the jobs come from the lists of `:::`, which only `fanpipe run` has.
    pub has_lists: bool,
    /// How many run at once. `None` means one.
    pub slots: Option<u64>,
    pub timeout: Option<Duration>,
    /// The most jobs that one command is given, or that a persistent program works on together.
    pub batch: Option<u64>,
    pub persistent: bool,
    /// What a program of `fanpipe.map` is sent first. Such a program speaks in binary records.
    pub setup: Option<String>,
    /// Whether each failed command gets a line in this tool's log.
    pub logs_failures: bool,
    /// Whether to warn when `{}` seems to include a topic.
    pub warns_of_topics: bool,
}

impl CommandConfig {
    /// The value that the command gets for this variable.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let given = self.variables.iter().rfind(|(known, _)| known == name);
        given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
    }
}
