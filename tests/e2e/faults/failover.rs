//! The server is replaced by a restored copy or a promoted standby, which may lack the last commits.

use crate::support::library::{self, BOOKS};
use crate::support::*;

/// A daemon that reaches a private primary through a proxy, as it would through a name that a failover moves.
struct Deployment {
    daemon: Daemon,
    network: TcpProxy,
    case: Case,
}

impl Deployment {
    fn start(case: Case) -> Self {
        let network = case.proxy_postgres();
        let daemon = case.daemon();
        case.expect(BOOKS);
        Self {
            daemon,
            network,
            case,
        }
    }

    /// Indexes commits that the next server will lack, at positions that it will not reach.
    fn write_doomed_changes(&self) {
        self.case.sql("SELECT pg_switch_wal()");
        self.case.sql("UPDATE book SET title = 'doomed'; INSERT INTO book VALUES (50, 'doomed', 1, 0); DELETE FROM book WHERE id = 11");
        self.case.expect(BOOKS);
        self.case.wait_until_confirmed();
    }

    /// Checks that the index comes to equal `server`, and then follows it.
    fn move_to(&mut self, server: &PrivatePostgres) {
        self.case.db = Db::new(&self.case.url_on(&server.url()));
        library::change_everything(&self.case);
        self.network.redirect(&server.url());
        self.case.expect(BOOKS);
        library::change_everything(&self.case);
        self.case.expect(BOOKS);
        self.case.wait_until_confirmed();
        self.daemon.stop();
    }
}

#[test]
fn a_server_restored_from_a_base_backup() {
    let primary = PrivatePostgres::start(&[]);
    let mut deployment = Deployment::start(library::stock(primary.case("backup"), 12));
    let restored = primary.base_backup();
    deployment.write_doomed_changes();
    primary.stop("immediate");
    restored.resume();
    deployment.move_to(&restored);
}

/// The copy has our slot, the same identifier and the same timeline: only its position gives it away.
#[test]
fn a_server_restored_from_a_disk_snapshot() {
    let primary = PrivatePostgres::start(&[]);
    let mut deployment = Deployment::start(library::stock(primary.case("snapshot"), 12));
    primary.stop("fast");
    let restored = primary.snapshot();
    primary.resume();
    deployment.write_doomed_changes();
    primary.stop("immediate");
    restored.resume();
    deployment.move_to(&restored);
}

#[test]
fn a_server_restored_from_a_dump() {
    let primary = PrivatePostgres::start(&[]);
    let mut deployment = Deployment::start(library::stock(primary.case("dump"), 12));
    deployment.write_doomed_changes();
    let restored = PrivatePostgres::start(&[]);
    restored
        .session()
        .sql(&format!("CREATE DATABASE {}", deployment.case.name));
    library::fill(&Db::new(&deployment.case.url_on(&restored.url())), 12);
    // Nothing tells it from a staging copy, so it takes a person's word.
    deployment.network.redirect(&restored.url());
    deployment.daemon.wait_for("--take-over");
    deployment
        .case
        .run(&["bootstrap", "--take-over"])
        .succeeds();
    deployment.move_to(&restored);
}

/// A deployment, and a standby that has a copy of its slot where the server can make one: from PostgreSQL 17.
fn with_standby(primary: &PrivatePostgres, label: &str) -> (Deployment, PrivatePostgres, bool) {
    let case = library::stock(primary.case(label), 12);
    case.sql("SELECT pg_create_physical_replication_slot('standby', true)");
    let standby = primary.standby(&["primary_slot_name = standby", "hot_standby_feedback = on"]);
    let deployment = Deployment::start(case);
    let case = &deployment.case;
    library::change_everything(case);
    case.wait_until_confirmed();

    let copies_slots = case.db.major_version() >= 17;
    let session = standby.session();
    if copies_slots {
        assert!(
            case.db
                .holds("SELECT failover FROM pg_replication_slots WHERE plugin = 'pgoutput'")
        );
        eventually("the standby has the slot", || {
            case.sql("SELECT pg_log_standby_snapshot()");
            session.try_rows("SELECT pg_sync_replication_slots()")?;
            let kept = session.holds("SELECT synced AND NOT temporary FROM pg_replication_slots");
            kept.then_some(()).ok_or_else(String::new)
        });
    }
    (deployment, standby, copies_slots)
}

#[test]
fn a_promoted_standby_that_has_every_commit_needs_no_reload_if_it_has_the_slot() {
    let primary = PrivatePostgres::start(&[]);
    let (mut deployment, standby, has_slot) = with_standby(&primary, "switchover");
    let generation = deployment.case.generation();
    library::change_everything(&deployment.case);
    primary.stop("fast");
    standby.promote();
    deployment.move_to(&standby);
    assert_eq!(deployment.case.generation() == generation, has_slot);
}

#[test]
fn a_promoted_standby_that_lacks_commits_takes_them_out_of_the_index() {
    let primary = PrivatePostgres::start(&[]);
    let (mut deployment, standby, _) = with_standby(&primary, "failover");
    standby.stop("fast");
    deployment.write_doomed_changes();
    primary.stop("immediate");
    standby.resume();
    standby.promote();
    // The new timeline runs past the lost commits, so that positions alone look continuous.
    for _ in 0..3 {
        standby
            .session()
            .sql("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()");
    }
    deployment.move_to(&standby);
}
