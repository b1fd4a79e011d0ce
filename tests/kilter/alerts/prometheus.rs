//! Against the real Prometheus and Alertmanager.

use std::process::{Command, Stdio};

use serde_json::json;

use super::*;
use crate::support::project;
use crate::support::ssh_lab::output_of;

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn serve(home: &Home, line: &str, address: &str) -> Running {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).arg(format!("--web.listen-address={address}")).current_dir(home.path(""));
    let running = Running(command.env_clear().stderr(Stdio::null()).spawn().unwrap());
    until(line, || get(address, "/-/healthy").is_some());
    running
}

fn ask(address: &str, path: &str) -> Value {
    get(address, path).and_then(|body| serde_json::from_str(&body).ok()).unwrap_or_default()
}

#[test]
#[ignore = "needs prometheus-alertmanager"]
fn alertmanager_fires_silences_and_resolves_a_problem() {
    let (home, address, hook) = (Home::new(), free_address(), Hook::new(|_| 200));
    let route = json!({"receiver": "hook", "group_by": ["problem"], "group_wait": "0s", "group_interval": "1s"});
    let receiver =
        json!({"name": "hook", "webhook_configs": [{"url": format!("http://{}/", hook.address)}]});
    home.write("alertmanager.yml", json!({"route": route, "receivers": [receiver]}).to_string());
    let ids = open_problems(&home);
    let _watcher = watcher(&home, &format!("--alertmanager http://{address}/"));
    until("the first failure", || home.read("err").contains("cannot tell alertmanager"));
    let line = "/usr/bin/prometheus-alertmanager --config.file=alertmanager.yml --storage.path=data --cluster.listen-address=";
    let _server = serve(&home, line, &address);

    let state = |id: &str| {
        let alerts = ask(&address, "/api/v2/alerts");
        let alert = alerts.as_array()?.iter().find(|it| it["labels"]["problem"] == id)?;
        Some(alert["status"]["state"].as_str()?.to_owned())
    };
    let was_sent = |id: &str, status: &str| {
        let mut sent = Vec::from_iter(
            hook.bodies().lines().map(|it| serde_json::from_str::<Value>(it).unwrap()),
        )
        .into_iter();
        sent.any(|it| it["groupLabels"]["problem"] == id && it["status"] == status)
    };
    until("the alerts", || ids.iter().all(|id| was_sent(id, "firing")));
    let [silenced, closed, ..] = &ids[..] else { panic!("{ids:?}") };
    home.kilter(&format!("silence {silenced} {DEMO} --note parts")).exits(0);
    home.kilter(&format!("close {closed} {DEMO} --note retired")).exits(0);
    until("the silence", || state(silenced).as_deref() == Some("suppressed"));
    until("the end", || state(closed).is_none() && was_sent(closed, "resolved"));
    home.kilter(&format!("ack {silenced} {DEMO} --note 'page again'")).exits(0);
    until("the end of the silence", || state(silenced).as_deref() == Some("active"));
    assert!(!was_sent(silenced, "resolved"), "a silence is no all-clear");
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_the_problems_and_alerts_on_a_dead_watcher() {
    let (home, address) = (Home::new(), free_address());
    let ids = open_problems(&home);
    let (watcher, target) = watcher(&home, "");
    let rules = project("packaging/kilter.rules.yml");
    let job = json!({"job_name": "kilter", "static_configs": [{"targets": [target]}]});
    let every = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
    home.write(
        "prometheus.yml",
        json!({"global": every, "rule_files": [rules], "scrape_configs": [job]}).to_string(),
    );
    let _server = serve(
        &home,
        "/usr/bin/prometheus --config.file=prometheus.yml --storage.tsdb.path=data",
        &address,
    );

    let has = |path: &str, words: &str| ask(&address, path)["data"].to_string().contains(words);
    until("a temperature", || {
        has("/api/v1/query?query=kilter_node_temperature_celsius", "\"node\":\"cn01\"")
    });
    until("the problems' alerts", || ids.iter().all(|id| has("/api/v1/alerts", id)));
    let page = File::open(home.write("page", get(&target, "/metrics").unwrap())).unwrap();
    output_of(Command::new("promtool").args(["check", "metrics"]).stdin(page));
    // Before its first scrape, Prometheus had not heard of the watcher either.
    until("the watcher to be seen", || !has("/api/v1/alerts", "KilterWatcherDown"));
    drop(watcher);
    until("the alert", || has("/api/v1/alerts", "KilterWatcherDown"));
}
