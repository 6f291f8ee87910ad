//! The flags for passwords and keys.

use std::path::PathBuf;

use clap::Args;
use fanpipe_net::{CredentialFiles, install_credentials};

/// The flags that name a password file or key files.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Security")]
pub struct SecurityFlags {
    /// Every peer must have the password in FILE; this does not encrypt
    #[arg(long, value_name = "FILE", env = "FANPIPE_PASSWORD_FILE", hide_env_values = true)]
    password_file: Option<PathBuf>,

    /// Encrypt with this secret key, from `fanpipe keygen`
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// Connect only to the holder of the public key in FILE
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,

    /// On a bind, admit only the holders of the public keys in FILE
    #[arg(long, value_name = "FILE")]
    authorized_keys: Option<PathBuf>,
}

impl SecurityFlags {
    /// Reads the files and turns authentication on. Call it once, before any socket is opened.
    pub fn install(&self) -> anyhow::Result<()> {
        let Self { password_file, key, server_key, authorized_keys } = self.clone();
        install_credentials(&CredentialFiles { password_file, key, server_key, authorized_keys })
    }
}
