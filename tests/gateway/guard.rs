//! Access control: the checks of the origin, the host name and the token.

use super::*;

const UPGRADE: &str = "Connection: upgrade\r\nUpgrade: websocket\r\n";

fn chat(flags: &str) -> Gateway {
    let port = free_port();
    Gateway::start(destination("topic", port, port, ""), flags)
}

#[test]
fn a_foreign_origin_or_host_needs_its_flag() {
    let gateway = chat("--allow-origin https://App.example/ --allow-host hub.example");
    for (header, is_allowed) in [
        ("Origin: http://localhost", true),
        ("Origin: https://app.example", true),
        ("Host: HUB.example:80", true),
        ("Host: [::1]:80", true),
        ("Origin: http://localhost:3000", false),
        ("Origin: https://app.example.evil.example", false),
        ("Origin: null", false),
        ("Origin: é", false),
        ("Sec-Fetch-Site: cross-site", false),
        ("Host: evil.example\r\nOrigin: http://evil.example", false),
        ("Host: 192.0.2.1", false),
    ] {
        for (method, more) in [("POST", ""), ("GET", ""), ("GET", UPGRADE)] {
            let answer = gateway.request(
                &format!("{method} /destinations/D"),
                &format!("{header}\r\n{more}"),
                b"",
            );
            assert_eq!(answer.status != 403, is_allowed, "{method} with {header}");
        }
    }
    let preflight =
        gateway.request("OPTIONS /destinations/D", "Origin: https://app.example\r\n", b"");
    assert!(preflight.head.contains("access-control-allow-origin: https://app.example"));
}

#[test]
fn with_a_token_only_the_page_is_open() {
    let gateway = chat("--token-file token");
    for (start, header, status) in [
        ("GET /", "", 200),
        ("GET /destinations", "", 401),
        ("GET /destinations/D", UPGRADE, 401),
        ("POST /destinations/D?token=sesam", "", 401),
        ("POST /destinations/D", "Authorization: Bearer sesame\r\n", 202),
    ] {
        assert_eq!(gateway.request(start, header, b"").status, status, "{start}");
    }
    let mut socket = gateway.web_socket("?token=sesame");
    socket.send("1".into()).unwrap();
    assert!(!next_event(&mut socket).to_string().contains("sesame"));
    gateway.scene.run("gateway config.xml --listen '*:0'").exits(2).logs("needs a --token-file");
}
