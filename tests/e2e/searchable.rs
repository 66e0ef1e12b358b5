//! The daemon refreshes what it has written, unless the user has set the pace.

use serde_json::json;

use crate::support::*;

#[test]
fn a_change_is_refreshed_unless_the_index_has_its_own_interval() {
    let case = library::case("refreshed", 3);
    let paced = case.named("paced");
    case.entries([
        json!({"index": paced, "setting": {"refresh_interval": "1h"}, "nodes": library::titles()}),
        json!({"nodes": library::titles()}),
    ]);
    case.bootstrap();
    let proxy = case.proxy_engine();
    let _daemon = case.daemon();
    let generation = case.generation();
    let refreshes = proxy.intercept(
        move |request| request.is_refresh() && request.path.contains(&generation),
        Request::forward,
    );
    for round in 1..=2 {
        case.sql(&format!("UPDATE book SET title = {round}"));
        case.wait_until_confirmed();
        refreshes.wait_for_hits(round);
    }
    assert!(case.compare(&paced, library::TITLES).is_err());

    let before = refreshes.hits();
    case.sql("UPDATE book SET price = 1");
    case.wait_until_confirmed();
    assert_eq!(refreshes.hits(), before, "nothing was written");
}

#[test]
fn an_engine_that_refuses_refreshes_and_fetches_is_still_followed() {
    let case = library::case("unrefreshed", 3);
    case.bootstrap();
    let proxy = case.proxy_engine();
    let refusals = proxy.refuse(403, |request| request.is_refresh() || request.is_fetch());
    let daemon = case.daemon();
    for round in 1..=2 {
        case.sql(&format!("UPDATE book SET title = {round}"));
        case.expect(library::BOOKS);
    }
    refusals.wait_for_hits(3);
    daemon.stop().never_says("WARN");
}
