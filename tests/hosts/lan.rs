//! Hosts on one switch, each a network namespace that reaches nothing else.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::*;

/// Host `n` has the address 10.0.0.n.
pub struct Lan {
    scene: Scene,
    name: String,
    hosts: u8,
}

impl Lan {
    pub fn new(mode: &'static str, hosts: u8) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name =
            format!("fanpipe-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let lan = Self { scene: Scene::in_mode(mode), name, hosts };
        lan.run(format!("ip netns add {}-0", lan.name));
        lan.ip(0, "link add switch up type bridge");
        (1..=hosts).for_each(|host| lan.boot(host));
        lan
    }

    pub fn start(&self, host: u8, line: &str) -> Tool {
        self.scene.start_under(&format!("ip netns exec {}-{host}", self.name), line)
    }

    /// Silently drops all of the host's packets from now on.
    pub fn cut_off(&self, host: u8) {
        let chain =
            |hook| format!("chain {hook} {{ type filter hook {hook} priority 0; policy drop; }}");
        self.nft(host, &format!("table inet cut {{ {}; {}; }}", chain("input"), chain("output")));
    }

    pub fn heal(&self, host: u8) {
        self.nft(host, "delete table inet cut");
    }

    /// Simulates a power cut: the host's `tools` die without closing their connections, and it
    /// comes back with a fresh network stack.
    pub fn reboot(&self, host: u8, tools: impl IntoIterator<Item = Tool>) {
        self.ip(0, &format!("link delete port{host}"));
        tools.into_iter().for_each(drop);
        self.run(format!("ip netns delete {}-{host}", self.name));
        self.boot(host);
    }

    fn boot(&self, host: u8) {
        self.run(format!("ip netns add {}-{host}", self.name));
        let card =
            format!("name eth0 address 02:00:00:00:00:{host:02x} netns {}-{host}", self.name);
        self.ip(0, &format!("link add port{host} up master switch type veth peer {card}"));
        self.ip(host, &format!("address add 10.0.0.{host}/24 dev eth0"));
        self.ip(host, "link set eth0 up");
    }

    fn ip(&self, host: u8, command: &str) {
        self.run(format!("ip -n {}-{host} {command}", self.name));
    }

    fn nft(&self, host: u8, rules: &str) {
        self.start(host, &format!("nft '{rules}'")).finish().exits(0);
    }

    fn run(&self, line: String) {
        self.scene.run(line).exits(0);
    }
}

impl Drop for Lan {
    fn drop(&mut self) {
        for host in 0..=self.hosts {
            self.scene.run(format!("ip netns delete {}-{host}", self.name));
        }
    }
}
