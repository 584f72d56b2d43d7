use std::net::SocketAddr;

use crate::Token;

/// Where a scheduler or an executor listens.
#[derive(Debug, Clone)]
pub struct Node {
    pub listen: SocketAddr,
    /// The name or address by which the rest of the cluster reaches it.
    pub host: String,
    pub token: Token,
}
