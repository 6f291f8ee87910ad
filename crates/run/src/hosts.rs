//! The machines of a run, from `--on` and `--hosts`.

use anyhow::{Context, anyhow, ensure};
use fanpipe_core::flags::positive;
use fanpipe_format::read_text;

use crate::flags::HostFlags;

const THIS_MACHINE: &str = ":";

const LONGEST_FILE: u64 = 1 << 20;

pub struct Host {
    /// As ssh takes it.
    pub name: String,
    pub slots: Option<u64>,
}

impl Host {
    pub fn is_local(&self) -> bool {
        self.name == THIS_MACHINE
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let (slots, name) = match text.split_once('/').filter(|(slots, _)| is_number(slots)) {
            Some((slots, name)) => {
                let slots =
                    positive(slots).map_err(|error| anyhow!("bad slots in {text:?}: {error}"))?;
                (Some(slots), name)
            }
            None => (None, text),
        };
        ensure!(!name.starts_with('-'), "{name:?} is not a host: ssh would take it for an option");
        ensure!(
            !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control()),
            "{text:?} is not a host; write HOST, USER@HOST or SLOTS/HOST, and give ssh's options in --ssh"
        );
        Ok(Self { name: name.into(), slots })
    }
}

/// A host that is named twice gets one worker, with the slots that were named last.
pub fn from_flags(flags: &HostFlags) -> anyhow::Result<Vec<Host>> {
    let mut named = Vec::new();
    if let Some(path) = &flags.hosts {
        let context = || format!("cannot use --hosts {}", path.display());
        let text = read_text(path, LONGEST_FILE).with_context(context)?;
        for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
            let entry = line.split('#').next().unwrap_or_default();
            named.extend(
                parse_list(entry).with_context(|| format!("{}: line {number}", context()))?,
            );
        }
        ensure!(!named.is_empty(), "{}: it names no host", context());
    }
    let listed = parse_list(&flags.on.join(","))?;
    ensure!(flags.on.is_empty() || !listed.is_empty(), "--on names no host");
    let mut hosts: Vec<Host> = Vec::new();
    for host in named.into_iter().chain(listed) {
        match hosts.iter_mut().find(|known| known.name == host.name) {
            Some(known) => known.slots = host.slots.or(known.slots),
            None => hosts.push(host),
        }
    }
    if hosts.is_empty() {
        hosts.push(Host::parse(THIS_MACHINE)?);
    }
    Ok(hosts)
}

fn parse_list(list: &str) -> anyhow::Result<Vec<Host>> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(Host::parse).collect()
}
