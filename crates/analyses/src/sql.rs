/// The SQL of one file of `queries/`, by its path without the extension.
macro_rules! query {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/queries/", $path, ".sql"))
    };
}

pub(crate) use query;
