//! Binding and connecting.

use crate::support::*;

fn passes_a_message(scene: &Scene, consumer: &str, producer: &str) {
    let consumer = scene.start(format!("consumer {consumer} -n 1"));
    scene.run(format!("producer {producer} --message hello")).exits(0);
    assert_eq!(consumer.finish().exits(0).output, "hello\n");
}

#[test]
fn either_side_binds_any_kind_of_address() {
    let scene = Scene::new();
    for (bind, connect) in [
        ("PORT", "127.0.0.1:PORT"),
        ("localhost:PORT", "tcp://localhost:PORT"),
        ("[::1]:PORT", "[::1]:PORT"),
        ("PORT", "tcp://0.0.0.0:PORT"),
        ("*:PORT", "PORT"),
        ("*:PORT", "[::1]:PORT"),
        ("ipc://socket", "ipc://socket"),
    ] {
        // Containers often have no IPv6.
        if connect.contains("::1") && std::net::TcpListener::bind("[::1]:0").is_err() {
            let notice = format!("NOT TESTED, for want of IPv6: {bind}, {connect}\n");
            std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
            continue;
        }
        let port = free_port().to_string();
        let bind = format!("-b {}", bind.replace("PORT", &port));
        let connect = format!("-c {}", connect.replace("PORT", &port));
        passes_a_message(&scene, &bind, &connect);
        passes_a_message(&scene, &connect, &bind);
    }
    assert!(!scene.path("socket").exists(), "the socket file is removed");
}

#[test]
fn port_zero_picks_a_free_port_and_names_it() {
    let scene = Scene::new();
    let consumer = scene.start("consumer -b 0 -n 1");
    consumer.await_log("(plain)");
    let log = consumer.log();
    let address = log.split(' ').find(|word| word.starts_with("tcp://")).unwrap();
    scene.run(format!("producer -c {address} --message hello")).exits(0);
    assert_eq!(consumer.finish().output, "hello\n");
}

#[test]
fn a_second_bind_fails_and_leaves_the_first_alone() {
    for endpoint in [free_port().to_string(), "ipc://socket".into()] {
        let scene = Scene::new();
        let first = scene.start(format!("consumer -b {endpoint} -n 1"));
        first.await_log("listening");
        scene.run(format!("consumer -b {endpoint}")).exits(2).logs("already in use");
        scene.run(format!("producer -c {endpoint} --message hello")).exits(0);
        assert_eq!(first.finish().exits(0).output, "hello\n");
    }
}

#[test]
fn a_file_at_an_ipc_path_is_untouched() {
    let scene = Scene::new();
    scene.write("thesis", "years of work");
    scene.run("consumer -b ipc://thesis").exits(2).logs("is not a socket");
    scene.run("consumer -b ipc://thesis/below").exits(2).logs("Not a directory");
    scene.run("consumer -b ipc://nowhere/socket").exits(2).logs("No such file");
    assert_eq!(scene.read("thesis"), "years of work");
}

#[test]
fn a_socket_left_by_sigkill_is_taken_over() {
    let scene = Scene::new();
    scene.start("consumer -b ipc://socket").await_log("listening");
    assert!(scene.path("socket").exists());
    passes_a_message(&scene, "-b ipc://socket", "-c ipc://socket");
}

#[test]
fn a_lonely_binder_says_how_to_reach_it() {
    let (scene, port) = (Scene::in_mode("pubsub"), free_port());
    let consumer = scene.start(format!("consumer -b {port}"));
    consumer.await_log("loopback only");
    consumer.await_log(&format!("`fanpipe-producer -m pubsub -c {port}`"));
}

#[test]
fn connect_timeout_gives_up() {
    let (scene, port) = (Scene::new(), free_port());
    let gave_up = |line: String| {
        scene
            .run(line + " --connect-timeout 200ms")
            .exits(1)
            .logs("gave up after 200ms waiting for")
    };
    gave_up(format!("producer -c {port} --message hello")).counts("0 sent, 1 left");
    gave_up(format!("consumer -c {port}"));
    gave_up("device --in 0 --out 0".into());
}
