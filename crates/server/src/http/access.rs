use crate::access::Right;
use crate::role::Role;

/// What a route asks of a request, and of the server. There is no default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// The health checks and the way back from a provider, which are open even to other sites.
    Anyone,
    /// Every server has metrics, whatever its roles.
    Metrics,
    /// What it gives is narrowed to what the holder may see.
    Read,
    ReadText,
    /// Changes what all who read see, such as an alert's silence. A producer may label, and must not do this.
    Curate,
    Admin,
    /// The dashboard's page. Another site may link to it, and it offers to sign in.
    Page,
    /// The token comes in the request's body, so the route itself must check it.
    TokenInBody,
    /// OTLP, whose refusals are in the request's own encoding.
    Export,
    /// Flat records. The dashboard's review page sends its scores this way, so either role will do.
    Records,
}

impl Access {
    /// The rights that the guard asks of a request's headers.
    pub(super) fn rights(self) -> &'static [Right] {
        match self {
            Self::Anyone | Self::TokenInBody => &[],
            Self::Metrics | Self::Read | Self::Page => &[Right::Figures],
            Self::ReadText => &[Right::Text],
            Self::Curate => &[Right::Text, Right::Label],
            Self::Admin => &[Right::Admin],
            Self::Export => &[Right::Send],
            Self::Records => &[Right::Label],
        }
    }

    /// The role that the route needs, if it is not among these.
    pub(super) fn missing_role(self, roles: &[Role]) -> Option<Role> {
        let needed = match self {
            Self::Anyone | Self::Metrics => return None,
            Self::Records if roles.contains(&Role::Query) => return None,
            Self::Export | Self::Records => Role::Ingest,
            Self::Read | Self::ReadText | Self::Curate | Self::Admin | Self::Page | Self::TokenInBody => Role::Query,
        };
        (!roles.contains(&needed)).then_some(needed)
    }
}
