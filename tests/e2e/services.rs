//! The test services themselves.

use orefine_tests::{Kafka, S3, unique_name};

#[test]
fn the_services_start_empty() {
    assert_eq!(Kafka::shared().read(&unique_name("nothing"), None), []);
    assert_eq!(S3::shared().list(&S3::shared().bucket()), Vec::<String>::new());
}
