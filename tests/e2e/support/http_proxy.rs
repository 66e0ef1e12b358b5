//! A stand-in before the engine that records requests, and can fail, hold or delay those that a test picks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, Weak, mpsc};

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Engine, RUNTIME, wait_until};

pub struct HttpProxy {
    url: String,
    shared: Arc<Shared>,
    _serving: DropGuard,
}

struct Shared {
    engine: Engine,
    rules: Mutex<Vec<Weak<Interceptor>>>,
    seen: Mutex<Vec<Request>>,
}

type Matcher = dyn Fn(&Request) -> bool + Send + Sync;
type Action = dyn Fn(&Request) -> Reply + Send + Sync;

struct Interceptor {
    matches: Box<Matcher>,
    action: Box<Action>,
    hits: AtomicUsize,
    ended: AtomicBool,
}

/// Applies for as long as it is kept.
#[must_use = "a rule ends when it is dropped"]
pub struct Rule(Arc<Interceptor>);

impl Rule {
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        wait_until(&format!("{count} matching requests"), || {
            self.hits() >= count
        });
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        // A request that is still being answered keeps the interceptor alive.
        self.0.ended.store(true, SeqCst);
    }
}

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// With the query string.
    pub path: String,
    pub headers: axum::http::HeaderMap,
    pub body: Bytes,
    engine: Engine,
}

pub enum Reply {
    Answer(u16, Vec<u8>),
    /// Closes the connection without an answer.
    HangUp,
}

pub struct BulkItem {
    /// `index`, `create`, `update` or `delete`.
    pub operation: String,
    pub id: String,
    lines: String,
}

impl Request {
    fn endpoint(&self) -> &str {
        self.path.split('?').next().unwrap()
    }

    /// Whether it concerns the product's own state index.
    pub fn is_state(&self) -> bool {
        self.path.starts_with("/pg2search-state")
    }

    /// Whether it writes documents.
    pub fn is_bulk(&self) -> bool {
        self.endpoint().ends_with("/_bulk") && !self.is_state()
    }

    /// Whether it points `alias` at an index.
    pub fn is_swap_of(&self, alias: &str) -> bool {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let mut actions = body["actions"].as_array().into_iter().flatten();
        self.endpoint() == "/_aliases" && actions.any(|action| action["add"]["alias"] == alias)
    }

    /// Whether it fetches documents by id.
    pub fn is_fetch(&self) -> bool {
        self.endpoint().ends_with("/_mget") && !self.is_state()
    }

    pub fn is_refresh(&self) -> bool {
        self.endpoint().ends_with("/_refresh") && !self.is_state()
    }

    /// The bulk as it is inside the engine, where its alias has been resolved. Absent if that is gone.
    pub fn resolved(&self) -> Option<Request> {
        let alias = self.endpoint().split('/').nth(1)?;
        let index = self.engine.try_indices(alias).ok()?.pop()?;
        Some(Request {
            path: format!("/{index}/_bulk"),
            ..self.clone()
        })
    }

