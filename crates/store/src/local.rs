//! A folder as an object store whose writes survive a power cut. `LocalFileSystem` alone never syncs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Debug, Default)]
pub(crate) struct SyncedFolder(LocalFileSystem);

impl std::fmt::Display for SyncedFolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The bytes reach the disk before the name does, so a file is never seen half written.
fn write_durably(target: &std::path::Path, payload: &PutPayload, may_replace: bool) -> io::Result<()> {
    let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let to_create: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder)?;
    // Listings skip names that end in `#` and digits.
    let mut staged = target.as_os_str().to_owned();
    staged.push(format!("#{}", uuid::Uuid::new_v4().as_u64_pair().1));
    let publish = || {
        let mut file = File::create_new(&staged)?;
        payload.iter().try_for_each(|bytes| file.write_all(bytes))?;
        file.sync_all()?;
        if may_replace { fs::rename(&staged, target) } else { fs::hard_link(&staged, target) }
    };
    let published = publish();
    let _ = fs::remove_file(&staged);
    published?;
    let mut changed = to_create.iter().filter_map(|created| created.parent()).chain([folder]);
    changed.try_for_each(|folder| File::open(folder)?.sync_all())
}

/// Deletes the half-written files that killed processes left under `root`. Deleting a live one only fails its write.
pub(crate) fn delete_staged(root: &std::path::Path, written_before: SystemTime) -> u64 {
    let is_staged = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
            && entry.metadata().is_ok_and(|file| file.modified().is_ok_and(|time| time < written_before))
    };
    let entries = walkdir::WalkDir::new(root).into_iter().flatten();
    entries.filter(is_staged).filter(|entry| fs::remove_file(entry.path()).is_ok()).count() as u64
}

#[async_trait::async_trait]
impl ObjectStore for SyncedFolder {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if matches!(options.mode, PutMode::Update(_)) {
            return self.0.put_opts(location, payload, options).await;
        }
        let target = self.0.path_to_filesystem(location)?;
        let may_replace = options.mode == PutMode::Overwrite;
        let write = move || match write_durably(&target, &payload, may_replace) {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && target.is_file() => {
                Err(Error::AlreadyExists { path: target.display().to_string(), source: error.into() })
            }
            Err(error) => Err(Error::Generic {
                store: "local",
                source: format!("cannot write {}: {error}", target.display()).into(),
            }),
        };
        tokio::task::spawn_blocking(write).await?
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}
