//! The HTTP server: its addresses, its headers, and what it does about too many clients.

use super::*;

fn chat() -> String {
    let port = free_port();
    destination("topic", port, port, "")
}

/// Starts a gateway through `wrapper`, with a token file that is not ASCII.
fn start_under(wrapper: &str, host: &str, flags: &str) -> Gateway {
    let (scene, port) = (Scene::new(), free_port());
    scene.write("config.xml", chat());
    scene.write("token", "sésame 鍵\n");
    let line = format!("gateway config.xml --listen '{host}:{port}' {flags}");
    let tool = scene.start_under(wrapper, &line);
    tool.await_log("serving on");
    Gateway { scene, tool, port }
}

#[test]
fn a_star_takes_ipv6_too_if_the_machine_has_it() {
    let gateway = start_under("env", "*", "--token-file token");
    assert_eq!(gateway.request("GET /", "", b"").status, 200);
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    assert_eq!(TcpStream::connect(("::1", gateway.port)).is_ok(), has_ipv6);
}

#[test]
fn a_token_need_not_be_ascii() {
    let gateway = start_under("env", "127.0.0.1", "--token-file token");
    gateway.post("", "Authorization: Bearer sésame 鍵\r\n", "");
    gateway.post("?token=s%C3%A9same%20%E9%8D%B5", "", "");
    let wrong = gateway.request("GET /destinations", "Authorization: Bearer sèsame 鍵\r\n", b"");
    assert_eq!(wrong.status, 401);
}

#[test]
fn an_allowed_origin_may_name_its_default_port() {
    let flags = "--allow-origin https://a.example:443 --allow-origin http://b.example:80/ \
                 --allow-origin http://c.example:443";
    let gateway = Gateway::start(chat(), flags);
    for (origin, status) in [
        ("https://a.example", 200),
        ("http://b.example", 200),
        ("http://c.example:443", 200),
        ("http://a.example", 403),
        ("http://c.example", 403),
    ] {
        let answer = gateway.request("GET /destinations", &format!("Origin: {origin}\r\n"), b"");
        assert_eq!(answer.status, status, "{origin}");
        assert!(answer.head.contains("referrer-policy: no-referrer"));
    }
}

#[test]
fn every_405_says_what_is_allowed() {
    let publishing = Gateway::start(destination("topic", free_port(), 0, ""), "");
    let subscribing = Gateway::start(destination("topic", 0, free_port(), ""), "");
    let both = Gateway::start(chat(), "");
    for (gateway, start, allowed) in [
        (&publishing, "GET /destinations/D", "POST"),
        (&publishing, "HEAD /destinations/D", "POST"),
        (&publishing, "PUT /destinations/D", "POST"),
        (&subscribing, "POST /destinations/D", "GET,HEAD"),
        (&subscribing, "PUT /destinations/D", "GET,HEAD"),
        (&both, "PUT /destinations/D", "GET,HEAD,POST"),
        (&both, "POST /destinations", "GET,HEAD"),
    ] {
        let Answer { status, head, .. } = gateway.request(start, "", b"");
        assert!(
            status == 405 && head.contains(&format!("allow: {allowed}\r\n")),
            "{start}: {head}"
        );
    }
}

#[test]
fn silent_clients_lock_out_neither_the_web_nor_zeromq() {
    let gateway = start_under("prlimit --nofile=128", "127.0.0.1", "");
    let mut subscriber = gateway.subscribe("");
    let _silent = [(); 200].map(|()| gateway.connect());
    gateway.post("", JSON, "1");
    assert_eq!(subscriber.next_event()["value"], 1);
    assert!(open_files(&gateway) < 110);
}

#[test]
fn a_thousand_subscribers_fit_and_leave_room_for_a_publisher() {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.current.map(|now| now.max(4096));
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let gateway = start_under("prlimit --nofile=1500", "127.0.0.1", "");
    let mut subscribers = Vec::from_iter((0..1000).map(|_| gateway.subscribe("")));
    assert_eq!(gateway.request("GET /destinations/D", "", b"").status, 503);
    gateway.post("", JSON, "1");
    subscribers.iter_mut().for_each(|each| assert_eq!(each.next_event()["value"], 1));
}

#[test]
fn a_dropped_event_stream_loses_its_socket_without_reading_again() {
    let gateway = Gateway::start(chat(), "");
    let before = open_files(&gateway);
    let (_stuck, mut quick) = (gateway.subscribe(""), gateway.subscribe(""));
    while !gateway.tool.log().contains("dropped a subscriber") {
        gateway.post("", "", "x".repeat(500_000));
        quick.next_event();
    }
    drop(quick);
    eventually("the socket is closed", || open_files(&gateway) <= before);
}

#[test]
fn a_client_that_closes_its_side_after_a_request_is_served() {
    let gateway = Gateway::start(chat(), "");
    let mut subscriber = gateway.subscribe("");
    let mut send = |announced: usize, body: &str| {
        let mut stream = gateway.connect();
        let head = format!(
            "POST /destinations/D HTTP/1.1\r\nHost: localhost\r\nContent-Length: {announced}"
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let is_accepted = std::io::read_to_string(stream).unwrap().starts_with("HTTP/1.1 202");
        assert!(!is_accepted || subscriber.next_event()["frames"][0] == body);
        is_accepted
    };
    assert!(!send(100, "cut short"));
    assert!((10..60).all(|number| send(2, &number.to_string())));
    assert!(send(500_000, &"x".repeat(500_000)));
}

fn open_files(gateway: &Gateway) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", gateway.tool.pid())).unwrap().count()
}
