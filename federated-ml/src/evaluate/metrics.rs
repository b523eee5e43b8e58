//! The metrics, defined as in scikit-learn. All are weighted but the confusion matrix.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::labels::Truths;
use crate::target::likeliest;

/// Scored rows whose truth is known.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cases {
    pub truths: Truths,
    /// For each row, a probability for each class, or the one predicted number.
    pub scores: Vec<f64>,
}

impl Cases {
    /// The metrics that are defined for these rows. No classes means regression.
    pub(crate) fn measure(&self, classes: &[String], threshold: f64) -> Map<String, Value> {
        let mut all = Map::from_iter([("rows".into(), self.truths.len().into())]);
        if self.truths.iter().all(|&(_, weight)| weight == 0.0) {
            return all;
        }
        if classes.is_empty() {
            insert_defined(&mut all, self.errors());
            return all;
        }
        // Two classes are judged by the second, more by the mean over all.
        let judged = usize::from(classes.len() == 2)..classes.len();
        let ranks: Vec<(f64, f64)> =
            judged.clone().filter_map(|class| self.auc_and_ks(class)).collect();
        let log_loss =
            self.mean(|truth, scores| -libm::log(scores[truth as usize].max(f64::EPSILON)));
        insert_defined(
            &mut all,
            [
                ("auc", average(ranks.iter().map(|rank| rank.0))),
                (
                    "ks",
                    if classes.len() == 2 {
                        average(ranks.iter().map(|rank| rank.1))
                    } else {
                        f64::NAN
                    },
                ),
                ("log_loss", log_loss),
            ],
        );

        let mut counts = vec![vec![0u64; classes.len()]; classes.len()];
        let mut weights = vec![vec![0.0; classes.len()]; classes.len()];
        for (truth, weight, scores) in self.rows() {
            let guess = match scores {
                [_, score] => usize::from(*score > threshold),
                _ => likeliest(scores),
            };
            counts[truth as usize][guess] += 1;
            weights[truth as usize][guess] += weight;
        }
        insert_defined(&mut all, rates(&weights, judged));
        all.insert("confusion".into(), json!({ "classes": classes, "counts": counts }));
        all
    }

    fn rows(&self) -> impl Iterator<Item = (f64, f64, &[f64])> {
        let scores = self.scores.chunks(self.scores.len() / self.truths.len());
        self.truths.iter().zip(scores).map(|(&(truth, weight), scores)| (truth, weight, scores))
    }

    fn mean(&self, of: impl Fn(f64, &[f64]) -> f64) -> f64 {
        let sum: f64 = self.rows().map(|(truth, weight, scores)| weight * of(truth, scores)).sum();
        sum / self.truths.iter().map(|(_, weight)| weight).sum::<f64>()
    }

    fn errors(&self) -> [(&'static str, f64); 3] {
        let squared = self.mean(|truth, scores| (truth - scores[0]).powi(2));
        let centre = self.mean(|truth, _| truth);
        let variance = self.mean(|truth, _| (truth - centre).powi(2));
        let absolute = self.mean(|truth, scores| (truth - scores[0]).abs());
        [("rmse", squared.sqrt()), ("mae", absolute), ("r2", 1.0 - squared / variance)]
    }

    /// One class against the rest. There is no curve unless both sides have rows.
    fn auc_and_ks(&self, class: usize) -> Option<(f64, f64)> {
        let mut ranked: Vec<(f64, bool, f64)> = self
            .rows()
            .map(|(truth, weight, scores)| (scores[class], truth as usize == class, weight))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let weight_of = |rows: &[(f64, bool, f64)], side: bool| -> f64 {
            rows.iter().filter(|row| row.1 == side).map(|row| row.2).sum()
        };
        let (positive, negative) = (weight_of(&ranked, true), weight_of(&ranked, false));
        if positive == 0.0 || negative == 0.0 {
            return None;
        }
        let (mut hits, mut false_alarms, mut auc, mut ks) = (0.0, 0.0, 0.0, 0.0f64);
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            let (up, right) = (weight_of(tied, true) / positive, weight_of(tied, false) / negative);
            auc += right * (hits + up / 2.0);
            hits += up;
            false_alarms += right;
            ks = ks.max((hits - false_alarms).abs());
        }
        Some((auc.min(1.0), ks.min(1.0)))
    }
}

/// From a matrix of weights, with a row for each true class.
fn rates(weights: &[Vec<f64>], judged: std::ops::Range<usize>) -> [(&'static str, f64); 4] {
    let actual = |class: usize| weights[class].iter().sum::<f64>();
    let guessed = |class: usize| weights.iter().map(|row| row[class]).sum::<f64>();
    let share = |class: usize, of: f64| if of > 0.0 { weights[class][class] / of } else { 0.0 };
    let present = judged.filter(|&class| actual(class) + guessed(class) > 0.0);
    let right: f64 = (0..weights.len()).map(|class| weights[class][class]).sum();
    [
        ("accuracy", right / (0..weights.len()).map(actual).sum::<f64>()),
        ("precision", average(present.clone().map(|class| share(class, guessed(class))))),
        ("recall", average(present.clone().map(|class| share(class, actual(class))))),
        ("f1", average(present.map(|class| share(class, (actual(class) + guessed(class)) / 2.0)))),
    ]
}

/// NaN if there are no values.
fn average(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn insert_defined<const N: usize>(all: &mut Map<String, Value>, metrics: [(&str, f64); N]) {
    let defined = metrics.into_iter().filter(|(_, value)| value.is_finite());
    all.extend(defined.map(|(name, value)| (name.to_owned(), value.into())));
}
