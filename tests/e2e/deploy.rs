//! The daemon does what the files in deploy/ rely on.

use std::collections::BTreeSet;
use std::os::unix::net::UnixDatagram;

use serde_json::json;

use crate::support::*;

const ROWS: &str = "SELECT id, to_jsonb(lamp) FROM lamp";

fn lamps(label: &str) -> Case {
    let case = Case::new(label);
    case.sql(
        "CREATE TABLE lamp (id int PRIMARY KEY, lit boolean); INSERT INTO lamp VALUES (1, true)",
    );
    case.nodes(json!({"table": "lamp"}));
    case
}

/// Gives later commands a listener of their own, and returns a client for it.
fn listen(case: &Case) -> Engine {
    let address = format!("127.0.0.1:{}", free_port());
    case.set_env("PG2SEARCH_LISTEN", &address);
    Engine::new(&format!("http://{address}"))
}

fn fetch(listener: &Engine, path: &str) -> String {
    eventually(&format!("{path} answers"), || {
        let mut reply = ureq::get(format!("{}{path}", listener.url()))
            .call()
            .map_err(|error| error.to_string())?;
        Ok(reply.body_mut().read_to_string().unwrap())
    })
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words
        .filter(|word| word.starts_with("pg2search_"))
        .collect()
}

#[test]
fn every_metric_of_the_dashboard_and_the_alerts_is_served() {
    let case = lamps("metrics");
    let listener = listen(&case);
    let daemon = case.daemon();
    case.sql("UPDATE lamp SET lit = false");
    case.expect(ROWS);

    let dashboard = include_str!("../../deploy/monitoring/dashboard.json");
    let alerts = include_str!("../../deploy/monitoring/alerts.yml");
    serde_json::from_str::<serde_json::Value>(dashboard).unwrap();
    for named in [metric_names(dashboard), metric_names(alerts)] {
        assert!(named.len() > 5, "{named:?}");
        eventually("a sample of each metric", || {
            let page = fetch(&listener, "/metrics");
            let samples = page
                .lines()
                .filter(|line| !line.starts_with('#') && line.contains("database=\""));
            let served: BTreeSet<_> = samples.flat_map(metric_names).collect();
            let missing: Vec<_> = named.difference(&served).collect();
            missing
                .is_empty()
                .then_some(())
                .ok_or(format!("{missing:?}"))
        });
    }
    daemon.stop();
}

/// A rolling update waits for the new pod, which stands by until the old one is gone.
#[test]
fn the_active_process_and_a_standby_both_pass_the_probes() {
    let case = lamps("probes");
    let probe = |listener: Engine| {
        fetch(&listener, "/healthz");
        fetch(&listener, "/readyz");
        case.run_exactly(&["health"]).succeeds();
    };
    let listener = listen(&case);
    let active = case.daemon();
    probe(listener);

    let listener = listen(&case);
    let standby = case.start(&["run", "--watch"]);
    probe(listener);

    active.stop();
    case.sql("INSERT INTO lamp VALUES (2, false)");
    case.expect(ROWS);
    standby.stop();
    case.run_exactly(&["health"]).exits(1);
}

#[test]
fn systemd_is_told_of_readiness_and_its_watchdog_is_fed() {
    let case = lamps("notify");
    case.set_env("WATCHDOG_USEC", "1000000");
    let daemons = ["active", "standby"].map(|role| {
        let path = case.folder().join(role);
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_nonblocking(true).unwrap();
        case.set_env("NOTIFY_SOCKET", path.to_str().unwrap());
        let daemon = case.start(&["run"]);
        let (mut heard, mut message) = (String::new(), [0; 4096]);
        wait_until(&format!("READY and two WATCHDOGs from the {role}"), || {
            while let Ok(length) = socket.recv(&mut message) {
                heard += std::str::from_utf8(&message[..length]).unwrap();
            }
            heard.contains("READY=1") && heard.matches("WATCHDOG=1").count() >= 2
        });
        daemon
    });
    for daemon in daemons.iter().rev() {
        daemon.stop();
    }
}

/// The kubelet updates a mounted ConfigMap by swapping a symbolic link above the file.
#[test]
fn watch_notices_an_updated_config_map() {
    use std::os::unix::fs::symlink;

    let case = lamps("config_map");
    let folder = case.folder();
    let publish = |version: &str, column: &str| {
        let entry = json!({"database": case.name, "nodes": {"table": "lamp", "columns": [column]}});
        case.write(
            &format!("{version}/schema.json"),
            json!([entry]).to_string(),
        );
        symlink(version, folder.join("..data_tmp")).unwrap();
        std::fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    };
    publish("..first", "id");
    std::fs::remove_file(folder.join("schema.json")).unwrap();
    symlink("..data/schema.json", folder.join("schema.json")).unwrap();

    let daemon = case.start(&["run", "--watch"]);
    case.expect("SELECT id, jsonb_build_object('id', id) FROM lamp");
    publish("..second", "lit");
    case.expect("SELECT id, jsonb_build_object('lit', lit) FROM lamp");
    daemon.stop();
}
