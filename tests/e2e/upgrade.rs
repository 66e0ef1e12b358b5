//! What a release stored carries on in this binary. `tests/released` has what each one stored.

mod stored_form;

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const BOOKS: &str = "SELECT id, to_jsonb(book) || jsonb_build_object('review',
                         (SELECT jsonb_agg(review ORDER BY id) FROM review WHERE book_id = book.id))
                     FROM book WHERE pages ~ '^[0-9]+$'";
const ITEMS: &str = "SELECT id || '|' || position, jsonb_build_object('value', item)
                     FROM basket, unnest(items) WITH ORDINALITY each (item, position) WHERE item ~ '^[0-9]+$'";
const PETS: &str = r#"SELECT id::text, to_jsonb(pet) FROM (TABLE cat UNION ALL TABLE dog) pet WHERE age ~ '^[0-9]+$'
                      UNION ALL SELECT 'theirs', '{"age": "1"}'"#;
const DEVICES: &str = "SELECT id, to_jsonb(device) FROM device";

fn released(file: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    std::fs::read_to_string(folder.join(file)).unwrap()
}

/// Puts back all that a release stored, as if it had run on these servers.
fn restore(case: &Case, capture: &str) {
    let lines: Vec<Value> = (released(capture).lines())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    case.sql(&released("shop.sql"));
    case.sql(&released("revision.sql"));
    for sql in lines.iter().filter_map(|line| line["sql"].as_str()) {
        case.sql(sql);
    }
    // Versions are made of WAL positions, so this server has to be past them.
    let positions = lines
        .iter()
        .filter_map(|line| line["source"]["position"].as_str());
    let positions = positions.collect::<Vec<_>>().join(",");
    while !case.db.holds(&format!(
        "pg_current_wal_flush_lsn() > ALL ('{{{positions}}}')"
    )) {
        case.sql("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()");
    }
    case.sql(&format!(
        "SELECT pg_create_logical_replication_slot('{}', 'pgoutput')",
        case.slot()
    ));

    for line in &lines {
        if let Some(index) = line["create"].as_str() {
            case.engine.put(&format!("/{index}"), line["body"].clone());
        } else if let (Some(index), Some(id)) = (line["index"].as_str(), line["id"].as_str()) {
            let (mut id, mut source) = (id.to_owned(), line["source"].clone());
            if id.starts_with("record:") {
                localize(case, &mut source, &line["about"]);
            } else if id.starts_with("asks:") {
                id = mailbox_id(case);
            }
            let action = json!({"index": {"_index": index, "_id": id, "version": line["version"], "version_type": "external"}});
            let bulk = format!("{action}\n{source}\n");
            let (_, answer) = case
                .engine
                .exchange("POST", "/_bulk", bulk.as_bytes())
                .unwrap();
            let answer: Value = serde_json::from_slice(&answer).unwrap();
            assert_eq!(answer["errors"], false, "{answer}");
        }
    }
}

fn mailbox_id(case: &Case) -> String {
    case.db.value(&format!(
        "SELECT concat_ws(':', 'asks', '{}', system_identifier, oid) FROM pg_control_system(), pg_database
         WHERE datname = current_database()",
        case.slot()
    ))
}

/// Replaces what a record says of the servers that it was captured on.
fn localize(case: &Case, record: &mut Value, about: &Value) {
    let [index, tables, fingerprint] = [&about["index"], &about["tables"], &record["fingerprint"]]
        .map(|text| text.as_str().unwrap());
    let settings = case.engine.get(&format!("/{index}/_settings"));
    let local = case.db.value(&format!(
        "SELECT json_build_object(
             'origin', json_build_object(
                 'system', (SELECT system_identifier::text FROM pg_control_system()),
                 'database', (SELECT oid::int8 FROM pg_database WHERE datname = current_database()),
                 'timeline', '00000001',
                 'started', pg_postmaster_start_time(),
                 'recovered', coalesce(pg_stat_get_bgwriter_stat_reset_time()::text, '')),
             'publication', (SELECT oid::int8 FROM pg_publication),
             'revision', pg_temp.revision('{fingerprint}', '{tables}'),
             'newest_relation', (SELECT max(relation::oid::int8) FROM unnest('{tables}'::regclass[]) relation),
             'position', (SELECT confirmed_flush_lsn FROM pg_replication_slots))"
    ));
    let mut local: Value = serde_json::from_str(&local).unwrap();
    local["uuid"] = settings[index]["settings"]["index"]["uuid"].clone();
    for (key, value) in local.as_object().unwrap() {
        assert!(record.get(key).is_some(), "the release stored no {key}");
        record[key] = value.clone();
    }
}

