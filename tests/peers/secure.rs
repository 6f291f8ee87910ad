//! pyzmq as a server and as a client, with a password and with keys.

use crate::script;
use crate::support::*;

fn passes_through_pyzmq(scene: &Scene, peer: &str, client: &str, server: &str) {
    let (input, output) = (free_port(), free_port());
    let script = script("tests/peers/secure.py");
    let _peer = scene.start(format!("{script} {peer} {} {}", tcp(input), tcp(output)));
    let _producer = scene.start(format!("producer -c {input} --message hello {client}"));
    assert_eq!(scene.run(format!("consumer -b {output} -n 1 {server}")).exits(0).output, "hello\n");
}

#[test]
fn with_a_password() {
    let (scene, flags) = (Scene::new(), "--password-file password");
    scene.write("password", "sesame\n");
    passes_through_pyzmq(&scene, "plain password", flags, flags);
}

#[test]
fn with_keys() {
    let scene = Scene::new();
    scene.run("fanpipe keygen python").exits(0);
    scene.run("fanpipe keygen us").exits(0);
    let client = "--key us --server-key python.pub";
    passes_through_pyzmq(
        &scene,
        "curve python us.pub",
        client,
        "--key us --authorized-keys python.pub",
    );
}
