//! The loop that every learner runs in: rounds, progress and early stopping.
//!
//! With early stopping, the hosts learn when training ends and which round is kept.

use std::collections::VecDeque;

use federation::{Guest, Host, message};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::context::{Context, Role};
use crate::error::{Error, Result};
use crate::step::to_json;

/// A state, and a function that advances it by one tree or epoch.
pub(crate) trait Learner {
    /// All that has been learnt so far. Whatever else a learner holds can be derived again.
    type State: Clone + Serialize + DeserializeOwned;

    /// What one round is called in paths and logs.
    const ROUND: &'static str;

    /// Whether every party knows the losses, and so needs no word on when to stop.
    const SHARED_LOSS: bool = false;

    /// Runs the round with this number, counted from 0.
    fn advance(&mut self, cx: &Context, state: &mut Self::State, round: u32) -> Result<Loss>;
}

/// The losses after a round, at a party that knows them.
#[derive(Default)]
pub(crate) struct Loss {
    pub train: Option<f64>,
    pub validation: Option<f64>,
    /// Every party has found that more rounds would change nothing.
    pub converged: bool,
}

/// The losses of every round that was run, those after the one kept included.
#[derive(Default, Serialize)]
pub(crate) struct History {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub train_loss: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub validation_loss: Vec<f64>,
}

impl History {
    pub(crate) fn scale(&mut self, factor: f64) {
        self.train_loss
            .iter_mut()
            .chain(&mut self.validation_loss)
            .for_each(|loss| *loss *= factor);
    }

    pub(crate) fn entries(&self) -> Map<String, Value> {
        to_json(self).as_object().cloned().unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
enum Verdict {
    GoOn,
    /// Stop, and keep the state from this many rounds ago.
    Keep(u32),
}
message!(Verdict: Guest => Host);

/// Advances `state` for up to `rounds` rounds. With `patience`, it stops after that many rounds
/// without a lower validation loss, and returns the best state.
pub(crate) fn train<L: Learner>(
    cx: &Context,
    learner: &mut L,
    mut state: L::State,
    rounds: u32,
    patience: Option<u32>,
) -> Result<(L::State, History)> {
    let mut history = History::default();
    let mut recent = VecDeque::new();
    cx.progress(0, rounds.into());
    for round in 0..rounds {
        let cx = cx.at(format_args!("{} {}", L::ROUND, round + 1));
        let loss = learner.advance(&cx, &mut state, round)?;
        if loss.train.iter().chain(&loss.validation).any(|loss| !loss.is_finite()) {
            let text = format!(
                "training diverged at {} {}: lower `learning_rate`, or scale the labels",
                L::ROUND,
                round + 1
            );
            return Err(Error::private(text, "training diverged"));
        }
        history.train_loss.extend(loss.train);
        history.validation_loss.extend(loss.validation);
        tracing::info!(
            loss = loss.train,
            validation = loss.validation,
            "{} {}",
            L::ROUND,
            round + 1
        );
        cx.progress((round + 1).into(), rounds.into());

        let last = loss.converged || round + 1 == rounds;
        let Some(patience) = patience else { if last { break } else { continue } };
        recent.push_front(state.clone());
        recent.truncate(patience as usize + 1);
        if let Verdict::Keep(age) = verdict::<L>(&cx, &history, patience, last)? {
            let best = recent.remove(age as usize);
            state = best.ok_or_else(|| Error::breach(&cx.job.guest, "a round that was not run"))?;
            break;
        }
    }
    Ok((state, history))
}

fn verdict<L: Learner>(
    cx: &Context,
    history: &History,
    patience: u32,
    last: bool,
) -> Result<Verdict> {
    if !L::SHARED_LOSS && cx.role != Role::Guest {
        return Ok(cx.guest().receive()?);
    }
    let losses = &history.validation_loss;
    let best = (0..losses.len()).min_by(|&a, &b| losses[a].total_cmp(&losses[b]));
    let age = best.map_or(0, |best| (losses.len() - 1 - best) as u32);
    let verdict = if last || age >= patience { Verdict::Keep(age) } else { Verdict::GoOn };
    if !L::SHARED_LOSS {
        cx.hosts().iter().try_for_each(|host| host.send(&verdict))?;
    }
    Ok(verdict)
}
