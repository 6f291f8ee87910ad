//! Explains why a handshake failed.

use super::credentials::{CREDENTIALS, Credentials};

/// Why a handshake failed, as far as one end can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The server's ZAP handler said no.
    Denied,
    OtherMechanism,
    /// The client encrypted its greeting for another server.
    Undecipherable,
}

impl Refusal {
    /// `None` if the ZAP handler has said it already.
    pub fn describe(self, is_server: bool) -> Option<&'static str> {
        Some(match (self, CREDENTIALS.get()) {
            (Self::Denied, _) if is_server => return None,
            (Self::Denied, Some(Credentials::Curve { .. })) => {
                "it does not know our key; add our .pub file to its --authorized-keys"
            }
            (Self::Denied, _) => "it does not accept our password; check --password-file",
            (Self::OtherMechanism, None) => {
                "it uses a password or a key; give this tool --password-file or --key too"
            }
            (Self::OtherMechanism, Some(Credentials::Password(_))) => {
                "it uses no password, but a key or nothing; both ends must use the same"
            }
            (Self::OtherMechanism, Some(Credentials::Curve { .. })) => {
                "it uses no key, but a password or nothing; both ends must use the same"
            }
            (Self::Undecipherable, _) => "it expects another server; check its --server-key",
        })
    }
}

/// What else to check when a server hangs up without a word.
pub(crate) fn other_suspect() -> &'static str {
    match CREDENTIALS.get() {
        Some(Credentials::Curve { .. }) => "that --server-key is its public key, ",
        Some(Credentials::Password(_)) => "that it uses a password too, ",
        None => "that it needs no password or key, ",
    }
}
