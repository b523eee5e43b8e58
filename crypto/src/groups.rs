//! Lists of indices, stored end to end.

use serde::{Deserialize, Serialize};

/// Lists of indices in compressed sparse row form. An index may be in any number of lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Groups {
    /// Where each group ends in `members`. It never decreases.
    pub ends: Vec<u32>,
    /// The members of every group, in order.
    pub members: Vec<u32>,
}

/// Which sums of a group are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Total,
    EveryPrefix,
}

impl Groups {
    /// Adds a group, which may be empty.
    ///
    /// # Panics
    ///
    /// If the groups would hold 2³² members or more.
    pub fn push(&mut self, members: impl IntoIterator<Item = u32>) {
        self.members.extend(members);
        self.ends.push(self.members.len().try_into().expect("groups hold under 2^32 members"));
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no group at all.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The members of each group. A group whose bounds lie outside `members` is empty.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        self.ends.iter().enumerate().map(|(group, &end)| {
            let start = group.checked_sub(1).map_or(0, |before| self.ends[before]);
            self.members.get(start as usize..end as usize).unwrap_or_default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_come_back_as_pushed() {
        let mut groups = Groups::default();
        let lists: [&[u32]; 4] = [&[], &[3, 1, 3], &[], &[0]];
        lists.iter().for_each(|list| groups.push(list.iter().copied()));
        assert_eq!(groups.iter().collect::<Vec<_>>(), lists);
        assert_eq!(groups.len(), 4);
    }

    #[test]
    fn bounds_outside_the_members_give_empty_groups() {
        let groups = Groups { ends: vec![2, 1, 9], members: vec![5, 6] };
        assert_eq!(groups.iter().collect::<Vec<_>>(), [&[5, 6][..], &[], &[]]);
    }
}
