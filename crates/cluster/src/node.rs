use std::net::SocketAddr;

/// Where a scheduler or an executor listens.
#[derive(Debug, Clone)]
pub struct Node {
    pub listen: SocketAddr,
    /// The name or address by which the rest of the cluster reaches it.
    pub host: String,
}
