//! `/models`.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Shared, blocking, created, text};
use crate::error::Result;
use crate::models::ModelRecord;

const LARGEST_IMPORT: usize = 512 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_models, import_model))
        .routes(routes!(show_model, remove_model))
        .routes(routes!(export_model))
        .layer(DefaultBodyLimit::max(LARGEST_IMPORT))
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    models: Vec<ModelRecord>,
}

/// List the models, newest first.
#[utoipa::path(get, path = "/models", tag = "models", responses((status = OK, body = ModelList)))]
async fn list_models(State(party): Shared) -> Result<Json<ModelList>> {
    let models = blocking(move || Ok(party.state().models.iter().rev().cloned().collect()));
    Ok(Json(ModelList { models: models.await? }))
}

/// Import a part that this party exported.
#[utoipa::path(
    post, path = "/models", tag = "models", request_body(content = Object),
    responses((status = CREATED, body = ModelRecord))
)]
async fn import_model(State(party): Shared, body: Bytes) -> Result<Response> {
    let model = blocking(move || party.import_model(text(&body, "the model")?)).await?;
    Ok(created(&model))
}

/// Show a model.
#[utoipa::path(
    get, path = "/models/{id}", tag = "models", params(("id" = String, Path)),
    responses((status = OK, body = ModelRecord))
)]
async fn show_model(State(party): Shared, Path(id): Path<String>) -> Result<Json<ModelRecord>> {
    blocking(move || party.state().model(&id).cloned().map(Json)).await
}

/// Export this party's part of a model.
#[utoipa::path(
    get, path = "/models/{id}/export", tag = "models", params(("id" = String, Path)),
    responses((status = OK, body = Object))
)]
async fn export_model(State(party): Shared, Path(id): Path<String>) -> Result<Response> {
    let part = blocking(move || party.export_model(&id)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], part).into_response())
}

/// Remove this party's part of a model.
#[utoipa::path(
    delete, path = "/models/{id}", tag = "models", params(("id" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_model(State(party): Shared, Path(id): Path<String>) -> Result<StatusCode> {
    blocking(move || party.remove_model(&id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
