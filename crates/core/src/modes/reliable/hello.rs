//! How this process introduces itself to a peer.

use std::time::Duration;

use fanpipe_protocol::{Hello, Role};

use crate::settings::Settings;

pub fn hello(role: Role, settings: &Settings) -> Hello {
    Hello {
        role,
        id: fanpipe_os::process_id(),
        name: settings.name.clone().unwrap_or_else(fanpipe_os::host_and_pid),
        max_size: settings.max_size,
        timeout: settings.peer_timeout,
        age: Duration::ZERO,
    }
}
