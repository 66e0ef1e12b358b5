//! Clusters with settings that a bare node does not have.

use pg2search::search::bulk::{self, Destination, Operation};
use pg2search::search::client::Client;
use pg2search::search::{Cluster, fetch, generation};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::connections::{run, settings};
use crate::support::library::{self, BOOKS, TITLES};
use crate::support::*;

fn connect(url: &str) -> Cluster {
    let client = Client::new(&settings(&[("ELASTICSEARCH_URL", url)]).search).unwrap();
    run(Cluster::connect(&client)).unwrap()
}

/// Amazon's Multi-AZ with Standby is set up so.
#[test]
fn three_zones_get_a_copy_each() {
    let node = PrivateSearch::start_with(
        "",
        &[
            "node.attr.zone=a",
            "cluster.routing.allocation.awareness.attributes=zone",
            "cluster.routing.allocation.awareness.force.zone.values=a,b,c",
            "cluster.routing.allocation.awareness.balance=true",
        ],
    );
    let case = library::stock(Case::on("three_zones", &shared_pg_url(), &node.url(0)), 3);
    case.bootstrap();
    case.expect_now(BOOKS);
    case.entries([json!({"nodes": library::titles(), "setting": {"number_of_replicas": 1}})]);
    case.run(&["bootstrap"])
        .fails()
        .says("awareness attributes [3]");
    case.expect_now(BOOKS);
}

#[test]
fn a_rebuild_with_no_room_for_its_shards_waits_beside_the_live_index() {
    let node = PrivateSearch::start(1);
    let case = library::stock(Case::on("shard_limit", &shared_pg_url(), &node.url(0)), 10);
    let limit = |shards: Value| {
        let settings = json!({"persistent": {"cluster.max_shards_per_node": shards}});
        case.engine.put("/_cluster/settings", settings);
    };
    case.bootstrap();
    limit(json!(3));
    case.run(&["bootstrap"])
        .fails()
        .says("cluster.max_shards_per_node");
    let daemon = case.daemon();
    library::change_everything(&case);
    case.expect(BOOKS);

    case.nodes(library::titles());
    daemon.signal("HUP");
    daemon.wait_for("cluster.max_shards_per_node");
    library::change_everything(&case);
    case.expect(BOOKS);
    daemon.stop();
    limit(Value::Null);
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(TITLES);
}

/// Elasticsearch applies a bulk in parts when it is short of memory, as these settings make it.
#[test]
fn no_part_of_a_split_bulk_creates_an_index() {
    let node = PrivateSearch::start_with(
        "",
        &[
            "indexing_pressure.memory.split_bulk.watermark.low=0b",
            "indexing_pressure.memory.split_bulk.watermark.high=0b",
        ],
    );
    let ids: Vec<String> = (0..40_000).map(|id| id.to_string()).collect();
    let delete = |id| Operation {
        id,
        routing: None,
        version: Some(1),
        source: None,
    };
    let mut operations: Vec<Operation> = ids.iter().map(|id| delete(id.as_str())).collect();
    operations[0].source = Some(b"{}");
    let cluster = connect(&node.url(0));
    let failed = run(bulk::send(
        &cluster,
        Destination::plain("lost-alias"),
        &operations,
    ))
    .unwrap();
    assert_eq!(Engine::new(&node.url(0)).indices("lost-alias*"), [""; 0]);
    assert!(!failed.is_empty());
}

#[test]
fn the_loss_of_an_alias_is_told_apart_on_every_engine() {
    let case = Case::new("lost_alias");
    case.engine.put(&format!("/{}", case.name), json!({}));
    let actions = [
        generation::add_hidden(&case.name, &case.named("new")),
        generation::remove(&case.name, &case.named("lost")),
    ];
    let cluster = connect(&shared_search_url());
    let error = run(generation::change_aliases(&cluster, &actions)).unwrap_err();
    assert!(error.is_missing_target(), "{error}");
    assert!(pg2search::sync::retry::classify(&error.into()).may_pass());
}

