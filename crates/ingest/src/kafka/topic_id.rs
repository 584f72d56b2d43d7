//! Asks a broker for a topic's id, without which a recreated topic would be taken for the old one and skipped.
//!
//! It needs `unsafe`: librdkafka has the call, and `rdkafka` does not wrap it.
#![expect(unsafe_code, reason = "rdkafka has no safe wrapper for DescribeTopics")]

use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as native;
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

/// `None` if the broker is too old to have topic ids.
pub(super) fn topic_id(
    client: &Client<impl ClientContext>,
    broker: i32,
    topic: &str,
    timeout: Duration,
) -> Result<Option<u128>, String> {
    let name = CString::new(topic).map_err(|error| error.to_string())?;
    // SAFETY: `client` keeps the handle alive. librdkafka copies the name, the collection and the options,
    // and counts references to the queue, so it may be released with the request in flight. Each object
    // that is made here is destroyed once, after its last use.
    unsafe {
        let queue = native::rd_kafka_queue_new(client.native_ptr());
        let topics = native::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let options =
            native::rd_kafka_AdminOptions_new(client.native_ptr(), RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        // By default it asks the controller, which not every cluster names.
        let mut problem = [0; 256];
        native::rd_kafka_AdminOptions_set_broker(options, broker, problem.as_mut_ptr(), problem.len());
        native::rd_kafka_DescribeTopics(client.native_ptr(), topics, options, queue);
        native::rd_kafka_AdminOptions_destroy(options);
        native::rd_kafka_TopicCollection_destroy(topics);
        let event = native::rd_kafka_queue_poll(queue, i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX));
        let id = if event.is_null() { Err("the broker did not answer".into()) } else { read_id(event) };
        if !event.is_null() {
            native::rd_kafka_event_destroy(event);
        }
        native::rd_kafka_queue_destroy(queue);
        id
    }
}

/// # Safety
///
/// `event` must be a live answer to `DescribeTopics`.
unsafe fn read_id(event: *mut native::rd_kafka_event_t) -> Result<Option<u128>, String> {
    // SAFETY: every pointer below belongs to the event, and is checked before it is followed.
    unsafe {
        if native::rd_kafka_event_error(event) != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(CStr::from_ptr(native::rd_kafka_event_error_string(event)).to_string_lossy().into_owned());
        }
        let result = native::rd_kafka_event_DescribeTopics_result(event);
        let mut count = 0;
        let topics = if result.is_null() {
            std::ptr::null_mut()
        } else {
            native::rd_kafka_DescribeTopics_result_topics(result, &raw mut count)
        };
        if count == 0 {
            return Err("the broker described no topic".into());
        }
        let error = native::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(CStr::from_ptr(native::rd_kafka_error_string(error)).to_string_lossy().into_owned());
        }
        let id = native::rd_kafka_TopicDescription_topic_id(*topics);
        let halves =
            [native::rd_kafka_Uuid_most_significant_bits(id), native::rd_kafka_Uuid_least_significant_bits(id)];
        let id = u128::from(halves[0].cast_unsigned()) << 64 | u128::from(halves[1].cast_unsigned());
        Ok((id != 0).then_some(id))
    }
}
