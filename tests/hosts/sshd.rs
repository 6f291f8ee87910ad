//! A real sshd on a loopback port, and a client configuration in which every host name leads to it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Scene, Tool, eventually, free_port};

/// In its own mount namespace the server has its own accounts, `/run` and `/tmp`. So it reads none
/// of this machine's login scripts, and what a run leaves behind there can be seen. In place of
/// the folder `local` it has an empty disk of 1 MiB.
const START: &str = r#"set -e
here=$PWD
mount -t tmpfs none /run
mkdir -m 755 /run/sshd
mount --bind server/passwd /etc/passwd
mount --bind server/shadow /etc/shadow
mkdir -p "server/tmp${here#/tmp}"
mount --bind . "server/tmp${here#/tmp}"
mount --rbind server/tmp /tmp
mount -t tmpfs -o size=1m none "$here/local"
cd /
exec /usr/sbin/sshd -D -e -f "$here/server/config"
"#;

pub struct Sshd {
    server: Tool,
    pub scene: Scene,
}

impl Sshd {
    pub fn start() -> Self {
        Self::with("/bin/sh", "")
    }

    /// The host `down` is a closed port, `locked` offers a key that the server refuses, and the
    /// key of `unknown` is not among the known hosts.
    pub fn with(login_shell: &str, settings: &str) -> Self {
        let scene = Scene::new();
        let (port, closed_port) = (free_port(), free_port());
        let root = scene.path("");
        let root = root.to_str().unwrap().trim_end_matches('/');
        for folder in ["server/tmp", "home", "bin", "local"] {
            fs::create_dir_all(scene.path(folder)).unwrap();
        }
        for key in ["server/key", "key", "wrong-key"] {
            scene.run(format!("ssh-keygen -q -t ed25519 -N '' -f {key}")).exits(0);
        }
        scene.write("server/authorized", scene.read("key.pub"));
        scene.write("known_hosts", format!("server {}", scene.read("server/key.pub")));
        scene.write(
            "server/passwd",
            format!("root:x:0:0::{root}/home:{login_shell}\nsshd:*:99:99::/run/sshd:/bin/false\n"),
        );
        scene.write(
            "server/config",
            format!(
                "{settings}\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
                 ListenAddress 127.0.0.1:{port}\nHostKey {root}/server/key\nPidFile none\n\
                 AuthorizedKeysFile {root}/server/authorized\nStrictModes no\n\
                 KexAlgorithms curve25519-sha256\n\
                 SetEnv PATH={root}/bin:/usr/bin:/bin\n"
            ),
        );
        scene.write(
            "ssh_config",
            format!(
                "Host down\nPort {closed_port}\n\
                 Host locked\nIdentityFile {root}/wrong-key\n\
                 Host * !locked\nIdentityFile {root}/key\n\
                 Host unknown\nHostKeyAlias unknown\n\
                 Host *\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias server\nIdentityAgent none\n\
                 UserKnownHostsFile {root}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
            ),
        );
        // No password has this hash, yet sshd does not take the account for locked.
        scene.write("server/shadow", "root:none:1::::::\n");
        scene.write("server/start", START);
        let server = scene.start("unshare --mount sh server/start");
        server.await_log("Server listening");
        Self { server, scene }
    }

    /// The command line of a run that uses this server.
    pub fn line(&self, flags: &str) -> String {
        format!("fanpipe run --ssh 'ssh -F ssh_config' {flags}")
    }

    pub fn feed(&self, flags: &str, jobs: impl Into<Vec<u8>>) -> Tool {
        self.scene.feed(self.line(flags), jobs)
    }

    /// Adds to the client's configuration. These settings come first, so they win.
    pub fn configure(&self, settings: &str) {
        let rest = self.scene.read("ssh_config");
        self.scene.write("new_config", format!("{settings}\n{rest}"));
        fs::rename(self.scene.path("new_config"), self.scene.path("ssh_config")).unwrap();
    }

    /// Sets the password of root, which the server must have been told to accept, and returns it.
    pub fn set_password(&self) -> String {
        // It opens a root login on loopback while the test runs, so it must not be guessable.
        let password = fs::read_to_string("/proc/sys/kernel/random/uuid").unwrap();
        let hash = self.scene.feed("openssl passwd -6 -stdin", &*password).finish().exits(0).output;
        self.scene.write("server/shadow", format!("root:{}:1::::::\n", hash.trim()));
        password
    }

    pub fn log(&self) -> String {
        self.server.log()
    }

    /// Puts a shell script on the `PATH` of the hosts.
    pub fn install(&self, name: &str, script: &str) {
        let path = self.scene.path("bin").join(name);
        // Another test's fork could inherit the file while it is open here, and make it busy.
        self.scene.write("script", format!("#!/bin/sh\n{script}\n"));
        assert!(
            Command::new("cp")
                .arg(self.scene.path("script"))
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn logins(&self) -> usize {
        self.server.log().matches("Accepted publickey").count()
    }

    /// The names of the files in the hosts' cache folder.
    pub fn cached(&self) -> Vec<String> {
        let files = fs::read_dir(self.scene.path("home/.cache/fanpipe")).into_iter().flatten();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// The words of every process, on either side, that works in the scene's folder.
    pub fn process_words(&self) -> Vec<String> {
        let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
        let lines: String = processes
            .filter(|path| {
                fs::read_link(path.join("cwd")).is_ok_and(|cwd| cwd == self.scene.path(""))
            })
            .filter_map(|path| fs::read_to_string(path.join("cmdline")).ok())
            .collect();
        lines.split_terminator('\0').map(String::from).collect()
    }

    #[track_caller]
    pub fn await_nothing_left(&self) {
        eventually("the end of every process", || self.process_words().is_empty());
        // After a SIGKILL a watchdog removes these, and it works in another folder.
        let left = || self.scene.run("find . -type s -o -name 'fanpipe-run-*'").exits(0).output;
        eventually("the removal of every socket and folder", || left().is_empty());
    }
}
