//! The user's index templates apply to our generations, at every rebuild.

use serde_json::{Value, json};

use crate::support::library::{self, TITLES};
use crate::support::*;

struct Template<'a> {
    case: &'a Case,
    path: String,
}

impl<'a> Template<'a> {
    fn put(case: &'a Case, kind: &str, body: Value) -> Self {
        let path = format!("/{kind}/{}", case.name);
        case.engine.put(&path, body);
        Template { case, path }
    }
}

impl Drop for Template<'_> {
    fn drop(&mut self) {
        let _ = self
            .case
            .engine
            .try_send("DELETE", &self.path, &Value::Null);
    }
}

fn keyword_title() -> Value {
    json!({"properties": {"title": {"type": "keyword"}}})
}

fn wins_in_every_generation(case: &Case) {
    case.nodes(library::titles());
    for _ in 0..2 {
        case.bootstrap();
        case.expect_now(TITLES);
        assert_eq!(
            case.engine.mappings(&case.name)["properties"]["title"],
            json!({"type": "keyword"})
        );
    }
}

#[test]
fn a_composable_template_for_the_index_name_wins_over_the_defaults() {
    let case = library::case("composable", 3);
    let _template = Template::put(
        &case,
        "_index_template",
        json!({"index_patterns": [case.name], "template": {"mappings": keyword_title()}}),
    );
    wins_in_every_generation(&case);
}

#[test]
fn so_does_a_legacy_template() {
    let case = library::case("legacy", 3);
    let _template = Template::put(
        &case,
        "_template",
        json!({"index_patterns": [case.name], "mappings": keyword_title()}),
    );
    wins_in_every_generation(&case);
}

#[test]
fn a_templates_alias_reaches_a_generation_only_once_it_is_complete() {
    let case = library::case("template_alias", 3);
    let alias = format!("all_{}", case.name);
    let body = json!({"index_patterns": [format!("{}-*", case.name)], "template": {"aliases": {&alias: {}}}});
    let _template = Template::put(&case, "_index_template", body);
    case.nodes(library::titles());
    case.bootstrap();
    let proxy = case.proxy_engine();
    let loading = proxy.hold(Point::AfterEngine, nth(1, Request::is_bulk));
    let rebuild = case.start(&["bootstrap"]);
    loading.wait();
    assert_eq!(case.engine.indices(&alias), [case.generation()]);
    loading.deliver();
    rebuild.wait().succeeds();
    assert_eq!(case.engine.indices(&alias), [case.generation()]);
}

#[test]
fn an_alias_that_is_named_after_its_index_gets_the_name_that_users_know() {
    for kind in ["_index_template", "_template"] {
        let case = library::case("named_alias", 3);
        let (patterns, aliases) = (json!([case.name]), json!({"{index}-read": {}}));
        let body = match kind {
            "_template" => json!({"index_patterns": patterns, "aliases": aliases}),
            _ => json!({"index_patterns": patterns, "template": {"aliases": aliases}}),
        };
        let _template = Template::put(&case, kind, body);
        case.bootstrap();
        case.bootstrap();
        let found = case.engine.get(&format!("/{}/_alias", case.name));
        let aliases = found[case.generation()]["aliases"]
            .as_object()
            .unwrap()
            .keys();
        let read: Vec<&String> = aliases.filter(|alias| alias.ends_with("-read")).collect();
        assert_eq!(read, [&format!("{}-read", case.name)]);
    }
}

#[test]
fn no_index_is_built_while_the_templates_cannot_be_read() {
    let case = library::case("hidden_templates", 3);
    let proxy = case.proxy_engine();
    for path in ["/_index_template?", "/_template"] {
        let _refusal = proxy.refuse(403, move |request| request.path.starts_with(path));
        case.run(&["bootstrap"]).fails().says("403");
        case.assert_nothing_left_behind();
    }
}
