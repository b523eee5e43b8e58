//! Small records in sled, mirrored in memory. Whatever can be large is a file that a record names.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Result};
use crate::files;

pub(crate) fn open(path: &Path) -> Result<sled::Db> {
    files::create_private_directory(path)?;
    let config = sled::Config::new().path(path).cache_capacity(8 << 20).flush_every_ms(None);
    // The caller owns the home, but the threads of a server that has just stopped may hold
    // sled's own lock for a moment longer. sled reports that as `Other`.
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        match config.open() {
            Err(sled::Error::Io(error))
                if error.kind() == std::io::ErrorKind::Other && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            opened => return opened.cannot(format_args!("open {}", path.display())),
        }
    }
}

pub(crate) trait Record: Serialize + DeserializeOwned {
    /// The name of the sled tree.
    const KIND: &'static str;

    fn key(&self) -> String;
}

/// All records of one kind. A change is on disk when the call returns.
pub(crate) struct Records<T> {
    tree: sled::Tree,
    records: BTreeMap<String, T>,
}

impl<T: Record> Records<T> {
    pub(crate) fn open(db: &sled::Db) -> Result<Self> {
        let action = format!("read the stored {}", T::KIND);
        let tree = db.open_tree(T::KIND).cannot(&action)?;
        let mut records = BTreeMap::new();
        for value in tree.iter().values() {
            let record: T = files::decode(&value.cannot(&action)?).cannot(&action)?;
            records.insert(record.key(), record);
        }
        Ok(Self { tree, records })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&T> {
        self.records.get(key)
    }

    /// For a change that need not outlive a crash. The next `put` stores it.
    pub(crate) fn in_memory(&mut self, key: &str) -> Option<&mut T> {
        self.records.get_mut(key)
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.records.values()
    }

    pub(crate) fn put(&mut self, record: T) -> Result<()> {
        let key = record.key();
        let stored = self.tree.insert(&key, files::encode(&record)?);
        stored.and_then(|_| self.tree.flush()).cannot(format_args!("store {}", T::KIND))?;
        self.records.insert(key, record);
        Ok(())
    }

    pub(crate) fn remove(&mut self, key: &str) -> Result<()> {
        let removed = self.tree.remove(key);
        removed.and_then(|_| self.tree.flush()).cannot(format_args!("store {}", T::KIND))?;
        self.records.remove(key);
        Ok(())
    }

    pub(crate) fn remove_where(&mut self, doomed: impl Fn(&T) -> bool) -> Result<()> {
        let keys: Vec<_> = self.iter().filter(|record| doomed(record)).map(T::key).collect();
        keys.iter().try_for_each(|key| self.remove(key))
    }
}
