//! "All columns" leaves out secrets, and what the file excludes.

use serde_json::json;

use crate::support::*;

fn members(label: &str) -> Case {
    let case = Case::new(label);
    case.sql(
        "CREATE TABLE member (id int PRIMARY KEY, name text, notes text, api_token text DEFAULT 'sesame');
         INSERT INTO member VALUES (1, 'Ann', 'private')",
    );
    case
}

#[test]
fn a_new_secret_column_changes_nothing() {
    let case = members("new_secret");
    case.nodes(json!({"table": "member"}));
    case.bootstrap().says("api_token");
    let generation = case.generation();
    let daemon = case.daemon();
    case.sql("ALTER TABLE member ADD password_digest text DEFAULT 'sesame'; UPDATE member SET name = 'Bo'");
    case.expect("SELECT id, to_jsonb(member) - 'api_token' - 'password_digest' FROM member");
    daemon.stop();
    case.run(&["run", "--once"])
        .succeeds()
        .says("password_digest");
    assert_eq!(case.generation(), generation);
}

#[test]
fn a_secret_can_be_asked_for_and_an_excluded_column_can_be_dropped() {
    let case = members("exclude");
    let columns = json!(["*", "api_token", {"name": "name", "sql": "upper(name)"}]);
    case.nodes(json!({"table": "member", "columns": columns, "exclude": ["notes"]}));
    let expected = "SELECT id, to_jsonb(member) - 'notes' || jsonb_build_object('name', upper(name)) FROM member";
    case.bootstrap().never_says("look secret");
    case.expect_now(expected);
    let generation = case.generation();
    case.sql("ALTER TABLE member DROP notes; UPDATE member SET name = 'Bo'");
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(expected);
    assert_eq!(case.generation(), generation);
}

#[test]
fn a_misspelt_exclude_lets_nothing_in() {
    let case = members("misspelt_exclude");
    case.nodes(json!({"table": "member", "exclude": ["ntoes", "api_token"]}));
    case.bootstrap()
        .says("did you mean \"notes\"")
        .never_says("look secret");
    case.expect_now("SELECT id, jsonb_build_object('id', id, 'name', name) FROM member");

    case.nodes(json!({"table": "member", "columns": ["*", "notes"], "exclude": ["notes"]}));
    case.run(&["check"]).fails().says("in both");
}

#[test]
fn secrets_are_told_by_name_type_and_origin() {
    let case = members("secret_kinds");
    case.sql(
        "CREATE TYPE login AS (who text, password text);
         CREATE TABLE usage (id int PRIMARY KEY, token_count int, max_tokens int, token_type text,
             has_password boolean, password_changed_at date, api_token_id int,
             otp int, card_num bigint, refresh_tokens text[], logins login[]);
         INSERT INTO usage (id) VALUES (1);
         CREATE VIEW roster AS SELECT id, api_token AS code, member AS everything FROM member",
    );
    let roster = case.named("roster");
    case.entries([
        json!({"nodes": {"table": "usage"}}),
        json!({"index": roster, "nodes": {"table": "roster", "primary_key": ["id"]}}),
    ]);
    case.bootstrap().says("makes values of whole rows");
    case.expect_now(
        "SELECT id, to_jsonb(usage) - '{otp,card_num,refresh_tokens,logins}'::text[] FROM usage",
    );
    case.expect_in(
        &roster,
        "SELECT id, jsonb_build_object('id', id) FROM member",
    );
}

#[test]
fn sql_over_the_whole_row_must_name_its_secrets() {
    let case = members("whole_row");
    let check = |sql: &str| {
        case.nodes(json!({"table": "member", "columns": [{"name": "all", "sql": sql}]}));
        case.run(&["check"])
    };
    for sql in ["to_jsonb(member)", "row_to_json(member.*)", "member::text"] {
        check(sql).fails().says("api_token");
    }
    for sql in [
        "to_jsonb(member) - 'api_token'",
        "member.name",
        "member IS NULL",
    ] {
        check(sql).succeeds();
    }
}
