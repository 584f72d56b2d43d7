use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::IngestError;
use crate::error::Result;

const EXTENSIONS: &[&str] = &["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "pb", "binpb"];

#[derive(Debug, Clone)]
pub enum Input {
    Stdin,
    File(PathBuf),
    /// What a stream held, in a temporary file.
    Copy(Box<Input>, Arc<File>),
}

/// Expands folders into the data files beneath them; `-` is standard input.
pub fn find_inputs(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let unreadable = |problem: String| IngestError::Input { input: path.display().to_string(), problem };
        if path.as_os_str() == "-" {
            inputs.push(Input::Stdin);
        } else if !path.metadata().map_err(|error| unreadable(format!("{error}; check the path")))?.is_dir() {
            inputs.push(Input::File(path.clone()));
        } else {
            let before = inputs.len();
            // Such names are editors' and engines' own files, and lakes, which must not be fed to themselves.
            let is_data = |entry: &walkdir::DirEntry| {
                entry.depth() == 0
                    || !(entry.file_name().to_string_lossy().starts_with(['.', '_', '~'])
                        || entry.path().join("_tracelake").exists())
            };
            for entry in
                walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_data)
            {
                let entry = entry.map_err(|error| unreadable(error.to_string()))?;
                if entry.file_type().is_file() && EXTENSIONS.contains(&extension(entry.path()).as_str()) {
                    inputs.push(Input::File(entry.into_path()));
                }
            }
            if inputs.len() == before {
                return Err(unreadable(format!(
                    "the folder has no .{} files, gzipped or not; name a file instead",
                    EXTENSIONS.join(", .")
                )));
            }
        }
    }
    Ok(inputs)
}

/// In lower case, and from before any `.gz`.
fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension.to_owned()).unwrap_or_default()
}

impl Input {
    pub fn name(&self) -> String {
        match self {
            Self::Stdin => "standard input".into(),
            Self::File(path) => path.display().to_string(),
            Self::Copy(stream, _) => stream.name(),
        }
    }

    /// `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Stdin => None,
            Self::Copy(_, copy) => copy.metadata().ok().map(|metadata| metadata.len()),
            Self::File(path) => path.metadata().ok().filter(std::fs::Metadata::is_file).map(|metadata| metadata.len()),
        }
    }

    /// The same however its path is spelt; `None` for a stream.
    pub(super) fn place(&self) -> Option<String> {
        let Self::File(path) = self else { return None };
        Some(path.canonicalize().ok()?.display().to_string())
    }

    /// Recognises its first `size` bytes, by that number and by how they start.
    pub(super) fn fingerprint(&self, size: u64) -> Option<String> {
        let mut start = Vec::new();
        self.open().ok()?.take(size.min(1 << 16)).read_to_end(&mut start).ok()?;
        Some(format!("{:016x}", xxhash_rust::xxh3::xxh3_64_with_seed(&start, size)))
    }

    pub(super) fn extension(&self) -> String {
        match self {
            Self::Stdin => String::new(),
            Self::File(path) => extension(path),
            Self::Copy(stream, _) => stream.extension(),
        }
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Stdin => Box::new(io::stdin()),
            Self::File(path) => Box::new(File::open(path)?),
            Self::Copy(_, copy) => {
                let mut copy = copy.try_clone()?;
                copy.rewind()?;
                Box::new(copy)
            }
        })
    }

    /// A load may have to read its inputs twice, and a stream can be read only once.
    pub(super) fn rereadable(self) -> Result<Self> {
        if self.size().is_some() {
            return Ok(self);
        }
        let copy = || {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut self.open()?, &mut file).map(|_| file)
        };
        let copy = copy().map_err(|error| IngestError::Input {
            input: self.name(),
            problem: format!("it cannot be copied to a temporary file ({error}); set TMPDIR to a folder with room. Nothing was stored"),
        })?;
        Ok(Self::Copy(Box::new(self), copy.into()))
    }
}
