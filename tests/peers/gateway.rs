//! The gateway, as pyzmq and browsers see it. The assertions are in `gateway.py` and
//! `gateway_page.py`.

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
fn passes(test: &str, browser: &str) {
    let gateway = shlex::try_quote(env!("CARGO_BIN_EXE_fanpipe-gateway")).unwrap();
    let ports = [(); 6].map(|()| free_port().to_string()).join(" ");
    let script = script("tests/peers/gateway_page.py");
    Scene::new().run(format!("{script} {test} {browser} {gateway} {ports}")).exits(0);
}

browser_tests! {
    passes:
    the_list_holds_still_while_it_is_read,
    the_choice_survives_a_request_for_the_token,
    a_queue_is_only_taken_after_a_warning,
    a_restart_never_leads_to_another_destination,
    the_list_matches_the_controls,
    it_reconnects_and_marks_the_gap,
    publishing_shows_progress_and_its_outcome,
    seven_tabs_can_watch_and_publish,
    what_is_published_appears_as_text,
    symbol_events_are_summarized,
    a_raw_destination_takes_plain_text,
    a_reload_keeps_the_choices,
    it_suits_a_thumb_and_a_keyboard,
    it_works_without_websockets,
    a_script_publishes_over_a_websocket,
}
