//! The data that most tests use: books with an author, reviews and tags, so one join of each kind.

use rand::RngExt;
use serde_json::{Value, json};

use super::{Background, Case, Db, Engine};

/// The documents of [`nodes`].
pub const BOOKS: &str = "
    SELECT id, jsonb_build_object('id', id, 'title', title, 'price', price,
        'author', (SELECT jsonb_build_object('name', name) FROM author WHERE id = author_id),
        'reviews', (SELECT jsonb_agg(jsonb_build_object('id', id, 'stars', stars) ORDER BY id)
                    FROM review WHERE book_id = book.id),
        'tags', (SELECT jsonb_agg(name ORDER BY id) FROM tag JOIN book_tag ON id = tag_id WHERE book_id = book.id))
    FROM book";

/// The documents of [`titles`].
pub const TITLES: &str = "SELECT id, jsonb_build_object('title', title) FROM book";

/// The documents of [`authors`].
pub const AUTHORS: &str = "SELECT id, to_jsonb(author) FROM author";

pub fn nodes() -> Value {
    json!({"table": "book", "columns": ["id", "title", "price"], "children": [
        {"table": "author", "columns": ["name"],
         "relationship": {"type": "one_to_one", "variant": "object"}},
        {"table": "review", "label": "reviews", "columns": ["id", "stars"],
         "relationship": {"type": "one_to_many", "variant": "object"}},
        {"table": "tag", "label": "tags", "columns": ["name"],
         "relationship": {"type": "one_to_many", "variant": "scalar", "through_tables": ["book_tag"]}},
    ]})
}

/// Another definition for the same ids.
pub fn titles() -> Value {
    json!({"table": "book", "columns": ["title"]})
}

/// An entry for a second index, `case.named("authors")`.
pub fn authors(case: &Case) -> Value {
    json!({"index": case.named("authors"), "nodes": {"table": "author"}})
}

/// A case on the shared servers, stocked.
pub fn case(label: &str, books: u32) -> Case {
    stock(Case::new(label), books)
}

/// Fills the case's database and writes schema.json.
pub fn stock(case: Case, books: u32) -> Case {
    fill(&case.db, books);
    case.nodes(nodes());
    case
}

/// Makes the tables, with books 1 to `books` and two reviews of each.
pub fn fill(db: &Db, books: u32) {
    db.sql(&format!(
        "CREATE TABLE author (id int PRIMARY KEY, name text);
         CREATE TABLE book (id int PRIMARY KEY, title text, price numeric(8, 2), author_id int REFERENCES author);
         CREATE TABLE review (id serial PRIMARY KEY, book_id int REFERENCES book ON UPDATE CASCADE ON DELETE CASCADE, stars int);
         CREATE TABLE tag (id int PRIMARY KEY, name text);
         CREATE TABLE book_tag (book_id int REFERENCES book ON UPDATE CASCADE ON DELETE CASCADE,
                                tag_id int REFERENCES tag, PRIMARY KEY (book_id, tag_id));
         CREATE INDEX ON review (book_id);
         INSERT INTO author SELECT n, 'author ' || n FROM generate_series(0, {books} / 3) n;
         INSERT INTO tag SELECT n, 'tag ' || n FROM generate_series(0, {books} / 2) n;
         INSERT INTO book SELECT n, 'book ' || n, n * 1.1, n / 3 FROM generate_series(1, {books}) n;
         INSERT INTO review (book_id, stars) SELECT id, (id + n) % 5 FROM book, generate_series(1, 2) n ORDER BY id, n;
         INSERT INTO book_tag SELECT id, id / 2 FROM book;
         ANALYZE"
    ));
}

/// One change of each kind, to every table, that leaves the number of books as it was. It can be repeated.
#[track_caller]
pub fn change_everything(case: &Case) {
    case.sql(
        "UPDATE book SET title = title || '+' WHERE id = 1;
         UPDATE author SET name = name || '+' WHERE id = 1;
         UPDATE tag SET name = name || '+' WHERE id = 3;
         UPDATE review SET book_id = CASE book_id WHEN 2 THEN 8 ELSE 2 END WHERE id = 3;
         DELETE FROM review WHERE id = (SELECT max(id) FROM review);
         INSERT INTO review (book_id, stars) VALUES (9, 5), (9, 4);
         UPDATE book_tag SET tag_id = CASE tag_id WHEN 2 THEN 0 ELSE 2 END WHERE book_id = 4;
         UPDATE book SET id = id + 100000 WHERE id = (SELECT max(id) FROM book)",
    );
}

/// An application that keeps writing to every table. A write that fails, or waits long for a lock,
/// fails the test. It deletes only books that it added.
pub fn writer(case: &Case, books: u32) -> Background {
    let db = case.session();
    db.sql("SET lock_timeout = '10s'");
    Background::repeat(move |round| {
        let [a, b] = [(); 2].map(|()| rand::rng().random_range(1..=books));
        let added = u64::from(books) + 1 + round / 8 % 5;
        db.sql(&match round % 8 {
            0 => format!("UPDATE book SET price = {round} WHERE id = {a}"),
            1 => format!("UPDATE author SET name = 'name {round}' WHERE id = {a} / 3"),
            2 => format!("UPDATE review SET book_id = {b} WHERE id = {a} AND EXISTS (SELECT FROM book WHERE id = {b})"),
            3 => format!("INSERT INTO review (book_id, stars) SELECT id, 1 FROM book WHERE id = {a}"),
            4 => format!("DELETE FROM review WHERE id = {a}"),
            5 => format!("UPDATE book_tag SET tag_id = {b} / 2 WHERE book_id = {a}"),
            6 => format!("UPDATE tag SET name = 'name {round}' WHERE id = {a} / 2"),
            _ => format!(
                "WITH gone AS (DELETE FROM book WHERE id = {added} RETURNING 1)
                 INSERT INTO book SELECT {added}, 'new', 1, 0 WHERE NOT EXISTS (SELECT FROM gone)"
            ),
        });
    })
}

/// A user who keeps searching the main index. Finding fewer than `at_least` documents, or a second
/// generation beside them, fails the test.
pub fn searcher(case: &Case, at_least: u32) -> Background {
    let (engine, index) = (case.engine.clone(), case.name.clone());
    let searcher = Background::repeat(move |_| {
        let found = count_through_swap(&engine, &index);
        assert!(
            found >= at_least.into(),
            "a search found {found} documents of {at_least}"
        );
        assert!(
            found < (2 * at_least).into(),
            "a search found {found} documents, so some twice"
        );
    });
    searcher.wait_for_rounds(1);
    searcher
}

/// The engine resolves an alias and then searches its shards, so a search that straddles an atomic
/// swap can find them gone. That is told from a missing alias by the index that the error names.
fn count_through_swap(engine: &Engine, alias: &str) -> u64 {
    engine.count(alias).unwrap_or_else(|error| {
        let straddled = error.contains("shard") || error.contains(&format!("{alias}-"));
        assert!(straddled, "a search failed: {error}");
        // A take-over deletes the old index within the swap, which lasts until it is gone from disk.
        engine.get("/_cluster/health?wait_for_events=languid");
        engine.count(alias).unwrap()
    })
}
