//! The gateway, as pyzmq and browsers see it. The assertions are in `gateway.py` and
//! `gateway_page_*.py`.

use crate::browser::browser_tests;
use crate::script;
use crate::support::*;

#[test]
fn pyzmq_publishes_and_listens() {
    let (scene, [web, publish, subscribe]) = (Scene::new(), [(); 3].map(|()| free_port()));
    let uris = format!(
        "<publish-uri>{}</publish-uri><subscribe-uri>{}</subscribe-uri>",
        tcp(publish),
        tcp(subscribe)
    );
    let zmq = format!("<zmq><type>topic</type>{uris}</zmq>");
    scene.write(
        "config.xml",
        format!("<destination id='D'><properties>{zmq}</properties></destination>"),
    );
    scene.write("token", "sesame");
    let gateway = scene.start(format!("gateway config.xml --listen {web} --token-file token"));
    gateway.await_log("serving on");
    scene.run(format!("{} {web} {publish} {subscribe}", script("tests/peers/gateway.py"))).exits(0);
}

/// The script starts the gateway itself, since it must also stop and restart it.
fn passes(group: &str, browser: &str) {
    let gateway = shlex::try_quote(env!("CARGO_BIN_EXE_fanpipe-gateway")).unwrap();
    let ports = [(); 6].map(|()| free_port().to_string()).join(" ");
    let script = script("tests/peers/gateway_page.py");
    Scene::new().run(format!("{script} {group} {browser} {gateway} {ports}")).exits(0);
}

browser_tests! {
    passes:
    controls,
    list,
    messages,
    queues,
    screens,
    status,
}
