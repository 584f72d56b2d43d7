use crate::column::text_enum;
use crate::row::row;
use crate::{Text, Time};

text_enum! {
    pub enum AuditAction {
        Query = "query",
        ReadText = "read_text",
        Label = "label",
        Decision = "decision",
        Forget = "forget",
        Mask = "mask",
        Repair = "repair",
        SignIn = "sign_in",
        SignOut = "sign_out",
    }
}

row! {
    /// Something that someone did with the lake. Only the right `admin` reads this table.
    pub struct AuditEntry {
        /// When it was done.
        pub time: Time,
        /// The token's name, the person who signed in, or the user who ran a command; NULL on a server without tokens.
        pub actor: Option<Text>,
        /// One of query, read_text, label, decision, forget, mask, repair, sign_in, sign_out.
        pub action: AuditAction,
        /// One of http, postgres, mcp, cli.
        pub via: Text,
        /// The SQL, the job, the trace, or what was changed.
        pub detail: Option<Text>,
    }
}
