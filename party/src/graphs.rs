//! A graph is uploaded as a tar file of its two tables.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use dataset::{Dataset, ReadOptions};

use crate::error::{Context, Error, Result};
use crate::party::Party;
use crate::tables::reading_error;

pub(crate) fn is_archive(path: &Path) -> io::Result<bool> {
    let mut start = tar::Header::new_old();
    let is_whole = File::open(path)?.read_exact(start.as_mut_bytes()).is_ok();
    Ok(is_whole && (start.as_ustar().is_some() || start.as_gnu().is_some()))
}

impl Party {
    /// Takes the two files from wherever in the archive they are, and nothing else.
    pub(crate) fn read_graph(&self, archive: &Path, options: &ReadOptions) -> Result<Dataset> {
        let folder = tempfile::tempdir_in(self.home.uploads()).cannot("store the upload")?;
        let damaged =
            |error| Error::invalid(format!("the tar file is cut short or damaged: {error}"));
        let mut archive = tar::Archive::new(File::open(archive).cannot("read the upload")?);
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let path = entry.path().map_err(damaged)?.into_owned();
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            if !entry.header().entry_type().is_file() || !dataset::graph::is_file_name(name) {
                continue;
            }
            let target = folder.path().join(name);
            if target.exists() {
                return Err(Error::invalid(format!("the tar file has {name} twice")));
            }
            let mut file = File::create(target).cannot("store the upload")?;
            if io::copy(&mut entry, &mut file).cannot("store the upload")? != entry.size() {
                return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        dataset::graph::read(&self.engine, folder.path(), options).map_err(reading_error)
    }
}
