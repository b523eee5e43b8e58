//! The operator's REST API. Handlers only translate: the rules are in [`Party`].

mod jobs;
mod models;
mod peers;
mod problem;
mod tables;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::problem::Problem;
use crate::error::{Context, Error, Result};
use crate::party::Party;

type Shared = State<Arc<Party>>;
type Routes = OpenApiRouter<Arc<Party>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "cofit", description = "The operator's API of one party."),
    security(("token" = [])),
    components(schemas(Problem))
)]
struct Document;

pub(crate) fn router(party: Arc<Party>, token: &str) -> Router {
    let api = Routes::new()
        .routes(routes!(openapi))
        .merge(jobs::routes())
        .merge(tables::routes())
        .merge(models::routes())
        .merge(peers::routes());
    let (router, mut document) =
        Routes::with_openapi(Document::openapi()).nest("/api/v1", api).split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let mut document = json!(document);
    problem::document_everywhere(&mut document);

    router
        .fallback(async || Error::not_found("no such route; /api/v1/openapi.json lists them"))
        .layer(Extension(Arc::new(document)))
        // This covers every route above it, and the fallback.
        .layer(middleware::from_fn_with_state(blake3::hash(token.as_bytes()), authenticate))
        .route("/healthz", axum::routing::get(async || Json(json!({"status": "ok"}))))
        .layer(middleware::map_response(problem::from_rejection))
        .with_state(party)
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "party", responses((status = OK, body = Object)))]
async fn openapi(Extension(document): Extension<Arc<Value>>) -> Json<Arc<Value>> {
    Json(document)
}

async fn authenticate(State(token): State<blake3::Hash>, request: Request, next: Next) -> Response {
    let offered = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        // Hashes have one length, so the comparison does not even show the token's.
        .map(|(_, offered)| blake3::hash(offered.trim().as_bytes()));
    let detail = match offered {
        Some(offered) if offered.as_bytes().ct_eq(token.as_bytes()).into() => {
            return next.run(request).await;
        }
        Some(_) => "the token is wrong; it is in operator.token in this party's home",
        None => "send `Authorization: Bearer TOKEN`, with the token from operator.token",
    };
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    (challenge, Problem::new(StatusCode::UNAUTHORIZED, detail)).into_response()
}

/// Runs `work` off the async workers. It goes on to its end even if the caller hangs up.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.cannot("finish the request")?
}

/// A body as text, without the byte order mark that some editors write.
fn text<'a>(body: &'a Bytes, what: &str) -> Result<&'a str> {
    let text = std::str::from_utf8(body)
        .map_err(|_| Error::invalid(format!("{what} is not UTF-8 text; save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// A JSON body, whatever content type the caller named.
fn parse<T: serde::de::DeserializeOwned>(body: &Bytes, what: &str) -> Result<T> {
    serde_json::from_str(text(body, what)?)
        .map_err(|error| Error::invalid(format!("cannot read {what}: {error}")))
}
