//! `init`: whatever it writes has to check and load.

use serde_json::{Value, json};

use crate::support::*;

fn schema(case: &Case) -> Value {
    serde_json::from_slice(&std::fs::read(case.folder().join("schema.json")).unwrap()).unwrap()
}

/// Writes a schema afresh, and loads it. Gives what `init` said.
#[track_caller]
fn init_and_load(case: &Case, arguments: &[&str]) -> Output {
    let _ = std::fs::remove_file(case.folder().join("schema.json"));
    let arguments = [&["init", "--index", &case.name], arguments].concat();
    let said = case.run(&arguments).succeeds();
    case.run(&["check"]).succeeds();
    case.bootstrap().never_says("rejected");
    said
}

fn first_document(case: &Case) -> Value {
    case.run(&["preview", "--limit", "1"]).json()["_source"].take()
}

#[test]
fn children_come_from_foreign_keys_and_secrets_stay_out() {
    let case = library::case("init", 3);
    case.sql(
        r#"ALTER TABLE author ADD "passwordHash" text DEFAULT 'hunter2';
           CREATE TABLE api_token (value text PRIMARY KEY, book_id int REFERENCES book)"#,
    );
    init_and_load(&case, &["book"])
        .says("author.passwordHash")
        .says("api_token")
        .never_says("nested");
    case.expect_now(
        "SELECT id, to_jsonb(book) || jsonb_build_object(
            'author', (SELECT to_jsonb(author) - 'passwordHash' FROM author WHERE id = author_id),
            'tag', (SELECT jsonb_agg(tag ORDER BY id) FROM tag JOIN book_tag ON id = tag_id WHERE book_id = book.id),
            'review', (SELECT jsonb_agg(review ORDER BY id) FROM review WHERE book_id = book.id))
         FROM book",
    );
    let written = schema(&case);
    case.run(&["init", "author"]).exits(1).says("exists");
    assert_eq!(schema(&case), written);
}

#[test]
fn deleted_rows_and_sign_ins_stay_out_and_lists_can_be_nested() {
    let case = Case::new("init_habits");
    case.sql(
        r#"CREATE TABLE member (id int PRIMARY KEY, email text, last_sign_in_ip inet, "signInCount" int, deleted_at date);
           CREATE TABLE club (id int PRIMARY KEY, deleted_at date NOT NULL);
           CREATE TABLE seat (member_id int REFERENCES member, club_id int REFERENCES club, "isDeleted" boolean,
               PRIMARY KEY (member_id, club_id));
           INSERT INTO member VALUES (1, 'a@example.com', '10.0.0.1', 3, NULL), (2, NULL, NULL, 0, '2020-01-01');
           INSERT INTO club VALUES (1, '2020-01-01'), (2, '2020-01-01');
           INSERT INTO seat VALUES (1, 1, NULL), (1, 2, true)"#,
    );
    init_and_load(&case, &["member", "--nested"])
        .says("sign-ins: member.last_sign_in_ip, member.signInCount\n")
        .says("member where deleted_at IS NULL")
        .says("searchable: member.email\n")
        .says("mapped as nested: club, seat\n");
    case.expect_now(
        r#"SELECT id, jsonb_build_object('id', id, 'email', email, 'deleted_at', NULL,
            'club', (SELECT jsonb_agg(club) FROM club WHERE id = 1),
            'seat', (SELECT jsonb_agg(seat) FROM seat WHERE "isDeleted" IS NULL))
           FROM member WHERE id = 1"#,
    );
    let club = &case.engine.mappings(&case.name)["properties"]["club"];
    assert_eq!(club["type"], "nested");
    assert_eq!(club["properties"]["id"]["type"], "integer");
}

