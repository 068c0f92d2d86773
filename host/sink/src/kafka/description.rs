//! A topic's id, and what the login may do to it, as the broker says without any of it being done.
//! The `rdkafka` crate does not wrap this request.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::time::Duration;

use orefine_model::Result;
use rdkafka::bindings as native;
use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;

use super::client::ClientCallbacks;

pub struct Description {
    /// Differs from that of an earlier topic with the same name. It is all zeros before Kafka 2.8.
    pub id: String,
    pub may_write: bool,
    pub may_read: bool,
}

/// Frees an object of librdkafka when it is dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the object is ours alone, and the function is the one that frees its type.
            unsafe { self.1(self.0) }
        }
    }
}

/// The topics must differ from each other. One is left out if the broker does not say, as before Kafka 2.3.
pub fn describe(
    client: &Client<ClientCallbacks>,
    topics: &[&str],
    timeout: Duration,
) -> Result<BTreeMap<String, Description>> {
    let names: Vec<_> = topics.iter().filter_map(|&topic| CString::new(topic).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (handle, millis) = (client.native_ptr(), timeout.as_millis().min(3_600_000) as i32);
    // SAFETY: the client and the names outlive the calls, which copy what they keep. Each object is freed once, after
    // its last use, and a queue may be freed while a request that answers to it is still under way.
    unsafe {
        let queue = Owned(native::rd_kafka_queue_new(handle), native::rd_kafka_queue_destroy);
        let asked = native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let asked = Owned(asked, native::rd_kafka_TopicCollection_destroy);
        let options =
            native::rd_kafka_AdminOptions_new(handle, native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned(options, native::rd_kafka_AdminOptions_destroy);
        let refusal = native::rd_kafka_AdminOptions_set_include_authorized_operations(options.0, 1);
        drop(Owned(refusal, native::rd_kafka_error_destroy));
        native::rd_kafka_DescribeTopics(handle, asked.0, options.0, queue.0);
        let event = Owned(native::rd_kafka_queue_poll(queue.0, millis), native::rd_kafka_event_destroy);
        let code = match event.0.is_null() {
            true => RDKafkaErrorCode::OperationTimedOut,
            false => native::rd_kafka_event_error(event.0).into(),
        };
        match code {
            RDKafkaErrorCode::NoError => Ok(read_answer(native::rd_kafka_event_DescribeTopics_result(event.0))),
            code => Err(client.context().unavailable(format_args!("topics cannot be described: {code}"))),
        }
    }
}

/// # Safety
///
/// `answer` must belong to an event that is not freed yet.
unsafe fn read_answer(answer: *const native::rd_kafka_DescribeTopics_result_t) -> BTreeMap<String, Description> {
    let (mut found, mut topic_count) = (BTreeMap::new(), 0);
    // SAFETY: every pointer belongs to the event, and each list is read within the length that came with it.
    unsafe {
        let topics = native::rd_kafka_DescribeTopics_result_topics(answer, &mut topic_count);
        for topic in (0..topic_count).map(|index| *topics.add(index)) {
            let mut count = 0;
            let operations = native::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
            if operations.is_null() {
                continue;
            }
            let may = |wanted| (0..count).any(|index| *operations.add(index) == wanted);
            let name = CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic)).to_string_lossy().into_owned();
            let (may_write, may_read) =
                (may(Operation::RD_KAFKA_ACL_OPERATION_WRITE), may(Operation::RD_KAFKA_ACL_OPERATION_READ));
            let id = native::rd_kafka_Uuid_base64str(native::rd_kafka_TopicDescription_topic_id(topic));
            let id = if id.is_null() { String::new() } else { CStr::from_ptr(id).to_string_lossy().into_owned() };
            found.insert(name, Description { id, may_write, may_read });
        }
    }
    found
}
