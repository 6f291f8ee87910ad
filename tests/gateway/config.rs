//! WebORB's configuration, as people save it.

use super::*;

fn weborb(port: u16) -> String {
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?>
<service id="message-service">
  <destination id="NotOurs"><properties><server><durable>true</durable></server></properties></destination>
  <!-- <destination id="Old"><properties><zmq/></properties></destination> -->
  <destination id=" D ">
    <properties>
      <server><durable>False</durable></server>
      <zmq>
        <publish-uri> tcp://127.0.0.1:{port} <!-- ours --></publish-uri>
        <subscribe-uri>tcp://localhost:{port}</subscribe-uri>
        <type>Topic</type>
        <serializer>weborb.util.io.Serializer</serializer>
        <message-factory>weborb.messaging.v3.zmq.DefaultMessageFactory</message-factory>
      </zmq>
      <message-service-handler>weborb.messaging.v3.zmq.ZMQServiceHandler</message-service-handler>
    </properties>
    <channels><channel ref="my-polling-amf"/></channels>
  </destination>
</service>"#
    )
}

#[test]
fn any_line_end_and_byte_order_mark_will_do() {
    let windows = || format!("\u{feff}{}\r\n\r\n", weborb(free_port()).replace('\n', "\r\n"));
    let utf16 = windows().encode_utf16().flat_map(u16::to_le_bytes).collect();
    for config in [weborb(free_port()).into_bytes(), windows().into_bytes(), utf16] {
        let listed = Gateway::start(config, "").request("GET /destinations", "", b"").text();
        let keys = r#""publish":true,"subscribe":true,"factory":"default","topics":[]"#;
        assert_eq!(listed, format!(r#"[{{"id":"D","type":"topic",{keys}}}]"#));
    }
}

#[test]
fn what_cannot_be_honoured_is_named_with_its_line() {
    let (scene, good) = (Scene::new(), weborb(free_port()));
    for (old, new, says) in [
        ("False", "true", "line 7: durable destinations are not supported"),
        (
            "weborb.util.io.Serializer",
            "my.Own",
            "line 12: <serializer> cannot be my.Own; choose from amf3, json",
        ),
        ("zmq.DefaultMessageFactory", "Own", "line 13: <message-factory> cannot be"),
        ("zmq.ZMQServiceHandler", "Own", "line 15: <message-service-handler> cannot be"),
        ("<type>Topic</type>", "", "line 8: give a <type>"),
        ("<type>Topic</type>", "<type>topic</type><type>queue</type>", "given twice"),
        ("subscribe-uri", "subscribe-url", "line 10: <subscribe-url> is no setting"),
        ("tcp://localhost", "pgm://localhost", "line 10: pgm:// is not supported"),
        (
            "<service id",
            "<!DOCTYPE s [<!ENTITY e SYSTEM 'token'>]><service id",
            "DOCTYPE is not supported",
        ),
        ("properties>", "props>", "line 8: <zmq> belongs in"),
        ("</service>", "", "not well-formed"),
        ("zmq>", "jms>", "no <destination> with"),
    ] {
        scene.write("config.xml", good.replace(old, new));
        scene.run("gateway config.xml --listen 0").exits(2).logs(says);
    }
}

/// Two-way topics, the last of which is `D` and subscribes to `port`.
fn topics(count: usize, port: u16) -> String {
    let others = (1..count).map(|n| {
        let uris = format!(
            "<publish-uri>ipc://out{n}</publish-uri><subscribe-uri>ipc://in{n}</subscribe-uri>"
        );
        destination("topic", 0, 0, &uris).replace("'D'", &format!("'D{n}'"))
    });
    let last = destination("topic", free_port(), port, "");
    format!("<service>{}{last}</service>", String::from_iter(others))
}

#[test]
fn the_most_destinations_that_are_allowed_work() {
    let port = free_port();
    let gateway = Gateway::start(topics(200, port), "");
    let mut stream = gateway.subscribe("");
    let _sender = gateway.scene.feed(format!("producer -m pubsub -b {port} --wait-for 1"), "hi\n");
    assert_eq!(stream.next_event()["frames"][0], "hi");

    gateway.scene.write("more.xml", topics(201, port));
    gateway.scene.run("gateway more.xml --listen 0").exits(2).logs("over 200 destinations");
}

#[test]
fn too_few_open_files_for_the_destinations_are_named() {
    let scene = Scene::new();
    scene.write("config.xml", topics(200, free_port()));
    let gateway = scene.start_under("prlimit --nofile=1024", "gateway config.xml --listen 0");
    gateway.finish().exits(2).logs("limit of 1024 open files").logs("raise `ulimit -n`");
}

#[test]
fn a_consumer_too_may_have_more_endpoints_than_the_usual_limits_allow() {
    let scene = Scene::new();
    let endpoints = String::from_iter((0..400).map(|n| format!(" -c ipc://{n}")));
    let consumer =
        scene.start_under("prlimit --nofile=1024:4096", &format!("consumer -n 1{endpoints}"));
    let _producer = scene.feed("producer -b ipc://399", "job\n");
    assert_eq!(consumer.finish().exits(0).output, "job\n");
}
