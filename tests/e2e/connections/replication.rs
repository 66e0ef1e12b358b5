//! The replication stream, against what PostgreSQL says of its slot.

use pg2search::postgres::pgoutput::{self, Cell, Message, Old};
use pg2search::postgres::{Connection, Event, Lsn, Server, Stream};
use tokio_postgres::error::SqlState;

use super::{assert_says, run, server};
use crate::support::*;

const PUBLICATION: &str = "Odd 'p\\ub\", x";

struct Published {
    postgres: PrivatePostgres,
    server: Server,
    sql: Connection,
}

impl Published {
    fn new() -> Published {
        let postgres = PrivatePostgres::start(&["TimeZone = 'Asia/Tokyo'", "DateStyle = 'German'"]);
        let server = server(&[("PG_URL", &postgres.url())]).unwrap();
        let sql = run(server.connect("postgres")).unwrap();
        let this = Published {
            postgres,
            server,
            sql,
        };
        this.execute(
            r#"CREATE TABLE t (id int PRIMARY KEY, at timestamptz, body text);
               ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
               CREATE PUBLICATION "Odd 'p\ub"", x" FOR TABLE t"#,
        );
        let mut replication = run(this.server.replicate("postgres")).unwrap();
        let refused = run(replication.query("SELECT 1/0")).unwrap_err();
        assert_eq!(refused.code(), Some(&SqlState::DIVISION_BY_ZERO));
        let made =
            run(replication.query("CREATE_REPLICATION_SLOT s LOGICAL pgoutput NOEXPORT_SNAPSHOT"));
        assert_eq!(made.unwrap()[0][2], None);
        this
    }

    fn execute(&self, sql: &str) {
        run(self.sql.batch_execute(sql)).unwrap();
    }

    fn stream(&self) -> Stream {
        start(&self.server).unwrap()
    }

    /// The confirmed position, and whether the slot is in use.
    fn slot(&self) -> (Lsn, bool) {
        let sql = "SELECT confirmed_flush_lsn::text, active FROM pg_replication_slots";
        let row = run(self.sql.query_one(sql, &[])).unwrap();
        (row.get::<_, &str>(0).parse().unwrap(), row.get(1))
    }
}

fn start(server: &Server) -> Result<Stream, pg2search::postgres::Error> {
    run(async {
        server
            .replicate("postgres")
            .await?
            .start("s", PUBLICATION)
            .await
    })
}

/// The messages of the next transaction between its Begin and Commit, and where it ends.
fn transaction(stream: &mut Stream) -> (Vec<bytes::Bytes>, Lsn) {
    let mut messages = Vec::new();
    run(async {
        loop {
            let Event::Data(data) = stream.next().await.unwrap() else {
                continue;
            };
            match pgoutput::parse(&data).unwrap() {
                Message::Commit { end_lsn } => return (messages, end_lsn),
                Message::Begin { .. } | Message::Relation { .. } => {}
                _ => messages.push(data),
            }
        }
    })
}

fn failure(stream: &mut Stream) -> pg2search::postgres::Error {
    loop {
        if let Err(error) = run(stream.next()) {
            return error;
        }
    }
}

#[test]
fn every_kind_of_change_is_decoded() {
    let published = Published::new();
    let mut stream = published.stream();
    published.execute(
        "INSERT INTO t VALUES (1, '2020-01-02 03:04+00', repeat('é', 500000));
         UPDATE t SET at = NULL; UPDATE t SET id = 2; DELETE FROM t; TRUNCATE t",
    );
    let oid: u32 = run(published.sql.query_one("SELECT 't'::regclass::oid", &[]))
        .unwrap()
        .get(0);
    let (messages, _) = transaction(&mut stream);
    let decoded: Vec<Message> = messages
        .iter()
        .map(|it| pgoutput::parse(it).unwrap())
        .collect();

    let body = "é".repeat(500_000);
    let key = |id: &'static str| Old {
        full: false,
        tuple: vec![Cell::Text(id.as_bytes()), Cell::Null, Cell::Null],
    };
    let updated = |id: &'static str| vec![Cell::Text(id.as_bytes()), Cell::Null, Cell::Unchanged];
    let inserted = ["1", "2020-01-02 03:04:00+00", &body]
        .map(|text| Cell::Text(text.as_bytes()))
        .to_vec();
    let expected = [
        Message::Insert { oid, new: inserted },
        Message::Update {
            oid,
            old: None,
            new: updated("1"),
        },
        Message::Update {
            oid,
            old: Some(key("1")),
            new: updated("2"),
        },
        Message::Delete { oid, old: key("2") },
        Message::Truncate { oids: vec![oid] },
    ];
    assert_eq!(decoded[1..], expected[1..]);
    assert!(decoded[0] == expected[0], "the insert differs");
}

