//! The dashboard: the static files in `party/dashboard`, which are a client of the REST API.

mod report;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::error::{Error, Result};

/// Nothing from outside, nothing inline, no HTML from strings, no form posts and no framing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// A debug build reads these from the source tree at each request.
#[derive(rust_embed::Embed)]
#[folder = "dashboard"]
struct Files;

/// These need no token, and say nothing about the party.
pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route("/dashboard/{*path}", get(async |Path(path): Path<String>| file(&path)))
}

fn file(path: &str) -> Result<Response> {
    Ok(([(header::CONTENT_TYPE, media_type(path))], read(path)?).into_response())
}

fn read(path: &str) -> Result<Vec<u8>> {
    let missing = || Error::not_found(format!("the dashboard has no file {path:?}"));
    Ok(Files::get(path).ok_or_else(missing)?.data.into_owned())
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html;charset=utf-8",
        Some("js") => "text/javascript;charset=utf-8",
        Some("css") => "text/css;charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain;charset=utf-8",
    }
}

/// Tells browsers what they may do with an answer of the operator port.
pub(crate) async fn restrict(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
