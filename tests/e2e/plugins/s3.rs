//! `lob-offload` to a real S3 server.

use orefine_tests::{Kafka, Running, S3, Workspace, free_port, unique_name};

const SCHEMA: &str = "CREATE TABLE APPLSYS.FND_LOBS (FILE_ID NUMBER(9) PRIMARY KEY, FILE_DATA BLOB);";

fn workspace(name: &str, files: &[Vec<u8>], store: &str, secret: &str) -> Workspace {
    let statements = files.iter().enumerate().flat_map(|(id, content)| {
        let content = const_hex::encode(content);
        [
            format!(r#"insert into "APPLSYS"."FND_LOBS"("FILE_ID","FILE_DATA") values ('{id}',EMPTY_BLOB())"#),
            format!(r#"update "APPLSYS"."FND_LOBS" set "FILE_DATA" = HEXTORAW('{content}') where "FILE_ID" = '{id}'"#),
            "commit".to_owned(),
        ]
    });
    let workspace = Workspace::new();
    workspace.capture("capture", SCHEMA, &statements.collect::<Vec<_>>());
    let config = format!(
        "name = '{name}'
        source.capture = 'capture'
        sink.kafka.brokers = '{}'
        [[plugin]]
        use = 'lob-offload'
        config.columns = ['FILE_DATA']
        limits = {{ memory = '4MiB', time = '4m' }}
        grants.store = '{store}'
        grants.s3 = {{ endpoint = '{}', access_key_id = '{}', secret_access_key = '{secret}' }}",
        Kafka::shared().brokers,
        S3::shared().endpoint,
        S3::ACCESS_KEY,
    );
    workspace.write("orefine.toml", config);
    workspace
}

#[test]
fn a_blob_arrives_as_its_url_and_the_object_matches() {
    let (s3, name) = (S3::shared(), unique_name("offload"));
    let bucket = s3.bucket();
    let in_two_parts = (0..9_000_001_u32).map(|index| (index % 251) as u8).collect();
    let files = [b"%PDF-1.7 a small one".to_vec(), in_two_parts];
    workspace(&name, &files, &format!("s3://{bucket}/ebs/lobs"), S3::SECRET_KEY).run(&["run"]).succeeds();

    let mut records = Kafka::shared().read(&name, None);
    records.retain(|record| record.topic.ends_with("APPLSYS.FND_LOBS"));
    assert_eq!((records.len(), s3.list(&bucket).len()), (2, 2));
    for row in records.iter().map(|record| &record.value["after"]) {
        let (content, stored) = (&files[row["FILE_ID"].as_u64().unwrap() as usize], &row["FILE_DATA"]);
        let key = stored["url"].as_str().unwrap().strip_prefix(&format!("s3://{bucket}/")).unwrap();
        assert!(key.starts_with("ebs/lobs/") && stored["size"] == content.len(), "{stored}");
        assert!(s3.get(&bucket, key) == *content, "{key} differs");
    }
}

#[test]
fn no_record_names_an_object_that_the_store_refused() {
    let (name, bucket, files) = (unique_name("refused"), S3::shared().bucket(), [b"content".to_vec()]);
    let outcome = workspace(&name, &files, &format!("s3://{bucket}"), "a-wrong-secret").run(&["run"]);
    assert!(!outcome.stops(&["CDC-7011", "SignatureDoesNotMatch"]).stderr.contains("a-wrong-secret"));
    workspace(&name, &files, "s3://no-such-bucket", S3::SECRET_KEY).run(&["run"]).stops(&["CDC-7011", "NoSuchBucket"]);
    assert_eq!(Kafka::shared().read(&format!("{name}.APPLSYS"), None), []);
}

#[test]
fn check_asks_the_store_and_leaves_nothing_in_it() {
    let (name, bucket) = (unique_name("checked"), S3::shared().bucket());
    let check = |store: &str, secret| workspace(&name, &[], store, secret).run(&["check"]);
    assert!(check(&format!("s3://{bucket}/lobs"), S3::SECRET_KEY).succeeds().stdout.contains("takes objects"));
    assert_eq!(S3::shared().list(&bucket), [""; 0]);
    assert!(check(&format!("s3://{bucket}"), "a-wrong-secret").stops(&[]).stdout.contains("SignatureDoesNotMatch"));
    assert!(check("s3://no-such-bucket", S3::SECRET_KEY).stops(&[]).stdout.contains("NoSuchBucket"));

    let local = Workspace::new();
    local.capture("capture", SCHEMA, &["commit"]);
    let plugin = "[[plugin]]\nuse = 'lob-offload'\nconfig.columns = ['FILE_DATA']";
    let check = |store: &str| {
        let start = "name = 'local'\nsource.capture = 'capture'\nsink.files.dir = 'out'";
        local.write("orefine.toml", format!("{start}\n{plugin}\ngrants.store = '{store}'"));
        local.run(&["check"])
    };
    check("lobs").succeeds();
    assert!(!local.path("lobs").exists());
    assert!(check("orefine.toml/lobs").stops(&[]).stdout.contains("cannot be written"));
}

#[test]
fn the_environment_gives_what_the_config_leaves_out_and_overrides_nothing() {
    let (s3, nowhere) = (S3::shared(), format!("http://127.0.0.1:{}", free_port()));
    let keys = format!("access_key_id = '{}', secret_access_key = '{}'", S3::ACCESS_KEY, S3::SECRET_KEY);
    for (in_config, endpoint) in [(format!("endpoint = '{}'", s3.endpoint), &nowhere), (keys, &s3.endpoint)] {
        let bucket = s3.bucket();
        let workspace = workspace(&unique_name("environment"), &[b"content".to_vec()], &format!("s3://{bucket}"), "");
        let config = std::fs::read_to_string(workspace.path("orefine.toml")).unwrap();
        let (start, _) = config.split_once("grants.s3").unwrap();
        workspace.write("orefine.toml", format!("{start}grants.s3 = {{ {in_config} }}"));
        let mut run = workspace.command(&["run"]);
        run.envs([("AWS_ACCESS_KEY_ID", S3::ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", S3::SECRET_KEY)]);
        run.envs([("AWS_ENDPOINT_URL", &nowhere), ("AWS_ENDPOINT_URL_S3", endpoint)]).env_remove("AWS_SESSION_TOKEN");
        Running::start(&mut run).wait().succeeds();
        assert_eq!(s3.list(&bucket).len(), 1);
    }
}
