//! `/jobs`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Query, State, rejection::BytesRejection};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Routes, Shared, blocking, text};
use crate::error::{Context, Error, Kind, Result};
use crate::home::OutputFormat;
use crate::jobs::{JobView, LONGEST_JOB, Submitted};
use crate::party::Party;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(submit_job, list_jobs))
        .routes(routes!(show_job))
        .routes(routes!(approve_job))
        .routes(routes!(reject_job))
        .routes(routes!(cancel_job))
        .routes(routes!(job_logs))
        .routes(routes!(job_events))
        .routes(routes!(job_output))
        .layer(DefaultBodyLimit::max(LONGEST_JOB))
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<JobView>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Decision {
    /// Shown to the other parties.
    reason: Option<String>,
}

/// Submit a job. Every party checks it before the answer comes.
#[utoipa::path(
    post, path = "/jobs", tag = "jobs",
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes a retry safe")),
    request_body(content((String = "application/yaml"), (Object = "application/json"))),
    responses(
        (status = CREATED, body = JobView),
        (status = OK, body = JobView, description = "It was submitted before, with this key"),
    )
)]
async fn submit_job(
    State(party): Shared,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            Error::new(Kind::TooLarge, format!("a job file has at most {LONGEST_JOB} bytes"))
        }
        _ => Error::invalid(rejection),
    })?;
    blocking(move || {
        let key = headers.get("idempotency-key").map(|key| key.as_bytes());
        let (status, id) = match party.submit(text(&body, "the job")?, key)? {
            Submitted::New(id) => (StatusCode::CREATED, id),
            Submitted::Before(id) => (StatusCode::OK, id),
        };
        let location = [(header::LOCATION, format!("/api/v1/jobs/{id}"))];
        Ok((status, location, Json(party.view_job(&id.to_string())?)).into_response())
    })
    .await
}

/// List the jobs, newest first.
#[utoipa::path(get, path = "/jobs", tag = "jobs", responses((status = OK, body = JobList)))]
async fn list_jobs(State(party): Shared) -> Result<Json<JobList>> {
    blocking(move || Ok(Json(JobList { jobs: party.list_jobs() }))).await
}

/// Show a job.
#[utoipa::path(
    get, path = "/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = OK, body = JobView))
)]
async fn show_job(State(party): Shared, Path(id): Path<String>) -> Result<Json<JobView>> {
    blocking(move || party.view_job(&id).map(Json)).await
}

/// As a host, consent to a waiting job.
#[utoipa::path(
    post, path = "/jobs/{id}/approve", tag = "jobs", params(("id" = String, Path)),
    responses((status = OK, body = JobView))
)]
async fn approve_job(State(party): Shared, Path(id): Path<String>) -> Result<Json<JobView>> {
    blocking(move || {
        party.approve(&id)?;
        party.view_job(&id).map(Json)
    })
    .await
}

/// As a host, refuse a waiting job. It fails on all parties.
#[utoipa::path(
    post, path = "/jobs/{id}/reject", tag = "jobs", params(("id" = String, Path), Decision),
    responses((status = OK, body = JobView))
)]
async fn reject_job(
    State(party): Shared,
    Path(id): Path<String>,
    Query(decision): Query<Decision>,
) -> Result<Json<JobView>> {
    blocking(move || {
        party.reject(&id, decision.reason.as_deref())?;
        party.view_job(&id).map(Json)
    })
    .await
}

/// Stop a waiting or running job on all parties.
#[utoipa::path(
    post, path = "/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path), Decision),
    responses((status = OK, body = JobView))
)]
async fn cancel_job(
    State(party): Shared,
    Path(id): Path<String>,
    Query(decision): Query<Decision>,
) -> Result<Json<JobView>> {
    blocking(move || {
        party.cancel(&id, decision.reason.as_deref())?;
        party.view_job(&id).map(Json)
    })
    .await
}

/// Read this party's log of a job.
#[utoipa::path(
    get, path = "/jobs/{id}/logs", tag = "jobs", params(("id" = String, Path)),
    responses((status = OK, body = String, content_type = "text/plain"))
)]
async fn job_logs(State(party): Shared, Path(id): Path<String>) -> Result<Response> {
    let path = blocking(move || party.job_log(&id)).await?;
    let body = match tokio::fs::File::open(path).await {
        // Nothing is logged until the checks are over.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Body::empty(),
        opened => stream(opened.cannot("read the job's log")?),
    };
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OutputQuery {
    #[serde(default)]
    format: OutputFormat,
}

/// Download a step's output.
#[utoipa::path(
    get, path = "/jobs/{id}/outputs/{step}", tag = "jobs",
    params(("id" = String, Path), ("step" = String, Path),
        ("format" = Option<String>, Query, description = "csv, the default, or parquet")),
    responses((status = OK, content(("text/csv"), ("application/vnd.apache.parquet"))))
)]
async fn job_output(
    State(party): Shared,
    Path((id, step)): Path<(String, String)>,
    Query(OutputQuery { format }): Query<OutputQuery>,
) -> Result<Response> {
    let path = blocking(move || party.job_output(&id, &step, format)).await?;
    let file = tokio::fs::File::open(path).await.cannot("read the output")?;
    let length = file.metadata().await.cannot("read the output")?.len().to_string();
    let media_type = match format {
        OutputFormat::Csv => "text/csv; charset=utf-8",
        OutputFormat::Parquet => "application/vnd.apache.parquet",
    };
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_LENGTH, &length)];
    Ok((headers, stream(file)).into_response())
}

fn stream(file: tokio::fs::File) -> Body {
    Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))
}

/// Follow a job. Each `job` event holds the whole job, and the stream ends when the job does.
#[utoipa::path(
    get, path = "/jobs/{id}/events", tag = "jobs", params(("id" = String, Path)),
    responses((status = OK, body = String, content_type = "text/event-stream"))
)]
async fn job_events(State(party): Shared, Path(id): Path<String>) -> Result<Response> {
    let mut changed = party.changed.subscribe();
    changed.mark_changed();
    let follower = Follower { party, id, changed, last: String::new(), finished: false };
    // An unknown job gets a 404, not an empty stream.
    follower.look().await?;
    let events = futures_util::stream::unfold(follower, async |mut follower| {
        let event = follower.next().await?;
        Some((Ok::<_, Infallible>(event), follower))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

struct Follower {
    party: Arc<Party>,
    id: String,
    changed: watch::Receiver<()>,
    last: String,
    finished: bool,
}

impl Follower {
    async fn look(&self) -> Result<(String, bool)> {
        let (party, id) = (self.party.clone(), self.id.clone());
        blocking(move || {
            let view = party.view_job(&id)?;
            Ok((serde_json::to_string(&view).cannot("encode the job")?, view.is_finished()))
        })
        .await
    }

    async fn next(&mut self) -> Option<Event> {
        while !self.finished {
            self.changed.changed().await.ok()?;
            let (view, finished) = self.look().await.ok()?;
            self.finished = finished;
            if view != self.last {
                self.last = view;
                return Some(Event::default().event("job").data(&self.last));
            }
        }
        None
    }
}
