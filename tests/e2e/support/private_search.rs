//! An OpenSearch cluster that one test may kill. Each node takes many seconds to start.

use std::fs::OpenOptions;
use std::process::{Child, Stdio};

use serde_json::Value;

use super::Engine;
use super::servers::{ServerFolder, free_port, script_function};
use super::wait::{patience, within};

const JAVA_OPTIONS: &str =
    "-Xms384m -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-AlwaysPreTouch";

/// Only node 0 can manage the cluster, so the cluster outlives any other node.
pub struct PrivateSearch {
    nodes: Vec<Node>,
}

struct Node {
    process: Option<Child>,
    folder: ServerFolder,
    http_port: u16,
    transport_port: u16,
}

impl PrivateSearch {
    pub fn start(size: usize) -> Self {
        let node = |_| Node {
            process: None,
            folder: ServerFolder::create(),
            http_port: free_port(),
            transport_port: free_port(),
        };
        let mut cluster = Self {
            nodes: (0..size).map(node).collect(),
        };
        (0..size).for_each(|number| cluster.spawn(number));
        cluster.wait_for_nodes();
        cluster
    }

    pub fn url(&self, node: usize) -> String {
        format!("http://127.0.0.1:{}", self.nodes[node].http_port)
    }

    /// Sends the node SIGKILL.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node].kill();
    }

    /// Starts a killed node on its old data and ports.
    pub fn resume(&mut self, node: usize) {
        self.spawn(node);
        self.wait_for_nodes();
    }

    fn spawn(&mut self, number: usize) {
        let manager = self.nodes[0].transport_port;
        let node = &mut self.nodes[number];
        let roles = if number == 0 {
            "cluster_manager,data,ingest"
        } else {
            "data,ingest"
        };
        let log = OpenOptions::new()
            .create(true)
            .append(true)
            .open(node.folder.log())
            .unwrap();
        let mut command = script_function("search_exec");
        command.arg(node.folder.path()).args([
            format!("-Enode.name=node{number}"),
            format!("-Enode.roles={roles}"),
            format!("-Ehttp.port={}", node.http_port),
            format!("-Etransport.port={}", node.transport_port),
            format!("-Ediscovery.seed_hosts=127.0.0.1:{manager}"),
            // Its log is shown when a test fails, so keep the start-up chatter out of it.
            "-Elogger.org.opensearch.transport.grpc=warn".to_owned(),
            "-Ecluster.initial_cluster_manager_nodes=node0".to_owned(),
        ]);
        command
            .env("SERVERS_JAVA_OPTS", JAVA_OPTIONS)
            .stdin(Stdio::null());
        node.process = Some(
            command
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    fn wait_for_nodes(&mut self) {
        let count = self.nodes.len();
        let health =
            format!("/_cluster/health?wait_for_status=yellow&wait_for_nodes={count}&timeout=2s");
        for number in 0..count {
            let engine = Engine::new(&self.url(number));
            let process = self.nodes[number].process.as_mut().unwrap();
            within(5 * patience(), "the private cluster is up", || {
                assert!(
                    process.try_wait().unwrap().is_none(),
                    "node {number} exited"
                );
                engine.try_send("GET", &health, &Value::Null)
            });
        }
    }
}

impl Node {
    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
