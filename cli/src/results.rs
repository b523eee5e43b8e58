//! A job's metrics as people read them. Steps are told apart by the shape of their metrics, not by name.

use serde_json::{Map, Value};

use crate::console::{items, show, table};

const IMPORTANT_COLUMNS: usize = 10;

/// A confusion matrix with more classes is left to `--json`.
const CLASSES: usize = 12;

/// Renders the metrics of every step, with a blank line around each table.
pub(crate) fn render(metrics: &Value) -> String {
    let (mut lines, mut tables) = (Vec::new(), Vec::new());
    for (step, metrics) in metrics.as_object().into_iter().flatten() {
        let Some(metrics) = metrics.as_object().filter(|metrics| !metrics.is_empty()) else {
            continue;
        };
        if metrics.values().all(Value::is_object) {
            tables.push(by_part(step, metrics));
            tables.extend(
                metrics.iter().next_back().and_then(|(part, metrics)| confusion(part, metrics)),
            );
        } else {
            lines.push(format!("{step}: {}", summary(metrics)));
            tables.extend(metrics.get("importance").and_then(importance));
        }
    }
    paragraphs([lines.join("\n")].into_iter().chain(tables))
}

/// Joins the blocks that are not empty.
pub(crate) fn paragraphs(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// The plain values, and where each curve ends.
fn summary(metrics: &Map<String, Value>) -> String {
    let entry = |(name, value): (&String, &Value)| {
        let value = value.as_array().map_or(Some(value), |curve| curve.last())?;
        (!value.is_object() && !value.is_null())
            .then(|| format!("{} {}", name.replace('_', " "), show(value)))
    };
    metrics.iter().filter_map(entry).collect::<Vec<_>>().join(", ")
}

/// A row for each metric, and a column for each part of the rows, such as train and test.
fn by_part(step: &str, parts: &Map<String, Value>) -> String {
    let mut names: Vec<&String> = Vec::new();
    for (name, value) in parts.values().filter_map(Value::as_object).flatten() {
        if !value.is_object() && !names.contains(&name) {
            names.push(name);
        }
    }
    let header: Vec<&str> = [step].into_iter().chain(parts.keys().map(String::as_str)).collect();
    let row = |name: &String| {
        [name.clone()].into_iter().chain(parts.values().map(|part| show(&part[name]))).collect()
    };
    table(&header, names.into_iter().map(row))
}

fn confusion(part: &str, metrics: &Value) -> Option<String> {
    let (classes, counts) =
        (items(&metrics["confusion"]["classes"]), items(&metrics["confusion"]["counts"]));
    let predicted = classes.iter().map(|class| format!("predicted {}", show(class)));
    let header: Vec<String> = [format!("{part} rows")].into_iter().chain(predicted).collect();
    let row = |(class, counts)| {
        [format!("truly {}", show(class))].into_iter().chain(items(counts).iter().map(show))
    };
    let rows = classes.iter().zip(counts).map(|pair| row(pair).collect());
    (1..=CLASSES).contains(&classes.len()).then(|| table(&header, rows))
}

fn importance(entries: &Value) -> Option<String> {
    let gain = |entry: &Value| entry["gain"].as_f64().unwrap_or(0.0);
    let mut entries: Vec<&Value> =
        items(entries).iter().filter(|entry| gain(entry) > 0.0).collect();
    entries.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
    let total: f64 = entries.iter().map(|entry| gain(entry)).sum();
    let row = |entry: &&Value| {
        let column = entry["column"].as_str().unwrap_or("(private)").to_owned();
        vec![
            column,
            show(&entry["party"]),
            show(&entry["splits"]),
            format!("{:.1}%", 100.0 * gain(entry) / total),
        ]
    };
    (!entries.is_empty()).then(|| {
        table(
            &["column", "party", "splits", "gain"],
            entries.iter().take(IMPORTANT_COLUMNS).map(row),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn metrics_become_lines_and_tables() {
        let metrics = json!({
            "psi": { "rows": 21000 },
            "boost": { "train_loss": [0.6, 0.5], "validation_loss": [], "importance": [
                { "party": "bank", "column": "age", "splits": 2, "gain": 1.0 },
                { "party": "telco", "column": null, "splits": 5, "gain": 3.0 },
            ] },
            "evaluate": {
                "train": { "rows": 8, "auc": 0.9 },
                "test": { "rows": 2, "confusion": { "classes": ["no", "yes"], "counts": [[1, 1], [0, 0]] } },
            },
            "nothing": {},
        });
        let expected = "\
psi: rows 21,000
boost: train loss 0.5000

column     party  splits   gain
(private)  telco       5  75.0%
age        bank        2  25.0%

evaluate   train  test
rows           8     2
auc       0.9000     -

test rows  predicted no  predicted yes
truly no              1              1
truly yes             0              0";
        assert_eq!(render(&metrics), expected);
    }
}
