//! Explains why a handshake failed.

use super::credentials::{CREDENTIALS, Credentials};

/// Why a handshake failed, as far as one end can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The server's ZAP handler said no.
    Denied,
    OtherMechanism,
    /// The client encrypted its greeting for another server.
    Undecipherable,
}

impl Refusal {
    /// Says what is wrong with the peer, and which flag would mend it.
    pub fn describe(self, is_server: bool) -> &'static str {
        match (self, CREDENTIALS.get()) {
            (Self::Denied, Some(Credentials::Curve { .. })) if is_server => {
                "its key is not known here; add its .pub file to --authorized-keys"
            }
            (Self::Denied, Some(Credentials::Curve { .. })) => {
                "it does not know our key; add our .pub file to its --authorized-keys"
            }
            (Self::Denied, _) if is_server => "it has another password; check its --password-file",
            (Self::Denied, _) => "it does not accept our password; check --password-file",
            (Self::OtherMechanism, None) => {
                "it needs a password or a key; give this tool --password-file or --key with --server-key"
            }
            (Self::OtherMechanism, Some(Credentials::Password(_))) => {
                "it uses no password; give it the same --password-file, or give both ends --key"
            }
            (Self::OtherMechanism, Some(Credentials::Curve { .. })) if is_server => {
                "it uses no key; give it --key and --server-key"
            }
            (Self::OtherMechanism, Some(Credentials::Curve { .. })) => {
                "it uses no key; give it --key and --authorized-keys"
            }
            (Self::Undecipherable, _) => "it expects another server; check its --server-key",
        }
    }
}

/// Says which security flags to check when a peer has hung up without giving a reason.
pub(crate) fn flags_to_check(is_server: bool) -> &'static str {
    match CREDENTIALS.get() {
        None => "if it needs a password or a key, give this tool --password-file or --key",
        Some(Credentials::Password(_)) => "check that it has the same --password-file",
        Some(Credentials::Curve { .. }) if is_server => "check that it has --key and --server-key",
        Some(Credentials::Curve { .. }) => {
            "check that it has --key, and that --server-key is its public key"
        }
    }
}
