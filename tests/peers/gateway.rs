//! The gateway, as pyzmq and Chromium see it. The assertions are in `gateway.py`.

use crate::script;
use crate::support::*;

fn passes(part: &str) {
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
    scene
        .run(format!("{} {part} {web} {publish} {subscribe}", script("tests/peers/gateway.py")))
        .exits(0);
}

#[test]
fn pyzmq_publishes_and_listens() {
    passes("zeromq");
}

#[test]
fn the_page_works_in_chromium() {
    passes("page");
}
