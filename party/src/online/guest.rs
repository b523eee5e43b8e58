//! The guest's side of online scoring: read the rows, ask the hosts, and put the scores together.

use std::sync::Arc;
use std::time::Duration;

use federated_ml::{Answer, Scorer};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ulid::Ulid;
use utoipa::ToSchema;

use super::{LONGEST_ID, MOST_ROWS, Question, Reply, VERSION, lock};
use crate::error::{Context, Error, Kind, Result, printable};
use crate::party::Party;

type Row = Map<String, Value>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Prediction)]
pub(crate) struct Request {
    /// Up to 1,000, each with `id` and the guest's columns. Null is a missing value.
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Row>,
    /// Whether each score comes with what the guest's columns, and each host, add to its margin.
    #[serde(default)]
    reasons: bool,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Scored {
    /// The id of the model that scored all these rows.
    #[schema(value_type = String)]
    model: Ulid,
    /// In the order given: each has `id`, and either the fields of a scoring job's output, or `error`
    /// and `code`.
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Row>,
}

/// Why one row has no score.
struct Fault {
    code: &'static str,
    text: String,
}

impl Fault {
    fn invalid(text: impl ToString) -> Self {
        Self { code: "invalid_row", text: text.to_string() }
    }
}

/// A request that has been read, and waits for the hosts.
pub(crate) struct Pending {
    model: Ulid,
    scorer: Arc<Scorer>,
    request: Request,
    /// For each row, its place in the question.
    places: Vec<Result<usize, Fault>>,
    /// None if no row can be asked about.
    question: Option<Vec<u8>>,
}

fn id_of(row: &Row) -> Result<String, Fault> {
    match row.get("id") {
        Some(Value::String(id)) if (1..=LONGEST_ID).contains(&id.len()) => Ok(id.clone()),
        Some(Value::Number(id)) if !id.is_f64() => Ok(id.to_string()),
        _ => Err(Fault::invalid(format!(
            "\"id\" must be a whole number, or text of 1 to {LONGEST_ID} bytes"
        ))),
    }
}

impl Party {
    /// The guest's part of the model that an id or an alias names.
    pub(super) fn scorer(&self, name: &str) -> Result<(Ulid, Arc<Scorer>)> {
        let (id, added) = {
            let state = self.state();
            let model = state.named_model(name)?;
            if model.guest != self.name() {
                return Err(Error::conflict(format!(
                    "only its guest, {}, can score with this model",
                    model.guest
                )));
            }
            (model.id, model.added)
        };
        if let Some((_, scorer)) =
            lock(&self.online.scorers).get(&id).filter(|kept| kept.0 == added)
        {
            return Ok((id, scorer.clone()));
        }
        let scorer =
            Arc::new(Scorer::new(&self.load_model(&id.to_string())?).map_err(Error::invalid)?);
        lock(&self.online.scorers).insert(id, (added, scorer.clone()));
        Ok((id, scorer))
    }

    pub(crate) fn begin_scoring(&self, name: &str, request: Request) -> Result<Pending> {
        let (model, scorer) = self.scorer(name)?;
        if request.rows.len() > MOST_ROWS {
            return Err(Error::new(
                Kind::TooLarge,
                format!("a request has at most {MOST_ROWS} rows; score more with a job"),
            ));
        }
        if request.reasons && !scorer.has_reasons() {
            return Err(Error::invalid("only trees and linear models give `reasons`"));
        }
        let mut ids = Vec::new();
        let place = |row: &Row| {
            if !scorer.hosts().is_empty() {
                let id = id_of(row)?;
                scorer.check(row).map_err(Fault::invalid)?;
                ids.push(id);
            }
            Ok(ids.len().saturating_sub(1))
        };
        let places = request.rows.iter().map(place).collect();
        let question =
            (!ids.is_empty()).then(|| (VERSION, Question { model: model.to_string(), ids }));
        let question = question
            .map(|it| postcard::to_stdvec(&it))
            .transpose()
            .cannot("encode the question")?;
        Ok(Pending { model, scorer, request, places, question })
    }

    /// Asks all the hosts at once.
    pub(crate) async fn ask_hosts(&self, pending: &Pending) -> Vec<federation::Result<Vec<u8>>> {
        let Some(question) = &pending.question else { return Vec::new() };
        let timeout = Duration::from_millis(self.config.predict_timeout_ms);
        let ask = |host: &String| self.network.query(host, question.clone(), timeout);
        futures_util::future::join_all(pending.scorer.hosts().iter().map(ask)).await
    }
}

impl Pending {
    pub(crate) fn finish(self, replies: Vec<federation::Result<Vec<u8>>>) -> Scored {
        let Self { model, scorer, request, places, .. } = self;
        let asked = places.iter().flatten().count();
        let read = |(host, reply): (&String, federation::Result<Vec<u8>>)| {
            // Later lines are help for an operator.
            let reply =
                reply.map_err(|error| error.to_string().lines().take(1).collect::<String>())?;
            match postcard::from_bytes::<Reply>(&reply) {
                Ok(Ok(answers)) if answers.len() == asked => Ok(answers),
                Ok(Err(why)) => Err(format!("{host} says: {}", printable(&why))),
                _ => Err(format!("{host} gave an answer that makes no sense")),
            }
        };
        let replies = Vec::from_iter(scorer.hosts().iter().zip(replies).map(read));
        let score = |row: &Row, place: usize| {
            let mut answers = Vec::new();
            for (host, reply) in scorer.hosts().iter().zip(&replies) {
                let (code, text) = match reply.as_ref().map(|answers| &answers[place]) {
                    Ok(Answer::Found(bytes)) => {
                        answers.push(bytes.as_slice());
                        continue;
                    }
                    Ok(Answer::Unknown) => {
                        ("unknown_id", format!("{host} has no row with this id"))
                    }
                    Ok(_) => ("host_row", format!("{host} cannot score its row for this id")),
                    Err(why) => ("host_unavailable", why.clone()),
                };
                return Err(Fault { code, text });
            }
            scorer.score(row, &answers, request.reasons).map_err(Fault::invalid)
        };
        let answer = |(row, place): (&Row, Result<usize, Fault>)| {
            let mut fields =
                Row::from_iter([("id".into(), row.get("id").cloned().unwrap_or_default())]);
            match place.and_then(|place| score(row, place)) {
                Ok(scores) => fields.extend(scores),
                Err(Fault { code, text }) => {
                    fields.extend([("error".into(), text.into()), ("code".into(), code.into())])
                }
            }
            fields
        };
        Scored { model, rows: request.rows.iter().zip(places).map(answer).collect() }
    }
}
