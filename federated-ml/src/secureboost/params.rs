//! SecureBoost's parameters.

use crypto::Seed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::Load;
use crate::step::Shape;
use crate::target::Objective;
use crate::tree::MAX_DEPTH;
use crate::tree::gain::Judge;
use crate::tree::gradients::Scale;
use crate::tree::grower::{Features, Limits};
use crate::tree::sampling::RowSample;

/// Trains boosted trees on the columns of all parties. The hosts work on encrypted gradients. The
/// guest's output is its prediction for every row.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub(crate) struct SecureBoost {
    #[serde(flatten)]
    pub boosting: Boosting,
    /// The first rounds that use the guest's columns alone. The first trees' leaves say the most
    /// about labels, so the hosts take no part in them.
    pub guest_only_trees: u32,
    /// A node in which one class has more than this share of the rows is finished on the guest's
    /// columns alone, so that the hosts do not see how it divides. Numbers count as two classes:
    /// those above the mean, and the rest.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub max_purity: f64,
    /// What the gradients are encrypted with. `elgamal` is several times faster and sends less. It
    /// chooses splits on rounded gradients.
    pub cipher: CipherName,
    /// The size of the Paillier key: 2048 or 3072.
    #[schemars(range(min = 2048))]
    pub key_bits: u32,
    /// Grows the trees after `guest_only_trees` on the rows with the largest gradients, and a
    /// weighted sample of the others. The hosts learn which rows those are, which hints at labels.
    pub goss: bool,
    /// With `goss`, the share of the rows that is kept for its large gradients.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub top_rate: f64,
    /// With `goss`, the share of all rows that is drawn from the others.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub other_rate: f64,
}

/// What shapes the trees, however the rows or columns are spread.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Boosting {
    /// What to predict. Two different labels mean binary. Text, or three or four whole numbers,
    /// mean multiclass. Fractions, or over 100 different numbers, mean regression. Other labels
    /// need this set.
    pub objective: Option<Objective>,
    /// Rounds of boosting. With `multiclass`, each round grows one tree for each class.
    #[schemars(range(min = 1, max = 10_000))]
    pub num_trees: u32,
    /// The most splits on the way from a root to a leaf.
    #[schemars(range(min = 1, max = MAX_DEPTH))]
    pub max_depth: u32,
    /// The most bins for a column's numbers, and the most categories of a column that can be split off.
    #[schemars(range(min = 2, max = 1024))]
    pub max_bin: u32,
    /// Scales every leaf.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// The L1 penalty on leaf values.
    #[schemars(range(min = 0))]
    pub l1: f64,
    /// The L2 penalty on leaf values.
    #[schemars(range(min = 0))]
    pub l2: f64,
    /// The smallest sum of Hessians in a leaf.
    #[schemars(range(min = 0))]
    pub min_child_weight: f64,
    /// A split must gain more than this.
    #[schemars(range(min = 0))]
    pub min_impurity_split: f64,
    /// The fewest rows in a leaf, and between two splits that are offered for one column. Lower
    /// values tell the other parties more about single rows.
    #[schemars(range(min = 1))]
    pub min_leaf_rows: u32,
    /// The share of the rows that each tree is grown on.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub subsample: f64,
    /// The share of each party's columns that each tree may split on.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub subsample_feature_rate: f64,
    /// Stops after this many rounds without a lower loss on the validation rows, and keeps the
    /// trees up to the best round. It needs a `split` with `validation`.
    #[schemars(range(min = 1, max = 1000))]
    pub early_stopping_rounds: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CipherName {
    Paillier,
    Elgamal,
}

impl Default for SecureBoost {
    fn default() -> Self {
        Self {
            boosting: Boosting::default(),
            guest_only_trees: 1,
            max_purity: 1.0,
            cipher: CipherName::Paillier,
            key_bits: 2048,
            goss: false,
            top_rate: 0.2,
            other_rate: 0.1,
        }
    }
}

impl SecureBoost {
    pub(super) fn check_sampling(&self, problems: &mut Vec<String>) {
        if self.goss && self.subsample < 1.0 {
            problems.push("`goss` samples the rows itself, so `subsample` must be 1".into());
        }
        if self.goss && self.top_rate + self.other_rate > 1.0 {
            problems.push("`top_rate` and `other_rate` must add up to 1 at most".into());
        }
    }

    /// The share of the rows that are encrypted for a tree.
    pub(super) fn sampled_share(&self) -> f64 {
        if self.goss { self.top_rate + self.other_rate } else { self.subsample }
    }
}

impl std::ops::Deref for SecureBoost {
    type Target = Boosting;

    fn deref(&self) -> &Boosting {
        &self.boosting
    }
}

impl Default for Boosting {
    fn default() -> Self {
        Self {
            objective: None,
            num_trees: 30,
            max_depth: 5,
            max_bin: 32,
            learning_rate: 0.3,
            l1: 0.0,
            l2: 0.1,
            min_child_weight: 1.0,
            min_impurity_split: 0.0,
            min_leaf_rows: 10,
            subsample: 1.0,
            subsample_feature_rate: 1.0,
            early_stopping_rounds: None,
        }
    }
}

impl Boosting {
    pub(crate) fn check(&self, input: Shape, problems: &mut Vec<String>) {
        Objective::check_offered(self.objective, problems);
        input.need_validation(self.early_stopping_rounds, problems);
    }

    /// The trees of a round.
    pub(crate) fn width(&self, load: &Load) -> f64 {
        if self.objective == Some(Objective::Regression) { 1.0 } else { load.outputs }
    }

    /// The most nodes of a tree that are split.
    pub(crate) fn forks(&self) -> f64 {
        f64::from((1u32 << self.max_depth) - 1)
    }

    pub(crate) fn judge(&self, scale: Scale) -> Judge {
        let Self { l1, l2, min_child_weight, learning_rate, .. } = *self;
        Judge { scale, l1, l2, min_child_weight, min_gain: self.min_impurity_split, learning_rate }
    }

    /// The draws for one tree, among the columns of `party`.
    pub(crate) fn limits(&self, tree: &Seed, party: &str, features: &Features) -> Limits {
        Limits {
            rows: RowSample::new(tree, self.subsample),
            slots: features.sample_slots(tree, party, self.subsample_feature_rate),
            min_rows: self.min_leaf_rows.into(),
        }
    }
}