fn expect_all(case: &Case) {
    for (index, query) in [
        ("books", BOOKS),
        ("items", ITEMS),
        ("pets", PETS),
        ("devices", DEVICES),
    ] {
        case.expect_in(index, query);
    }
}

/// Each rejected document, as `index id`.
fn rejected(case: &Case) -> Vec<String> {
    let status = case.run(&["status", "--json"]).succeeds().json();
    let mut listed = Vec::new();
    for index in status["indices"].as_array().unwrap() {
        for example in index["rejected"]["examples"].as_array().unwrap() {
            let [index, id] = [&index["index"], &example["id"]].map(|text| text.as_str().unwrap());
            listed.push(format!("{index} {id}"));
        }
    }
    listed.sort();
    listed
}

/// The lines of a log that tell of a load or a reconcile.
fn whole_reads(log: &str) -> Vec<&str> {
    let is_whole_read =
        |line: &&str| line.contains("loading, because") || line.contains("reconciling");
    log.lines().filter(is_whole_read).collect()
}

fn carries_on(capture: &str, rebuilt: &[&str]) {
    let (server, search) = (PrivatePostgres::start(&[]), PrivateSearch::start(1));
    let mut case = Case::on("upgrade", &server.url(), &search.url(0));
    // Fingerprints cover the names of the database and the indices.
    case.sql("CREATE DATABASE shop");
    case.name = "shop".to_owned();
    case.db = Db::new(&case.url_on(&server.url()));
    case.write("schema.json", released("schema.json"));
    restore(&case, capture);
    expect_all(&case);
    let names = ["books", "items", "pets", "devices"];
    let generations = || names.map(|name| case.engine.generation(name));
    let before = generations();
    let listed = ["books 3", "items 35", "pets 13", "pets 3"];
    assert_eq!(rejected(&case), listed);
    case.run(&["check"]).succeeds();

    // These come while no daemon runs. Baskets 5 and 6 have no list of their items.
    case.sql(
        "UPDATE review SET book_id = 2 WHERE id = 1; DELETE FROM book WHERE id = 4; DELETE FROM dog WHERE id = 11;
         DELETE FROM basket WHERE id = 5; UPDATE basket SET items = '{9}' WHERE id IN (6, 34)",
    );
    let log = case.run(&["run", "--once"]).succeeds().stderr;
    assert_eq!(whole_reads(&log).len(), rebuilt.len(), "{log}");
    let after = generations();
    for ((name, before), after) in names.iter().zip(&before).zip(&after) {
        assert_eq!(before != after, rebuilt.contains(name), "{name}: {log}");
    }
    expect_all(&case);
    assert_eq!(rejected(&case), listed);
    assert_eq!(
        case.engine.mappings("devices")["properties"]["serial"]["type"],
        "keyword"
    );

    let mut entries: Vec<Value> = serde_json::from_str(&released("schema.json")).unwrap();
    entries[0]["setting"]["max_result_window"] = json!(50000);
    entries[0]["nodes"]["schema"] = json!("public");
    entries.reverse();
    case.entries(entries);
    let daemon = case.daemon();
    case.sql(
        "UPDATE book SET pages = '730' WHERE id = 3; UPDATE basket SET items = '{1,2}' WHERE id = 35;
         UPDATE cat SET age = '19' WHERE id = 3; UPDATE dog SET age = '1' WHERE id = 13;
         DELETE FROM review WHERE id = 2; DELETE FROM basket WHERE id IN (3, 34); DELETE FROM cat WHERE id = 1;
         DELETE FROM device WHERE id = 1; UPDATE basket SET items = '{4,3,2,1}' WHERE id = 4; INSERT INTO dog VALUES (14, '5')",
    );
    expect_all(&case);
    case.wait_until_confirmed();
    assert_eq!(rejected(&case), [""; 0]);
    let log = daemon.stop().stderr;
    assert_eq!(whole_reads(&log), [""; 0]);
    assert!(log.contains("sets index.max_result_window"), "{log}");
    assert_eq!(generations(), after);

    // Only the release's lists tell which of the hand-made index's documents are ours.
    case.sql("TRUNCATE cat, dog");
    case.run(&["run", "--once"]).succeeds();
    expect_all(&case);
    case.engine.delete("/pets/_doc/theirs");
    case.run(&["verify"]).succeeds();

    case.run(&["teardown"]).succeeds();
    case.assert_nothing_left_behind();
    let identities =
        "SELECT relreplident FROM pg_class WHERE relname IN ('dog', 'review') ORDER BY relname";
    assert_eq!(case.db.column(identities), ["n", "i"]);
}

#[test]
fn what_commit_f358b86_stored_carries_on() {
    // It mapped uuid columns as text.
    carries_on("f358b86.jsonl", &["devices"]);
}
