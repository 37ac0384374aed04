//! Which member of a group owns each partition, as the members themselves see it.

use anyhow::{Context, Result, bail};

pub struct Ledger {
    owners: Vec<Option<usize>>,
    shares: Vec<Vec<i32>>,
}

impl Ledger {
    pub fn new(members: usize, partitions: usize) -> Self {
        Self { owners: vec![None; partitions], shares: vec![Vec::new(); members] }
    }

    /// Replaces what `member` owns, and fails if another member still has any of it.
    pub fn record(&mut self, member: usize, share: &[i32]) -> Result<()> {
        for partition in std::mem::replace(&mut self.shares[member], share.to_vec()) {
            self.owners[partition as usize] = None;
        }
        for &partition in share {
            let owner = self.owners.get_mut(partition as usize);
            let owner = owner.with_context(|| format!("there is no partition {partition}"))?;
            if let Some(other) = owner.replace(member) {
                bail!("members {other} and {member} both own partition {partition}");
            }
        }
        Ok(())
    }

    /// Whether every partition has an owner, and the shares differ by one at most.
    pub fn is_settled(&self) -> bool {
        let (partitions, members) = (self.owners.len(), self.shares.len());
        let fair = partitions / members..=partitions.div_ceil(members);
        self.shares.iter().all(|share| fair.contains(&share.len()))
            && self.owners.iter().all(Option::is_some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_may_move_only_after_its_owner_gave_it_up() {
        let mut ledger = Ledger::new(3, 2);
        ledger.record(0, &[0, 1]).unwrap();
        ledger.record(0, &[0]).unwrap();
        ledger.record(1, &[1]).unwrap();
        let error = ledger.record(2, &[0]).unwrap_err();
        assert_eq!(error.to_string(), "members 0 and 2 both own partition 0");
    }

    #[test]
    fn a_group_with_an_idle_member_or_an_unowned_partition_has_not_settled() {
        let mut ledger = Ledger::new(2, 3);
        ledger.record(0, &[0, 1, 2]).unwrap();
        assert!(!ledger.is_settled());
        ledger.record(0, &[0]).unwrap();
        ledger.record(1, &[1]).unwrap();
        assert!(!ledger.is_settled());
        ledger.record(1, &[1, 2]).unwrap();
        assert!(ledger.is_settled());
    }
}
