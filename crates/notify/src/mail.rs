//! Sends email over SMTP.

use anyhow::{Context, Result, anyhow, bail};
use lettre::message::header::ContentType;
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::Deserialize;
use tracelake_render::result::Email;

use crate::outbound::REQUEST_TIMEOUT;

/// The `[smtp]` section of the configuration.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SmtpSettings {
    pub url: String,
    username: Option<String>,
    pub password: Option<String>,
    from: String,
}

/// Each address gets a message of its own, so that one which is refused holds up no other.
pub struct Mail {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    pub(crate) to: Mailbox,
}

impl SmtpSettings {
    pub fn mail_to(&self, address: &str) -> Result<Mail> {
        // The error would quote the URL, which may hold a password.
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(&self.url).map_err(|_| {
            anyhow!("write smtp.url as smtps://HOST, smtp://HOST:587?tls=required, or smtp://HOST:25 for no TLS")
        })?;
        let transport = match (&self.username, &self.password) {
            (Some(username), Some(password)) => transport.credentials((username, password).into()),
            (None, None) => transport,
            _ => bail!("[smtp] needs both `username` and `password`, or neither"),
        };
        let mailbox = |text: &str| text.parse().with_context(|| format!("`{text}` is not an email address"));
        let transport = transport.timeout(Some(REQUEST_TIMEOUT)).build();
        Ok(Mail { transport, from: mailbox(&self.from)?, to: mailbox(address)? })
    }
}

impl Mail {
    /// A message that the server refuses for good is given up, so that it does not hold up the rest.
    pub(crate) async fn send(&self, email: Email, id: &str, schedule: &str) -> Result<()> {
        match self.transport.send(self.message(email, id)?).await {
            // A code of 53x is about signing in, which the configuration can mend.
            Err(error) if error.is_permanent() && error.status().is_some_and(|code| u16::from(code) / 10 != 53) => {
                tracing::error!(schedule, to = %self.to, %error, "the mail server refused a result, which is not sent again");
                Ok(())
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    fn message(&self, email: Email, id: &str) -> Result<Message> {
        let mut body = match email.html {
            Some(html) => MultiPart::mixed().multipart(MultiPart::alternative_plain_html(email.plain, html)),
            None => MultiPart::mixed().singlepart(SinglePart::plain(email.plain)),
        };
        for attachment in email.attachments {
            let media_type = ContentType::parse(attachment.media_type)?;
            body = body.singlepart(Attachment::new(attachment.name.into()).body(attachment.content, media_type));
        }
        let message = Message::builder().from(self.from.clone()).to(self.to.clone()).subject(email.subject);
        Ok(message.message_id(Some(format!("<{id}@{}>", self.from.email.domain()))).multipart(body)?)
    }
}
