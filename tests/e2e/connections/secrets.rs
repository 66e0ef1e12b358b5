//! Passwords through the binary: they arrive from wherever users keep them, and are never shown.

use serde_json::json;

use crate::support::*;

const SECRET: &str = "s3cret";
/// The start of `ann:s3cret…` in an Authorization header.
const ENCODED: &str = "YW5uOnMzY3Jl";

/// A case with a table, on a server where `ann` needs a password.
fn guarded(label: &str) -> (Case, PrivatePostgres) {
    let postgres = PrivatePostgres::create();
    let rules = "host all postgres all trust\nhost all ann all scram-sha-256\n";
    postgres.write("pg_hba.conf", rules);
    postgres.resume();
    let case = postgres.case(label);
    case.sql("CREATE USER ann SUPERUSER PASSWORD 's3cret $word#1'");
    case.sql("CREATE TABLE book (id int PRIMARY KEY); INSERT INTO book VALUES (1)");
    case.nodes(json!({"table": "book"}));
    (case, postgres)
}

#[track_caller]
fn discreet(output: Output) -> Output {
    output.never_says(SECRET).never_says(ENCODED)
}

#[test]
fn passwords_arrive_from_dotenv_and_secret_files() {
    let (case, postgres) = guarded("dotenv");
    let engine = case.proxy_engine();
    case.set_env(
        "PG_URL",
        &format!("postgres://127.0.0.1:{}", postgres.port()),
    );
    case.write("engine-password", "s3cret\n");
    case.write(
        ".env",
        "\u{feff}PG_USER=nobody\r\nexport PG_USER=ann\r\nPG_PASSWORD=s3cret $word#1 # rotated\r\n\
         PG_URL=the real variable wins\r\nELASTICSEARCH_USER=${PG_USER}\r\n\
         ELASTICSEARCH_PASSWORD_FILE=engine-password\r\nREDIS_HOST=unused\r\n",
    );
    discreet(case.run(&["bootstrap", "-v"]).succeeds());
    case.expect_now("SELECT id, to_jsonb(book) FROM book");
    assert_eq!(
        engine.take_requests()[0].headers["authorization"],
        "Basic YW5uOnMzY3JldA=="
    );
    for command in [
        &["check"][..],
        &["status", "--json"],
        &["verify"],
        &["--help"],
    ] {
        discreet(case.run(command).succeeds());
    }
}

#[test]
fn no_failure_shows_a_password() {
    let (case, postgres) = guarded("secrets");
    let (engine, closed) = (case.proxy_engine(), ClosedPort::reserve());
    let _refusal = engine.refuse(401, |_| true);
    let (server, nowhere) = (format!("127.0.0.1:{}", postgres.port()), closed.address());
    let engine_with = |password: &str| engine.url().replace("://", &format!("://ann:{password}@"));
    for (flag, url, cause) in [
        (
            "--pg-url",
            format!("postgres://ann:s3cret@{server}"),
            "password authentication failed",
        ),
        (
            "--pg-url",
            format!("postgres://ann@{nowhere}?password=s3cret"),
            "refused",
        ),
        (
            "--pg-url",
            format!("postgres://ann:s3cret/s3cret@{server}"),
            "%2F",
        ),
        (
            "--pg-url",
            format!("ann:s3cret@{server}"),
            "not a PostgreSQL URL",
        ),
        ("--search-url", engine_with(SECRET), "401"),
        ("--search-url", engine_with("12#s3cret"), "%23"),
        (
            "--search-url",
            format!("https://ann:s3cret@{nowhere}"),
            "refused",
        ),
    ] {
        discreet(case.run(&["check", "-v", flag, &url]).fails().says(cause));
    }
    case.write(".env", "PG_PASSWORD='s3cret\n");
    discreet(case.run(&["check"]).fails().says("line 1"));
}
