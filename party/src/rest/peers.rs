//! `/card`, `/peers` and `/grants`: whom this party knows, and what they may read.

use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use federation::Card;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Shared, blocking, parse};
use crate::error::Result;
use crate::grants::Grant;
use crate::peers::Peer;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(show_card))
        .routes(routes!(add_peer, list_peers))
        .routes(routes!(check_peer))
        .routes(routes!(remove_peer))
        .routes(routes!(add_grant, list_grants))
        .routes(routes!(remove_grant))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Peer)]
struct PeerView {
    name: String,
    url: String,
    /// Of the certificate. Compare it with the one that the peer's operator reads out.
    fingerprint: String,
    #[schema(value_type = String, format = DateTime)]
    added: Timestamp,
}

impl PeerView {
    fn new(Peer { card, added }: Peer) -> Self {
        Self { fingerprint: card.fingerprint(), name: card.name, url: card.url, added }
    }
}

#[derive(Serialize, ToSchema)]
struct PeerList {
    peers: Vec<PeerView>,
}

#[derive(Serialize, ToSchema)]
struct PeerCheck {
    name: String,
    /// The version of cofit that both parties run.
    version: &'static str,
    /// For the call and the call back together.
    milliseconds: u64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewGrant {
    table: String,
    to: String,
    /// Any of `partial-scores` and `arbiter-holds-data`.
    #[serde(default)]
    allow: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct GrantList {
    grants: Vec<Grant>,
}

/// Show this party's card, as its peers need it.
#[utoipa::path(get, path = "/card", tag = "party", responses((status = OK, body = Object)))]
async fn show_card(State(party): Shared) -> Json<Card> {
    Json(party.card.clone())
}

/// Pin a peer's card, or take a new URL from it.
#[utoipa::path(
    post, path = "/peers", tag = "peers", request_body(content = Object, description = "card.json"),
    responses((status = CREATED, body = PeerView))
)]
async fn add_peer(State(party): Shared, body: Bytes) -> Result<(StatusCode, Json<PeerView>)> {
    let peer = blocking(move || party.add_peer(parse(&body, "the card")?).map(PeerView::new));
    Ok((StatusCode::CREATED, Json(peer.await?)))
}

/// List the peers.
#[utoipa::path(get, path = "/peers", tag = "peers", responses((status = OK, body = PeerList)))]
async fn list_peers(State(party): Shared) -> Result<Json<PeerList>> {
    let peers =
        blocking(move || Ok(party.state().peers.iter().cloned().map(PeerView::new).collect()));
    Ok(Json(PeerList { peers: peers.await? }))
}

/// Check that each side can call the other, and that their versions agree.
#[utoipa::path(
    post, path = "/peers/{name}/check", tag = "peers", params(("name" = String, Path)),
    responses((status = OK, body = PeerCheck))
)]
async fn check_peer(State(party): Shared, Path(name): Path<String>) -> Result<Json<PeerCheck>> {
    blocking(move || {
        let start = Instant::now();
        party.check_peer(&name)?;
        let milliseconds = start.elapsed().as_millis() as u64;
        Ok(Json(PeerCheck { name, version: party.version, milliseconds }))
    })
    .await
}

/// Remove a peer and its grants, and cancel its unfinished jobs.
#[utoipa::path(
    delete, path = "/peers/{name}", tag = "peers", params(("name" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_peer(State(party): Shared, Path(name): Path<String>) -> Result<StatusCode> {
    blocking(move || party.remove_peer(&name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let a peer's jobs read a table without approval, those that are waiting too.
#[utoipa::path(
    post, path = "/grants", tag = "grants", request_body = NewGrant,
    responses((status = CREATED, body = Grant))
)]
async fn add_grant(State(party): Shared, body: Bytes) -> Result<(StatusCode, Json<Grant>)> {
    let NewGrant { table, to, allow } = parse(&body, "the grant")?;
    Ok((StatusCode::CREATED, Json(blocking(move || party.add_grant(table, to, allow)).await?)))
}

/// List the grants.
#[utoipa::path(get, path = "/grants", tag = "grants", responses((status = OK, body = GrantList)))]
async fn list_grants(State(party): Shared) -> Result<Json<GrantList>> {
    let grants = blocking(move || Ok(party.state().grants.iter().cloned().collect()));
    Ok(Json(GrantList { grants: grants.await? }))
}

/// Remove a grant. Jobs that have not started need approval again.
#[utoipa::path(
    delete, path = "/grants/{table}/{to}", tag = "grants",
    params(("table" = String, Path), ("to" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_grant(
    State(party): Shared,
    Path((table, to)): Path<(String, String)>,
) -> Result<StatusCode> {
    blocking(move || party.remove_grant(&table, &to)).await?;
    Ok(StatusCode::NO_CONTENT)
}
