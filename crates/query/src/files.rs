//! The files of `queries/`, built into the binary.

use include_dir::{Dir, File, include_dir};

static QUERIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/queries");

fn named(file: &'static File<'_>) -> Option<(&'static str, &'static str)> {
    Some((file.path().file_name()?.to_str()?.strip_suffix(".sql")?, file.contents_utf8()?))
}

/// The built-in jobs, by name, with their SQL.
pub(crate) fn jobs() -> impl Iterator<Item = (&'static str, &'static str)> {
    QUERIES.files().filter_map(named)
}

/// The files of one folder, by name, with their SQL.
pub fn files_in(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    QUERIES.get_dir(folder).into_iter().flat_map(Dir::files).filter_map(named)
}

pub(crate) fn views() -> impl Iterator<Item = (&'static str, &'static str)> {
    files_in("views")
}

pub(crate) fn rollups() -> impl Iterator<Item = (&'static str, &'static str)> {
    files_in("rollups")
}
