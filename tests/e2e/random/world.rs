//! One random tree in a database, with a daemon that reaches both servers through proxies.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::tree::Model;
use super::{oracle, tables, writes};
use crate::support::*;

pub struct World<'a> {
    pub rng: StdRng,
    pub model: Model,
    pub daemon: Daemon,
    /// Requests that are held until the next check has passed.
    pub late: Vec<Gate>,
    pub network: TcpProxy,
    pub proxy: HttpProxy,
    pub case: Case,
    pub server: &'a PrivatePostgres,
    seed: u64,
}

impl<'a> World<'a> {
    pub fn new(server: &'a PrivatePostgres, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let model = Model::random(&mut rng);
        let case = server.case(&format!("seed {seed}"));
        case.sql(&tables::create(&model.tables));
        case.sql(&writes::fill(&mut rng, &model.tables));
        write_schema(&case, &model);
        let (network, proxy) = (case.proxy_postgres(), case.proxy_engine());
        let daemon = case.start(&["run"]);
        let mut world = Self {
            rng,
            model,
            daemon,
            late: Vec::new(),
            network,
            proxy,
            case,
            server,
            seed,
        };
        world.write(5);
        world.daemon.wait_for("following");
        world
    }

    pub fn write_schema(&self) {
        write_schema(&self.case, &self.model);
    }

    pub fn transaction(&mut self) -> String {
        writes::transaction(&mut self.rng, &self.model.tables)
    }

    pub fn write(&mut self, transactions: usize) {
        for _ in 0..transactions {
            let transaction = self.transaction();
            let end = if self.rng.random_bool(0.05) {
                "ROLLBACK"
            } else {
                "COMMIT"
            };
            self.case.sql(&format!("BEGIN; {transaction}; {end}"));
        }
    }

    /// Keeps writing until the writes have brought something about.
    #[track_caller]
    pub fn write_until(&mut self, what: &str, happened: impl Fn() -> bool) {
        wait_until(what, || {
            self.write(3);
            happened()
        });
    }

    /// Replaces the daemon, which must have been ended, with a new one.
    pub fn start_daemon(&mut self) {
        self.write(3);
        self.daemon = self.case.daemon();
    }

    pub fn alias(&self, index: usize) -> String {
        self.case.named(self.model.indices[index].suffix)
    }

    /// Waits until every index equals its query, before and after the late requests arrive.
    pub fn check(&mut self) {
        loop {
            for (number, index) in self.model.indices.iter().enumerate() {
                let (alias, query) = (self.alias(number), oracle::documents(&self.model, index));
                eventually(&format!("{alias} equals its query"), || {
                    assert!(self.daemon.is_running(), "the daemon exited");
                    self.case.engine.refresh(&alias)?;
                    self.case.compare(&alias, &query)
                });
            }
            self.proxy.take_requests();
            let Some(gate) = self.late.pop() else { return };
            gate.deliver();
        }
    }

    pub fn finish(mut self) {
        self.check();
        self.case.wait_until_confirmed();
        self.case.run(&["verify"]).succeeds();
        self.daemon.stop();
    }
}

fn write_schema(case: &Case, model: &Model) {
    case.entries(
        model
            .indices
            .iter()
            .map(|index| model.entry(index, &case.named(index.suffix))),
    );
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "---- the tree of TEST_SEED={} ----\n{}",
                self.seed,
                tables::create(&self.model.tables)
            );
            for index in &self.model.indices {
                eprintln!("{}", self.model.entry(index, index.suffix));
            }
        }
    }
}
