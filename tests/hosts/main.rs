//! The real binaries on separate hosts and small disks. These need root, iproute2, nftables, cc,
//! OpenSSH, openssl and tcsh.

mod disk;
mod examples;
mod faults;
mod files;
mod lan;
mod network;
mod python;
mod signals;
mod ssh;
mod ssh_settings;
mod sshd;
#[allow(dead_code, unused_imports, reason = "shared with the main suite, which uses all of it")]
#[path = "../support/mod.rs"]
mod support;
