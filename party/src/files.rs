//! Files that only their owner can read, that change all at once, and that say their format.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::error::{Context, Error, Result};

/// The format of `party.toml`, and of every record and file under `state/`.
pub(crate) const FORMAT: u32 = 1;

#[derive(Deserialize)]
pub(crate) struct Format {
    pub format: u32,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

pub(crate) fn check_format(format: u32) -> Result<()> {
    if format == FORMAT {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "it has format {format}, and this cofit reads format {FORMAT}; \
         use the version of cofit that wrote it, or a later one"
    )))
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { format: FORMAT, value }).cannot("encode a record")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Format { format } = serde_json::from_slice(bytes).map_err(Error::internal)?;
    check_format(format)?;
    let stored: Versioned<T> = serde_json::from_slice(bytes).map_err(Error::internal)?;
    Ok(stored.value)
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, &encode(value)?)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    decode(read_text(path)?.as_bytes()).cannot(format_args!("read {}", path.display()))
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).cannot(format_args!("read {}", path.display()))
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut draft = draft(path)?;
    draft.write_all(bytes).cannot(format_args!("write {}", path.display()))?;
    publish(draft, path).map(drop)
}

/// An owner-only file beside `path`, which vanishes unless it is [published](publish).
pub(crate) fn draft(path: &Path) -> Result<NamedTempFile> {
    NamedTempFile::new_in(directory_of(path)).cannot(format_args!("write {}", path.display()))
}

/// Puts a finished draft in the place of `path`, durably.
pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> Result<fs::File> {
    let publish = || -> std::io::Result<fs::File> {
        draft.as_file().sync_all()?;
        let file = draft.persist(path)?;
        #[cfg(unix)]
        fs::File::open(directory_of(path))?.sync_all()?;
        Ok(file)
    };
    publish().cannot(format_args!("write {}", path.display()))
}

pub(crate) fn create_private_directory(path: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).cannot(format_args!("create {}", path.display()))
}

/// Removes a file or directory that nothing refers to any more. A failure only wastes space.
pub(crate) fn discard(path: &Path) {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if let Err(error) = removed
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {}: {error}", path.display());
    }
}

pub(crate) fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
}

/// Removes the drafts that a crash left in a directory.
pub(crate) fn discard_drafts(directory: &Path) {
    let paths = list(directory).into_iter().flatten().map(|name| directory.join(name));
    paths.filter(|path| is_draft(path)).for_each(|path| discard(&path));
}

/// Takes away any access of others than the owner, as a copy or an editor may have given it.
pub(crate) fn keep_private(path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode =
        fs::metadata(path).cannot(format_args!("read {}", path.display()))?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    tracing::warn!("others could read {}, and now only its owner can", path.display());
    let private = fs::Permissions::from_mode(mode & 0o700);
    fs::set_permissions(path, private).cannot(format_args!("make {} private", path.display()))
}

/// The names of a directory's entries.
pub(crate) fn list(directory: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(directory).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.cannot(format_args!("list {}", directory.display()))
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
