//! A real Prometheus scrapes `fanpipe top --metrics`, with the settings and the alerts in the docs.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

/// The block of YAML in the docs that begins with `start`.
fn documented(start: &str) -> &'static str {
    let mut blocks = include_str!("../../docs/operating/top.md").split("```yaml\n");
    blocks.find(|block| block.starts_with(start)).unwrap().split("```").next().unwrap()
}

fn scrape(port: u16) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(b"GET /metrics?token=sesame HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

#[test]
fn each_alert_in_the_docs_fires_for_its_cause_and_then_clears() {
    let scene = Scene::in_default_mode();
    let (metrics, web, stuck) = (free_port(), free_port(), free_port());
    scene.write("token", "sesame\n");
    let settings = documented("rule_files").replace("hub:9996", &format!("127.0.0.1:{metrics}"));
    let quickly = "global: { scrape_interval: 1s, evaluation_interval: 1s }\n";
    scene.write("prometheus.yml", settings + quickly);
    scene.write("fanpipe-alerts.yml", documented("groups"));
    scene.run("promtool check config prometheus.yml").exits(0);
    scene
        .write("fanpipe-alerts.yml", documented("groups").replace("5m", "1s").replace("3600", "1"));
    let _prometheus = scene.start(format!(
        "prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:{web}"
    ));
    let _top = scene.start(format!("fanpipe top --metrics {metrics} --token-file token"));

    let (_device, input, output) = scene.device("--name full --spool spool --spool-max 1MiB");
    let jobs = format!("{}\n", "x".repeat(10_000)).repeat(90);
    scene.feed(format!("producer -c {input}"), jobs).finish().exits(0);
    let hold = "sh -c 'until [ -e go ]; do sleep 0.1; done'";
    let _worker = scene.start(format!(r#"consumer -b {stuck} --name 'a "slow\ one' -- {hold}"#));
    let _producer = scene.feed(format!("producer -c {stuck}"), "secret\n");

    let await_count = |query: &str, count: usize| {
        let line =
            format!("promtool query instant http://127.0.0.1:{web} 'count({query}) or vector(0)'");
        eventually(query, || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            scene.run(&line).output.contains(&format!("=> {count} @"))
        });
    };
    await_count(r#"ALERTS{alertstate="firing",alertname="FanpipeNoWorker",name="full"}"#, 1);
    await_count(r#"ALERTS{alertstate="firing",alertname="FanpipeSpoolNearlyFull",name="full"}"#, 1);
    await_count(
        r#"ALERTS{alertstate="firing",alertname="FanpipeStuckJob",name="a \"slow\\ one"}"#,
        1,
    );
    await_count("ALERTS", 3);
    let text = scrape(metrics);
    assert!(!text.contains("secret"), "{text}");
    scene.feed("promtool check metrics", text).finish().exits(0);

    scene.write("go", "");
    let _consumer = scene.start(format!("consumer -c {output}"));
    await_count(r#"fanpipe_jobs_total{name="full",outcome="done"} == 90"#, 1);
    await_count("ALERTS", 0);
}
