//! The gateway behind a real nginx, with the settings in the docs.

use std::net::TcpStream;

use tungstenite::WebSocket;
use tungstenite::client::IntoClientRequest;

use crate::support::*;

const TOKEN: &str = "-H 'Authorization: Bearer sesame'";

/// nginx takes TLS on `secure`, and also plain HTTP on `plain`, since our WebSocket client has no TLS.
struct Site {
    scene: Scene,
    secure: u16,
    plain: u16,
    _tools: [Tool; 2],
}

/// The text of the docs between `start` and `end`.
fn documented(start: &str, end: &str) -> &'static str {
    let (_, rest) = include_str!("../../docs/feeds/gateway.md").split_once(start).unwrap();
    rest.split_once(end).unwrap().0
}

impl Site {
    fn start(server: &str) -> Self {
        let (scene, [web, zmq, secure, plain]) = (Scene::new(), [(); 4].map(|()| free_port()));
        let uris =
            format!("<publish-uri>{0}</publish-uri><subscribe-uri>{0}</subscribe-uri>", tcp(zmq));
        let zmq = format!("<zmq><type>topic</type><serializer>json</serializer>{uris}</zmq>");
        scene.write(
            "config.xml",
            format!("<destination id='D'><properties>{zmq}</properties></destination>"),
        );
        scene.write("token", "sesame\n");
        let flags = documented("fanpipe-gateway messaging-config.xml --token-file", "\n");
        let gateway =
            scene.start(format!("gateway config.xml --listen {web} --token-file {flags}"));
        gateway.await_log("serving on");

        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout gateway.key";
        scene
            .run(format!("openssl req -x509 {key} -subj /CN=gateway.example -out gateway.crt"))
            .exits(0);
        let server = server
            .replace(
                "listen 443 ssl;",
                &format!("listen 127.0.0.1:{secure} ssl; listen 127.0.0.1:{plain};"),
            )
            .replace("127.0.0.1:8080;", &format!("127.0.0.1:{web};"))
            .replace("/etc/nginx/", "");
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let alone = "daemon off; master_process off; pid nginx.pid; events {}";
        scene.write("nginx.conf", format!("{alone} http {{ access_log off; {folders}\n{server}}}"));
        let nginx =
            scene.start(format!("nginx -e stderr -p {} -c nginx.conf", scene.path("").display()));
        eventually("nginx listens", || TcpStream::connect(("127.0.0.1", plain)).is_ok());
        Self { scene, secure, plain, _tools: [gateway, nginx] }
    }

    fn as_documented() -> Self {
        Self::start(documented("```nginx\n", "```"))
    }

    fn curl(&self, flags: &str) -> Tool {
        let site = format!("gateway.example:{}", self.secure);
        let route = format!("--noproxy '*' --resolve {site}:127.0.0.1 --cacert gateway.crt");
        self.scene.start(format!("curl -sSN {route} {flags} https://{site}/destinations/D"))
    }

    fn status(&self, flags: &str) -> String {
        self.curl(&format!("-o /dev/null -w %{{http_code}} {flags}")).finish().exits(0).output
    }

    #[track_caller]
    fn publish(&self, json: &str) {
        assert_eq!(self.status(&format!("{TOKEN} --json '{json}'")), "202");
    }

    fn web_socket(&self, query: &str, origin: &str) -> Option<WebSocket<TcpStream>> {
        let address = format!("ws://gateway.example:{}/destinations/D{query}", self.plain);
        let mut request = address.into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        let stream = TcpStream::connect(("127.0.0.1", self.plain)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        tungstenite::client(request, stream).ok().map(|(socket, _)| socket)
    }
}

#[test]
fn events_arrive_at_once_and_can_be_resumed() {
    let site = Site::as_documented();
    let subscriber = site.curl(TOKEN);
    subscriber.await_output(": subscribed");
    site.publish("1");
    subscriber.await_output(r#""value":1}"#);
    // curl would inherit an ignored SIGINT from a suite that runs in the background.
    subscriber.signal(Signal::TERM);
    let events = subscriber.finish().output;
    let id = events.lines().rev().find_map(|line| line.strip_prefix("id: ")).unwrap();

    site.publish("2");
    let subscriber = site.curl(&format!("{TOKEN} -H 'Last-Event-ID: {id}'"));
    subscriber.await_output(r#""value":2}"#);
    assert_eq!(subscriber.output().matches("data: ").count(), 1);
}

#[test]
fn a_web_socket_publishes_and_subscribes() {
    let site = Site::as_documented();
    let own = format!("http://gateway.example:{}", site.plain);
    assert!(site.web_socket("?token=guess", &own).is_none());
    assert!(site.web_socket("?token=sesame", "https://other.example").is_none());
    let mut socket = site.web_socket("?token=sesame", &own).unwrap();
    socket.send("7".into()).unwrap();
    let event = std::iter::repeat_with(|| socket.read().unwrap()).find(|frame| frame.is_text());
    assert_eq!(event.unwrap(), r#"{"topic":"","properties":{},"value":7}"#.into());
}

#[test]
fn the_gateway_still_decides_who_may_publish_and_how_much() {
    let site = Site::as_documented();
    site.scene.write("largest", vec![b'x'; 1 << 20]);
    site.scene.write("larger", vec![b'x'; (1 << 20) + 1]);
    for (flags, status) in [
        ("-d job".into(), "401"),
        ("-d job -H 'Authorization: Bearer guess'".into(), "401"),
        (format!("{TOKEN} -d job -H 'Origin: https://gateway.example:{}'", site.secure), "202"),
        (format!("{TOKEN} -d job -H 'Origin: https://other.example'"), "403"),
        (format!("{TOKEN} -d job -H 'Host: other.example'"), "403"),
        (format!("{TOKEN} --data-binary @largest"), "202"),
        (format!("{TOKEN} --data-binary @larger"), "413"),
    ] {
        assert_eq!(site.status(&flags), status, "{flags}");
    }
}

/// nginx's own manual gives two ways to set `Connection` for WebSockets.
#[test]
fn events_also_pass_if_the_connection_header_comes_from_a_map() {
    let server = documented("```nginx\n", "```");
    assert!(server.contains("Connection upgrade;"));
    let map = "map $http_upgrade $connection_upgrade { default upgrade; '' close; }";
    let site = Site::start(&format!(
        "{map} {}",
        server.replace("Connection upgrade;", "Connection $connection_upgrade;")
    ));
    let subscriber = site.curl(TOKEN);
    subscriber.await_output(": subscribed");
    site.publish("1");
    subscriber.await_output(r#""value":1}"#);
}
