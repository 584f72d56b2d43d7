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

/// Whether the answer says that the message is too large or the mailbox does not exist, by RFC 5321's code or RFC 3463's.
/// Most other permanent answers are about signing in, relaying or a quota, and pass once someone mends that.
fn is_final(code: u16, answer: &str) -> bool {
    code == 552 && !answer.contains("5.2.2")
        || code >= 500 && ["5.1.1 ", "5.3.4 "].iter().any(|status| answer.contains(status))
}

impl Mail {
    /// A message that the server refuses for good is given up, so that it does not hold up the rest.
    pub(crate) async fn send(&self, email: Email, id: &str, schedule: &str) -> Result<()> {
        match self.transport.send(self.message(email, id)?).await {
            Err(error) if error.status().is_some_and(|code| is_final(code.into(), &error.to_string())) => {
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

#[cfg(test)]
#[test]
fn only_an_answer_about_the_message_or_the_mailbox_gives_a_result_up() {
    let answers = [
        (550, "5.1.1 no such user"),
        (552, "5.3.4 too large"),
        (550, "5.7.1 relaying denied"),
        (554, "the sender is not verified"),
        (552, "5.2.2 mailbox full"),
        (535, "5.7.8 wrong password"),
    ];
    assert_eq!(answers.map(|(code, answer)| is_final(code, answer)), [true, true, false, false, false, false]);
}