#[test]
fn only_a_confirmation_moves_the_slot() {
    let published = Published::new();
    let (created, _) = published.slot();
    published.execute("INSERT INTO t VALUES (1)");
    published.execute("INSERT INTO t VALUES (2)");
    published.execute("INSERT INTO t SELECT generate_series(3, 50000)");

    let mut stream = published.stream();
    let (_, first) = transaction(&mut stream);
    let busy = start(&published.server).err().unwrap();
    assert_eq!(busy.code(), Some(&SqlState::OBJECT_IN_USE));
    run(stream.close());
    wait_until("the slot is free", || !published.slot().1);
    assert_eq!(published.slot().0, created);

    let mut stream = published.stream();
    assert_eq!(transaction(&mut stream).1, first);
    let feedback = stream.feedback();
    feedback.confirm(first);
    feedback.confirm(created);
    wait_until("the confirmation arrives", || published.slot().0 == first);
    let (_, second) = transaction(&mut stream);
    feedback.confirm(second);
    run(stream.close());
    wait_until("the last confirmation arrives", || {
        published.slot() == (second, false)
    });

    let mut stream = published.stream();
    assert_eq!(transaction(&mut stream).0.len(), 49_998);
    drop(stream);
    wait_until("dropping frees the slot", || {
        published.slot() == (second, false)
    });
}

#[test]
fn an_unread_stream_lives_and_a_silent_server_is_given_up() {
    let published = Published::new();
    published.execute("SELECT pg_copy_logical_replication_slot('s', 'other')");
    let replication = run(published.server.replicate("postgres")).unwrap();
    let mut unread = run(replication.start("other", PUBLICATION)).unwrap();
    published.execute(
        "INSERT INTO t SELECT n, NULL, repeat('x', 1000) FROM generate_series(1, 30000) n",
    );

    // Giving up takes longer than the server would wait for word from the unread stream.
    let network = TcpProxy::before(&published.postgres.url());
    let mut cut_off = start(&server(&[("PG_URL", &network.url())]).unwrap()).unwrap();
    network.black_hole();
    let error = failure(&mut cut_off);
    assert!(error.is_transient());
    assert_says(error, &["did not answer"]);

    assert_eq!(transaction(&mut unread).0.len(), 30_000);
    published.execute("DELETE FROM t WHERE id = 1");
    assert_eq!(transaction(&mut unread).0.len(), 1);
}

#[test]
fn a_server_that_goes_away_is_a_passing_fault() {
    let published = Published::new();
    let replication = run(published.server.replicate("postgres")).unwrap();
    let pid = replication.backend_pid();
    let mut stream = run(replication.start("s", PUBLICATION)).unwrap();
    published.execute(&format!("SELECT pg_terminate_backend({pid}, 60000)"));
    let error = failure(&mut stream);
    assert_eq!(
        (error.code(), error.is_transient()),
        (Some(&SqlState::ADMIN_SHUTDOWN), true)
    );

    let mut stream = published.stream();
    published.postgres.stop("immediate");
    assert!(failure(&mut stream).is_transient());
    run(published.sql.closed());
    assert!(start(&published.server).err().unwrap().is_transient());
}