    pub fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.body, text.as_bytes()).is_some()
    }

    /// The items of a bulk of documents; none for any other request.
    pub fn items(&self) -> Vec<BulkItem> {
        let body = if self.is_bulk() {
            str::from_utf8(&self.body).unwrap()
        } else {
            ""
        };
        let mut lines = body.split_inclusive('\n');
        let mut items = Vec::new();
        while let Some(line) = lines.next() {
            let action: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
            let (operation, target) = action.into_iter().next().unwrap();
            let source = if operation == "delete" {
                ""
            } else {
                lines.next().unwrap()
            };
            let id = target["_id"].as_str().unwrap().to_owned();
            items.push(BulkItem {
                operation,
                id,
                lines: format!("{line}{source}"),
            });
        }
        items
    }

    /// Passes it to the engine.
    pub fn forward(&self) -> Reply {
        let answer = self.engine.exchange(&self.method, &self.path, &self.body);
        answer.map_or(Reply::HangUp, |(status, body)| Reply::Answer(status, body))
    }

    /// Passes a bulk to the engine without the items that `fails` picks, which get this error.
    pub fn fail_items(&self, status: u16, kind: &str, fails: impl Fn(&BulkItem) -> bool) -> Reply {
        let items: Vec<_> = self
            .items()
            .into_iter()
            .map(|item| (fails(&item), item))
            .collect();
        let kept: String = items
            .iter()
            .filter(|(fails, _)| !fails)
            .map(|(_, item)| &*item.lines)
            .collect();
        let mut results = Vec::new().into_iter();
        if !kept.is_empty() {
            // Whatever else the product filters out of the answer, every item needs a result.
            let path = self.path.replace("filter_path=", "filter_path=items,");
            match self.engine.exchange("POST", &path, kept.as_bytes()) {
                Ok((200, body)) => {
                    let mut answer: Value = serde_json::from_slice(&body).unwrap();
                    results = std::mem::take(answer["items"].as_array_mut().unwrap()).into_iter();
                }
                Ok((status, body)) => return Reply::Answer(status, body),
                Err(_) => return Reply::HangUp,
            }
        }
        let target = self.endpoint().split('/').nth(1).unwrap();
        let index = self.engine.try_indices(target).unwrap_or_default().pop();
        let error = json!({"type": kind, "reason": "injected by the test"});
        let results = items.iter().map(|(fails, item)| match fails {
            true => json!({&item.operation: {"_index": index, "_id": item.id, "status": status, "error": error}}),
            false => results.next().unwrap(),
        });
        let answer = json!({"took": 1, "errors": true, "items": results.collect::<Vec<_>>()});
        Reply::Answer(200, answer.to_string().into())
    }
}

impl Reply {
    /// An error as the engine, or a gateway before it, would answer.
    pub fn error(status: u16) -> Self {
        let engine = |kind| json!({"error": {"type": kind, "reason": "injected by the test"}, "status": status});
        let body = match status {
            413 => String::new(),
            429 => engine("circuit_breaking_exception").to_string(),
            503 => engine("cluster_block_exception").to_string(),
            _ => format!("<html><body><h1>{status}</h1></body></html>"),
        };
        Self::Answer(status, body.into())
    }
}

/// Picks only the `number`th request, from 1, that `matches` picks.
pub fn nth(
    number: usize,
    matches: impl Fn(&Request) -> bool + Send + Sync,
) -> impl Fn(&Request) -> bool + Send + Sync {
    let seen = AtomicUsize::new(0);
    move |request| matches(request) && seen.fetch_add(1, SeqCst) + 1 == number
}

/// Where a [`Gate`] stops a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// The engine has not seen it.
    BeforeEngine,
    /// The engine has applied it, but the product has no answer.
    AfterEngine,
}

/// Holds requests at a known point, so that a test can act there. Dropping it discards them.
#[must_use = "a gate ends when it is dropped"]
pub struct Gate {
    _rule: Rule,
    latch: Arc<Latch>,
}

#[derive(Default)]
struct Latch {
    open: Mutex<bool>,
    opened: Condvar,
    deliver: AtomicBool,
    holding: AtomicUsize,
}

impl Latch {
    fn hold(&self, request: &Request, point: Point) -> Reply {
        let early = (point == Point::AfterEngine).then(|| request.forward());
        self.holding.fetch_add(1, SeqCst);
        drop(
            self.opened
                .wait_while(self.open.lock().unwrap(), |open| !*open),
        );
        let reply = match self.deliver.load(SeqCst) {
            true => early.unwrap_or_else(|| request.forward()),
            false => Reply::HangUp,
        };
        self.holding.fetch_sub(1, SeqCst);
        reply
    }

    fn open(&self) {
        *self.open.lock().unwrap() = true;
        self.opened.notify_all();
    }
}

impl Gate {
    pub fn is_holding(&self) -> bool {
        self.latch.holding.load(SeqCst) > 0
    }

