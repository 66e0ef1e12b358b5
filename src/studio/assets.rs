//! The page, as `npm run build` in studio/ left it.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

use super::access::Access;

const FILES: [(&str, &str, &str); 3] = [
    (
        "/studio.js",
        "text/javascript",
        include_str!("../../studio/dist/studio.js"),
    ),
    (
        "/studio.css",
        "text/css",
        include_str!("../../studio/dist/studio.css"),
    ),
    (
        "/licenses.md",
        "text/plain",
        include_str!("../../studio/dist/licenses.md"),
    ),
];

pub fn routes(access: &Access) -> Router {
    let page = include_str!("index.html")
        .replace("{token}", &access.token)
        .replace("{nonce}", &access.style_nonce);
    let mut router = Router::new().route("/", get(Html(page)));
    for (path, kind, content) in FILES {
        let headers = [(CONTENT_TYPE, format!("{kind}; charset=utf-8"))];
        router = router.route(path, get((headers, content)));
    }
    router
}