#[test]
fn a_scroll_is_closed_even_if_it_is_abandoned_or_may_not_be_cleared() {
    let case = library::case("scrolls", 10);
    case.bootstrap();
    let proxy = case.proxy_engine();
    let cluster = connect(&proxy.url());
    let index = run(generation::describe(&cluster, &case.name))
        .unwrap()
        .remove(0);
    let open = || {
        let statistics = case.engine.get(&format!("/{}/_stats/search", case.name));
        statistics["_all"]["total"]["search"]["open_contexts"].clone()
    };
    run(async {
        let mut scroll = fetch::Scroll::documents(&cluster, &index, 2, false);
        assert!(scroll.next().await.unwrap().is_some());
    });
    wait_until("the scroll is closed", || open() == 0);

    let _refusal = proxy.refuse(403, |request| request.method == "DELETE");
    proxy.take_requests();
    case.run(&["verify"])
        .succeeds()
        .says("cannot close a scroll");
    // The engine looks for scrolls that have run out only once a minute.
    let requests = proxy.take_requests();
    let count = |matches: fn(&Request) -> bool| requests.iter().filter(|it| matches(it)).count();
    assert_eq!(
        count(|it| it.mentions(r#""scroll":"1ms""#)),
        count(|it| it.path.contains("?scroll="))
    );
}

#[test]
fn opensearch_in_compatibility_mode_is_dated_by_its_lucene() {
    let case = library::case("compatibility", 3);
    let proxy = case.proxy_engine();
    for (lucene, is_too_old) in [("8.10.1", true), ("9.7.0", true), ("9.12.1", false)] {
        let about = json!({"cluster_uuid": "c", "version": {"number": "7.10.2", "lucene_version": lucene},
                           "tagline": "The OpenSearch Project: https://opensearch.org/"});
        let _about = proxy.intercept(
            |request| request.path == "/",
            move |_| Reply::Answer(200, about.to_string().into()),
        );
        match is_too_old {
            true => case
                .run(&["bootstrap"])
                .fails()
                .says("use OpenSearch 2.12 or later"),
            false => case.run(&["check"]).succeeds(),
        };
        case.assert_nothing_left_behind();
    }
}

/// The actions that lifecycle policies take, taken by hand.
#[test]
fn what_a_lifecycle_policy_does_to_a_generation_is_outlasted() {
    let case = library::case("lifecycle", 10);
    let daemon = case.daemon();
    case.expect(BOOKS);
    let block = |is_on: bool| {
        case.engine.put(
            &format!("/{}/_settings", case.name),
            json!({"index.blocks.write": is_on}),
        );
    };
    block(true);
    library::change_everything(&case);
    daemon.wait_for("cluster_block_exception");
    block(false);
    case.expect(BOOKS);

    case.engine.delete(&format!("/{}", case.generation()));
    library::change_everything(&case);
    case.expect(BOOKS);

    // The alias then leads to an empty index, which is filled like one that was made by hand.
    case.engine
        .post(&format!("/{0}/_rollover/{0}-000002", case.name), json!({}));
    library::change_everything(&case);
    case.expect(BOOKS);
    daemon.stop();
}

/// OpenSearch 3 throttles a queue of 50 creations or 200 changes of aliases, and hundreds of indices then never started.
#[test]
fn many_indices_are_not_all_opened_at_once() {
    let case = library::case("many_indices", 1);
    let entry =
        |number| json!({"index": case.named(&format!("n{number}")), "nodes": library::titles()});
    case.entries((0..20).map(entry));
    let proxy = case.proxy_engine();
    let is_creation =
        |request: &Request| request.method == "PUT" && request.mentions("fingerprint");
    let (open, (sender, counts)) = (AtomicUsize::new(0), std::sync::mpsc::channel());
    let _rule = proxy.intercept(is_creation, move |request| {
        sender
            .send(open.fetch_add(1, Ordering::SeqCst) + 1)
            .unwrap();
        let reply = request.forward();
        open.fetch_sub(1, Ordering::SeqCst);
        reply
    });
    case.bootstrap();
    let counts = Vec::from_iter(counts.try_iter());
    assert!(
        counts.len() == 20 && counts.iter().all(|open| *open <= 16),
        "{counts:?}"
    );
}