#[test]
fn cycles_twin_keys_and_awkward_names_load() {
    let case = Case::new("init_tangle");
    case.sql(
        r#"CREATE SCHEMA "H R";
           CREATE TABLE "H R"."Staff" (id int PRIMARY KEY, _id text, "a.b" int, a text, team text,
               boss_id int REFERENCES "H R"."Staff", team_id int);
           CREATE TABLE team (id int PRIMARY KEY, office_id int);
           CREATE TABLE office (id int PRIMARY KEY, head_id int REFERENCES "H R"."Staff");
           ALTER TABLE team ADD FOREIGN KEY (office_id) REFERENCES office;
           ALTER TABLE "H R"."Staff" ADD FOREIGN KEY (team_id) REFERENCES team;
           CREATE TABLE memo (body json, sender int REFERENCES "H R"."Staff", reader int REFERENCES "H R"."Staff");
           CREATE UNLOGGED TABLE scratch (staff_id int REFERENCES "H R"."Staff");
           INSERT INTO office VALUES (5, NULL); INSERT INTO team VALUES (7, 5);
           INSERT INTO "H R"."Staff" VALUES (1, 'x', 2, 'y', 'blue', 1, 7);
           INSERT INTO memo VALUES ('{}', 1, 1)"#,
    );
    init_and_load(&case, &["H R.Staff", "--depth", "8"]).says("unlogged");
    let document = first_document(&case);
    assert_eq!(document["id_2"], "x");
    assert_eq!(document["a_b"], 2);
    assert_eq!(document["team"], "blue");
    assert_eq!(document["team_row"]["office"]["id"], 5);
    assert_eq!(document["boss"]["id"], 1);
    assert_eq!(document["memo_by_sender_Staff"][0]["reader"], 1);

    case.sql("CREATE TABLE log (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF log DEFAULT");
    init_and_load(&case, &["rest"]);
    case.run_exactly(&["init", "Staff", "--depth", "0", "-c", "flat.json"])
        .succeeds()
        .says(r#"index "staff""#)
        .never_says("children");
}

#[test]
fn keyless_tables_and_views_get_a_key_that_keeps_every_row() {
    let case = Case::new("init_keyless");
    case.sql(
        "CREATE TABLE reading (extra json, note text, site int, day int, level int);
         INSERT INTO reading SELECT '{}', NULL, n / 3, n % 3, 1 FROM generate_series(0, 8) n;
         CREATE VIEW totals AS SELECT sum(level) AS total, site FROM reading GROUP BY site",
    );
    for (table, key, count) in [
        ("reading", json!(["site", "day"]), 9),
        ("totals", json!(["site"]), 3),
    ] {
        init_and_load(&case, &[table]).says("guess");
        assert_eq!(schema(&case)[0]["nodes"]["primary_key"], key);
        assert_eq!(case.engine.count(&case.name), Ok(count));
    }
}

#[test]
fn a_hub_keeps_a_few_of_its_referrers_and_counts_the_rest() {
    let case = Case::new("init_hub");
    case.sql(
        "CREATE TABLE hub (id int PRIMARY KEY);
         DO $$ BEGIN FOR n IN 1..100 LOOP
             EXECUTE format('CREATE TABLE spoke_%s (hub_id int REFERENCES hub)', n);
         END LOOP; END $$",
    );
    case.run(&["init", "hub"]).succeeds().says("74 more");
    let children = schema(&case)[0]["nodes"]["children"].take();
    assert_eq!(children.as_array().unwrap().len(), 16);
    case.run(&["preview"]).succeeds();
}

#[test]
fn a_sample_gives_the_shape() {
    let case = library::case("init_like", 2);
    let sample = json!({"_id": "9", "Title": "x", "authorName": "x", "colour": "red",
        "reviews": [{"stars": 1, "mood": "x"}], "prizes": [{"year": 1}]});
    case.write("like.json", format!("\u{feff}[{sample:#}]"));
    init_and_load(&case, &["book", "--like", "like.json"]).says("colour, reviews[].mood, prizes");
    case.expect_now(
        "SELECT id, jsonb_build_object('Title', title, 'colour', NULL, 'prizes', NULL,
            'authorName', (SELECT name FROM author WHERE id = author_id),
            'reviews', (SELECT jsonb_agg(jsonb_build_object('stars', stars, 'mood', NULL) ORDER BY id)
                        FROM review WHERE book_id = book.id))
         FROM book",
    );
    assert!(!schema(&case).to_string().contains("book_tag"));
}

#[test]
fn a_match_by_part_of_a_name_is_called_a_guess() {
    let case = library::case("init_guess", 2);
    let answer = json!({"hits": {"hits": [{"_source": {"Name": "x", "company": {"name": "y"}}}]}});
    case.write("like.json", answer.to_string());
    init_and_load(&case, &["tag", "--like", "like.json"])
        .says("differ: company.name from $.name\n");
}

#[test]
fn a_foreign_key_to_a_secret_is_one_too() {
    let case = Case::new("init_copy");
    case.sql(
        "CREATE TABLE login (id int PRIMARY KEY, token text UNIQUE); INSERT INTO login VALUES (1, 'hunter2');
         CREATE TABLE visit (id int PRIMARY KEY, via text REFERENCES login (token)); INSERT INTO visit VALUES (1, 'hunter2')",
    );
    init_and_load(&case, &["visit"]).says("visit.via");
    assert_eq!(first_document(&case), json!({"id": 1, "login": {"id": 1}}));
}

#[test]
fn a_role_that_cannot_read_is_told_why() {
    let case = Case::new("init_denied");
    library::fill(&case.db, 2);
    let role = case.connect_as_new_role("");
    case.run(&["init", "tag"])
        .exits(1)
        .says(&format!("TO \"{role}\""));
    case.sql(&format!(
        "CREATE FUNCTION tags() RETURNS SETOF tag STABLE LANGUAGE sql AS 'TABLE tag';
         CREATE VIEW listed AS SELECT * FROM tags(); GRANT SELECT ON listed TO {role}"
    ));
    case.run(&["init", "listed"])
        .exits(1)
        .says("permission denied");
}

#[test]
fn mistakes_are_explained_and_write_nothing() {
    let case = Case::new("init_mistakes");
    case.sql(
        "CREATE TABLE book (id int PRIMARY KEY); CREATE SCHEMA a; CREATE SCHEMA b;
         CREATE TABLE a.twin (id int); CREATE TABLE b.twin (id int); CREATE TABLE blobs (body json)",
    );
    case.write("bad.json", "{\"a\": ");
    for (arguments, words) in [
        (&["boook"][..], "did you mean \"book\""),
        (&["twin"], "a.twin, b.twin"),
        (&["blobs"], "add a primary key"),
        (&["book", "--index", "Books"], "lower case"),
        (&["book", "--like", "bad.json"], "bad.json is not JSON"),
        (&["book", "--like", "absent.json"], "--like"),
    ] {
        let arguments = [&["init"], arguments].concat();
        case.run(&arguments).exits(1).says(words);
        assert!(!case.folder().join("schema.json").exists());
    }
}