    /// Waits until a request is held.
    #[track_caller]
    pub fn wait(&self) {
        wait_until("a request reaches the gate", || self.is_holding());
    }

    /// Lets the held requests go on, even if their sender is long gone, and waits until they have.
    #[track_caller]
    pub fn deliver(self) {
        self.latch.deliver.store(true, SeqCst);
        self.latch.open();
        wait_until("the held requests are delivered", || !self.is_holding());
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.latch.open();
    }
}

impl HttpProxy {
    pub fn before(engine: &Engine) -> Self {
        let shared = Arc::new(Shared {
            engine: engine.clone(),
            rules: Mutex::default(),
            seen: Mutex::default(),
        });
        let listener = RUNTIME
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = axum::Router::new()
            .fallback(serve)
            .with_state(shared.clone());
        let serving = CancellationToken::new();
        RUNTIME.spawn(
            serving
                .clone()
                .run_until_cancelled_owned(axum::serve(listener, app).into_future()),
        );
        Self {
            url,
            shared,
            _serving: serving.drop_guard(),
        }
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The requests that came since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }

    /// Leaves bulks without an answer, as if they were held up inside the engine. Each can be forwarded later.
    pub fn stall_bulks(&self) -> (Rule, mpsc::Receiver<Request>) {
        let (sender, stalled) = mpsc::channel();
        let rule = self.intercept(Request::is_bulk, move |request| {
            if let Some(resolved) = request.resolved() {
                let _ = sender.send(resolved);
            }
            Reply::HangUp
        });
        (rule, stalled)
    }

    /// Answers the matching requests with `action`, which may block. The oldest matching rule wins.
    pub fn intercept(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        action: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Rule {
        let (matches, action) = (Box::new(matches), Box::new(action));
        let rule = Arc::new(Interceptor {
            matches,
            action,
            hits: 0.into(),
            ended: false.into(),
        });
        self.shared
            .rules
            .lock()
            .unwrap()
            .push(Arc::downgrade(&rule));
        Rule(rule)
    }

    /// Answers the matching requests with an error, and keeps them from the engine.
    pub fn refuse(
        &self,
        status: u16,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Rule {
        self.intercept(matches, move |_| Reply::error(status))
    }

    pub fn hold(
        &self,
        point: Point,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Gate {
        let latch = Arc::new(Latch::default());
        let shared = latch.clone();
        Gate {
            _rule: self.intercept(matches, move |request| shared.hold(request, point)),
            latch,
        }
    }
}

impl Shared {
    fn answer(&self, request: &Request) -> Reply {
        self.seen.lock().unwrap().push(request.clone());
        let rules: Vec<_> = self
            .rules
            .lock()
            .unwrap()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        match rules
            .into_iter()
            .find(|rule| !rule.ended.load(SeqCst) && (rule.matches)(request))
        {
            Some(rule) => {
                rule.hits.fetch_add(1, SeqCst);
                (rule.action)(request)
            }
            None => request.forward(),
        }
    }
}

async fn serve(State(shared): State<Arc<Shared>>, request: axum::extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let reply = match axum::body::to_bytes(body, usize::MAX).await {
        Ok(body) => {
            let (method, path) = (head.method.to_string(), head.uri.to_string());
            let request = Request {
                method,
                path,
                headers: head.headers,
                body,
                engine: shared.engine.clone(),
            };
            tokio::task::spawn_blocking(move || shared.answer(&request))
                .await
                .unwrap()
        }
        Err(_) => Reply::HangUp,
    };
    let response = Response::builder().header("content-type", "application/json");
    let response = match reply {
        Reply::Answer(status, body) => response.status(status).body(body.into()),
        // A body that fails before its first byte makes the server drop the connection.
        Reply::HangUp => {
            let failure = futures_util::stream::iter([Err::<Bytes, _>("hung up")]);
            response.status(502).body(Body::from_stream(failure))
        }
    };
    response.unwrap()
}
