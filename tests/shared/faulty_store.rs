//! A store in memory that misbehaves at one chosen request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use tokio_util::sync::CancellationToken;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// The request has no effect.
    Fails,
    /// The request has its effect, and then reports an error.
    FailsAfterLanding,
    /// The request has its effect, and then it and every later one fail, as if the process had been killed.
    DiesAfterLanding,
    /// The request, and every later one, waits for [`FaultyStore::resume`].
    Stalls,
}

#[derive(Debug, Clone)]
pub(crate) struct FaultyStore {
    inner: Arc<InMemory>,
    /// With the number of the request that it strikes.
    fault: Option<(Fault, usize)>,
    count: Arc<AtomicUsize>,
    /// The numbers of the requests that wrote or deleted.
    pub(crate) writes: Arc<std::sync::Mutex<Vec<usize>>>,
    /// The objects that were read or written, in order.
    pub(crate) paths: Arc<std::sync::Mutex<Vec<String>>>,
    pub(crate) has_struck: CancellationToken,
    resumed: CancellationToken,
}

impl FaultyStore {
    pub(crate) fn new(inner: &Arc<InMemory>, fault: Option<(Fault, usize)>) -> Self {
        let (count, writes, paths, has_struck, resumed) = Default::default();
        Self { inner: inner.clone(), fault, count, writes, paths, has_struck, resumed }
    }

    pub(crate) fn requests(&self) -> usize {
        self.count.load(Ordering::SeqCst)
    }

    pub(crate) fn resume(&self) {
        self.resumed.cancel();
    }

    async fn request<T>(&self, is_write: bool, work: impl Future<Output = Result<T>>) -> Result<T> {
        let number = self.count.fetch_add(1, Ordering::SeqCst);
        self.writes.lock().unwrap().extend(is_write.then_some(number));
        let Some((fault, at)) = self.fault.filter(|(_, at)| number >= *at) else { return work.await };
        self.has_struck.cancel();
        match (fault, number == at) {
            (Fault::Stalls, _) => {
                self.resumed.cancelled().await;
                return work.await;
            }
            (Fault::Fails | Fault::FailsAfterLanding, false) => return work.await,
            (Fault::FailsAfterLanding | Fault::DiesAfterLanding, true) => drop(work.await),
            (Fault::Fails, true) | (Fault::DiesAfterLanding, false) => {}
        }
        Err(object_store::Error::Generic { store: "faulty", source: format!("{fault:?}").into() })
    }
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.fault)
    }
}

#[async_trait::async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.paths.lock().unwrap().push(location.to_string());
        self.request(true, self.inner.put_opts(location, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.request(true, self.inner.put_multipart_opts(location, options)).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.paths.lock().unwrap().push(location.to_string());
        self.request(false, self.inner.get_opts(location, options)).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |location: Path| {
            let store = store.clone();
            async move { store.request(true, store.inner.delete(&location)).await.map(|()| location) }
        };
        locations.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned());
        let listing = async move { store.request(false, async { Ok(store.inner.list(prefix.as_ref())) }).await };
        futures::stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request(false, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.request(true, self.inner.copy_opts(from, to, options)).await
    }
}
