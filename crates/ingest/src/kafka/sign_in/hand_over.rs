#![expect(unsafe_code, reason = "rdkafka's own way to set a token drops the extensions, which Confluent Cloud needs")]

use std::ffi::{CStr, CString};

use rdkafka::ClientContext;
use rdkafka::bindings as native;
use rdkafka::client::Client;
use rdkafka::types::RDKafkaRespErr;

use super::Token;

/// Only librdkafka's log shows it. A broker takes the name from the token.
const PRINCIPAL: &CStr = c"tracelake";

pub(super) fn hand_over(
    client: &Client<impl ClientContext>,
    token: &Token,
    extensions: &[(String, String)],
) -> Result<(), String> {
    let text = |text: &String| CString::new(text.as_str()).map_err(|_| "it holds a zero byte");
    let value = text(&token.value)?;
    let extensions =
        extensions.iter().flat_map(|(key, value)| [key, value]).map(text).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
    let mut problem = [0_u8; 256];
    // SAFETY: `client` keeps the handle alive. The strings outlive the call, which copies them, and each length is
    // that of its own buffer.
    let code = unsafe {
        native::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            value.as_ptr(),
            token.expires_at.0 / 1000,
            PRINCIPAL.as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            problem.as_mut_ptr().cast(),
            problem.len(),
        )
    };
    if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Ok(());
    }
    Err(CStr::from_bytes_until_nul(&problem).unwrap_or_default().to_string_lossy().into_owned())
}
