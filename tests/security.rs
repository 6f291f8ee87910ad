//! Passwords and keys.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const MODES: [&str; 3] = ["plain", "pubsub", "reliable"];

/// For each unauthorised client: its flags, the message that it logs, and the one that the device
/// logs.
type Strangers<'a> = &'a [(&'a str, &'a str, &'a str)];

/// In every mode, authorised clients pass messages through a device, while unauthorised ones try to
/// connect to its input and its output.
fn only_members_take_part(prepare: fn(&Scene), server: &str, member: &str, strangers: Strangers) {
    for mode in MODES {
        let scene = Scene::in_mode(mode);
        prepare(&scene);
        let (device, input, output) = scene.device(server);
        let try_both_sides = |&(flags, says, device_says): &(&str, &str, &str)| {
            let writer = scene.start(format!("producer -c {input} --message forged {flags}"));
            let reader = scene.start(format!("consumer -c {output} {flags}"));
            writer.await_log(says);
            reader.await_log(says);
            device.await_log(device_says);
            [writer, reader]
        };
        let strangers: Vec<_> = strangers.iter().flat_map(try_both_sides).collect();

        let consumer = scene.start(format!("consumer -c {output} -n 100 {member}"));
        let producer = format!("producer -c {input} --wait-for 1 {member}");
        scene.feed(producer, numbers(0..100)).finish().exits(0);
        assert_eq!(consumer.finish().exits(0).output, numbers(0..100), "{mode}");
        assert!(strangers.iter().all(|stranger| stranger.output().is_empty()));
        assert!(!device.log().contains("sesame"));
    }
}

#[test]
fn a_password_keeps_strangers_out() {
    let prepare = |scene: &Scene| {
        scene.write("right", "open sesame");
        scene.write("saved-on-windows", "\u{feff}open sesame\r\n\r\n");
        scene.write("wrong", "shut sesame\n");
    };
    let strangers = [
        ("--password-file wrong", "does not accept our password", "its password is wrong"),
        ("", "give this tool --password-file", "it uses no password"),
    ];
    let (server, member) = ("--password-file right", "--password-file saved-on-windows");
    only_members_take_part(prepare, server, member, &strangers);
}

#[test]
fn a_tool_with_a_password_does_not_fall_back_to_a_peer_without() {
    let (scene, port) = (Scene::new(), free_port());
    scene.write("password", "sesame");
    let consumer = scene.start(format!("consumer -b {port}"));
    let mut producer = scene.command(&format!("producer -c {port} --message job"));
    let producer = Tool::start(producer.env("FANPIPE_PASSWORD_FILE", "password"));
    producer.await_log("it uses no password");
    assert_eq!(consumer.interrupt().output, "");
}

#[test]
fn reports_need_the_password_too_but_local_ones_do_not() {
    let (teacher, pupil, port) = (Scene::new(), Scene::new(), free_port());
    teacher.write("password", "sesame");
    pupil.write("password", "sesame");
    let top = teacher.start(format!("fanpipe top --json -b {port} --password-file password"));
    let _stranger = pupil.start(format!("consumer -b 0 --name eve --report {port}"));
    top.await_log("it uses no password");
    let _member =
        pupil.start(format!("consumer -b 0 --name ada --report {port} --password-file password"));
    let _local = teacher.start("consumer -b 0 --name bob");
    top.await_output("ada");
    top.await_output("bob");
    assert!(!top.output().contains("\"eve\""));
}

#[test]
fn a_bad_password_file_is_named_and_never_quoted() {
    let scene = Scene::new();
    for (text, cause) in [
        ("\n", "it is empty"),
        ("sesame\nsesame\n", "several lines"),
        ("sesame\0", "control code"),
        (&"sesame".repeat(50), "at most 255"),
    ] {
        scene.write("password", text);
        let ended = scene.run("consumer -b 0 --password-file password").exits(2).logs(cause);
        assert!(!ended.log.contains("sesame"));
    }
    scene.run("consumer -b 0 --password-file absent").exits(2).logs("--password-file absent");
}

#[test]
fn an_open_bind_beyond_loopback_warns_once() {
    let scene = Scene::new();
    scene.write("password", "sesame");
    for (flags, warnings) in [
        ("--in '*:0' --out '*:0'", 1),
        ("--in 0 --out ipc://out", 0),
        ("--in '*:0' --out 0 --password-file password", 0),
    ] {
        let log = scene.run(format!("device --idle-timeout 0s {flags}")).exits(0).log;
        assert_eq!(log.matches("anyone who can reach").count(), warnings, "{flags}");
    }
}

#[test]
fn a_message_of_the_largest_size_arrives_when_encrypted() {
    let (scene, port) = (Scene::new(), free_port());
    for name in ["hub", "ada"] {
        scene.run(format!("fanpipe keygen {name}")).exits(0);
    }
    let consumer = scene
        .start(format!("consumer -b {port} -n 1 --key hub --authorized-keys ada.pub -- wc -c"));
    let producer = format!("producer -c {port} --key ada --server-key hub.pub");
    scene.feed(producer, vec![b'x'; 64 << 20]).finish().exits(0);
    // The command gets the message with a newline.
    assert_eq!(consumer.finish().exits(0).output.trim(), ((64 << 20) + 1).to_string());
}

#[test]
fn keys_keep_strangers_out() {
    let scene = Scene::new();
    let prepare = |scene: &Scene| {
        for name in ["hub", "ada", "eve"] {
            scene.run(format!("fanpipe keygen {name}")).exits(0);
        }
        scene.write("members", format!("# the team\r\n\r\n{}", scene.read("ada.pub").trim()));
    };
    let strangers = [
        (
            "--key eve --server-key hub.pub",
            "it does not know our key",
            "is not in --authorized-keys",
        ),
        (
            "--key ada --server-key eve.pub",
            "--server-key is its public key",
            "expects another server",
        ),
        ("", "give this tool --password-file or --key", "it uses no key"),
    ];
    let (server, member) =
        ("--key hub --authorized-keys members", "--key ada --server-key hub.pub");
    only_members_take_part(prepare, server, member, &strangers);

    prepare(&scene);
    assert_eq!(scene.path("hub").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scene.write("torn", &scene.read("hub")[..30]);
    for (line, cause) in [
        ("fanpipe keygen hub", "exists already"),
        ("consumer -b 0 --key hub", "needs --authorized-keys"),
        ("consumer -c ipc://x --key hub", "needs --server-key"),
        ("consumer -b 0 --authorized-keys members", "needs a --key"),
        ("consumer -b 0 --key hub.pub", "without .pub"),
        ("consumer -b 0 --key torn", "line 1 is no key"),
        ("consumer -b 0 --key hub --authorized-keys ada", "holds a secret key"),
    ] {
        scene.run(line).exits(2).logs(cause);
    }
}
