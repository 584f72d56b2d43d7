//! The files of `queries/`, built into the binary.

use include_dir::{Dir, File, include_dir};

static QUERIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/queries");

/// One file's SQL, by its path without the extension.
macro_rules! query {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/queries/", $path, ".sql"))
    };
}

pub(crate) use query;

fn named(file: &'static File<'_>) -> Option<(&'static str, &'static str)> {
    Some((file.path().file_name()?.to_str()?.strip_suffix(".sql")?, file.contents_utf8()?))
}

/// Names, with their SQL.
pub(crate) fn jobs() -> impl Iterator<Item = (&'static str, &'static str)> {
    QUERIES.files().filter_map(named)
}

pub(crate) fn within(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    QUERIES.get_dir(folder).into_iter().flat_map(Dir::files).filter_map(named)
}
