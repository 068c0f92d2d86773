//! Both sides together, over TLS on loopback.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use orefine_model::settings::Secret;
use orefine_model::{LogNumber, Mark, Result};

use crate::client::SourceHost;
use crate::folder::LogFolder;
use crate::log_name::{LogFormat, USUAL_FORMATS};
use crate::protocol::OfferedLog;
use crate::receiver::{Checkpoints, synchronise};
use crate::server::Server;
use crate::{TRANSFER_FAILED, tls};

const LOG_SIZE: usize = 700_000;

struct Hosts {
    root: tempfile::TempDir,
    source: SourceHost,
    folder: LogFolder,
}

impl Hosts {
    fn start() -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("archive")).unwrap();
        let (certificate, key) = self_signed(root.path(), "server");
        let token = Secret::new("0123456789abcdef");
        let server = Server {
            dir: root.path().join("archive"),
            formats: USUAL_FORMATS.map(|text| LogFormat::parse(text).unwrap()).into(),
            settle: Duration::from_secs(3600),
            token: token.clone(),
            acceptor: tls::acceptor(&certificate, &key).unwrap(),
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let source =
            SourceHost { host: "127.0.0.1".into(), port, connector: tls::connector(&certificate).unwrap(), token };
        std::thread::spawn(move || server.listen(&listener));
        Self { folder: LogFolder::open(&root.path().join("mined")).unwrap(), root, source }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes a log that the archiver finished long ago.
    fn archive(&self, name: &str, size: usize) -> Vec<u8> {
        let mut content = vec![0; size];
        openssl::rand::rand_bytes(&mut content).unwrap();
        let path = self.path("archive").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30))
            .unwrap();
        content
    }

    fn ship(&self, checkpoints: Vec<Option<Mark>>) -> Result<u64> {
        synchronise(&self.source, &self.folder, &Checkpoints(checkpoints))
    }

    fn received(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("mined")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name != ".partial");
        names.sort();
        names
    }

    fn holds(&self, name: &str, content: &[u8]) -> bool {
        fs::read(self.path("mined").join(name)).unwrap() == content
    }
}

fn self_signed(folder: &Path, name: &str) -> (PathBuf, PathBuf) {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut subject = X509Name::builder().unwrap();
    subject.append_entry_by_text("CN", name).unwrap();
    let subject = subject.build();
    let mut builder = X509::builder().unwrap();
    builder.set_version(2).unwrap();
    builder.set_subject_name(&subject).unwrap();
    builder.set_issuer_name(&subject).unwrap();
    builder.set_pubkey(&key).unwrap();
    builder.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    let names = SubjectAlternativeName::new().ip("127.0.0.1").build(&builder.x509v3_context(None, None)).unwrap();
    builder.append_extension(names).unwrap();
    builder.sign(&key, MessageDigest::sha256()).unwrap();
    let paths = (folder.join(format!("{name}.crt")), folder.join(format!("{name}.key")));
    fs::write(&paths.0, builder.build().to_pem().unwrap()).unwrap();
    fs::write(&paths.1, key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    paths
}

/// Relays one connection to `port`, and cuts it once `limit` bytes have come back.
fn relay_that_breaks(port: u16, limit: u64) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (near, far) = (listener.accept().unwrap().0, TcpStream::connect(("127.0.0.1", port)).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &near, &mut &far));
            io::copy(&mut (&far).take(limit), &mut &near).unwrap();
            drop(listener);
            near.shutdown(Shutdown::Both).unwrap();
        });
    });
    relay_port
}

fn resuming_in(logs: &[(u16, u32)]) -> Option<Mark> {
    let oldest_logs = logs.iter().map(|&(thread, sequence)| LogNumber { thread, sequence }).collect();
    Some(Mark { oldest_logs, ..Mark::default() })
}

#[test]
fn logs_arrive_once_under_their_names_and_again_if_they_change() {
    let hosts = Hosts::start();
    let first = hosts.archive("1_7_99.dbf", LOG_SIZE);
    let second = hosts.archive("2031_01_02/o1_mf_1_8_abc_.arc", 512);
    assert_eq!(hosts.ship(vec![]).unwrap(), LOG_SIZE as u64 + 512);
    assert!(hosts.holds("1_7_99.dbf", &first) && hosts.holds("o1_mf_1_8_abc_.arc", &second));
    assert_eq!(hosts.ship(vec![]).unwrap(), 0);

    let longer = hosts.archive("1_7_99.dbf", LOG_SIZE + 1);
    hosts.ship(vec![]).unwrap();
    assert!(hosts.holds("1_7_99.dbf", &longer));
}

#[test]
fn a_cut_transfer_shows_nothing_and_resumes_where_it_ended() {
    let mut hosts = Hosts::start();
    let content = hosts.archive("1_7_99.dbf", LOG_SIZE);
    let port = hosts.source.port;
    hosts.source.port = relay_that_breaks(port, 300_000);
    assert_eq!(hosts.ship(vec![]).unwrap_err().code(), Some(TRANSFER_FAILED));
    assert!(hosts.received().is_empty());

    let kept = fs::metadata(hosts.path("mined/.partial/1_7_99.dbf")).unwrap().len();
    assert!(kept > 200_000);
    hosts.source.port = port;
    assert_eq!(hosts.ship(vec![]).unwrap(), LOG_SIZE as u64 - kept);
    assert!(hosts.holds("1_7_99.dbf", &content));
}

#[test]
fn a_damaged_partial_copy_fails_its_checksum_and_is_fetched_anew() {
    let hosts = Hosts::start();
    let content = hosts.archive("1_7_99.dbf", LOG_SIZE);
    fs::write(hosts.path("mined/.partial/1_7_99.dbf"), [0; 1000]).unwrap();
    hosts.archive("1_8_99.dbf", 10);
    assert!(hosts.ship(vec![]).unwrap_err().cause().contains("failed its checksum"));
    assert_eq!(hosts.received(), ["1_8_99.dbf"]);
    hosts.ship(vec![]).unwrap();
    assert!(hosts.holds("1_7_99.dbf", &content));
}

#[cfg(unix)]
#[test]
fn only_finished_logs_inside_the_folder_are_offered() {
    let hosts = Hosts::start();
    hosts.archive("1_1_99.dbf", 10);
    hosts.archive("users01.dbf", 10);
    hosts.archive("../other/1_2_99.dbf", 10);
    std::os::unix::fs::symlink(hosts.path("other/1_2_99.dbf"), hosts.path("archive/1_2_99.dbf")).unwrap();
    std::os::unix::fs::symlink(hosts.path("other"), hosts.path("archive/linked")).unwrap();
    fs::write(hosts.path("archive/1_3_99.dbf"), "still being archived").unwrap();
    hosts.ship(vec![]).unwrap();
    assert_eq!(hosts.received(), ["1_1_99.dbf"]);

    let mut client = hosts.source.connect().unwrap();
    let listed = client.list().unwrap().remove(0);
    for name in ["users01.dbf", "1_2_99.dbf", "../1_2_99.dbf"] {
        let error = client.fetch(&OfferedLog { name: name.into(), ..listed.clone() }, &hosts.folder).unwrap_err();
        assert!(error.cause().contains("not on offer"), "{error}");
    }
}

#[test]
fn a_wrong_token_or_certificate_is_a_usage_error() {
    let mut hosts = Hosts::start();
    hosts.archive("1_7_99.dbf", 10);
    hosts.source.token = Secret::new("fedcba9876543210");
    let error = hosts.ship(vec![]).unwrap_err();
    assert_eq!((error.code(), error.cause()), (None, "the source host refuses: the token is wrong"));

    hosts.source.connector = tls::connector(&self_signed(hosts.root.path(), "other").0).unwrap();
    let error = hosts.ship(vec![]).unwrap_err();
    assert!(error.code().is_none() && error.cause().contains("not trusted"), "{error}");
    assert!(hosts.received().is_empty());
}

#[test]
fn a_log_is_deleted_once_every_pipeline_resumes_after_it() {
    let hosts = Hosts::start();
    let logs = ["1_7_99.dbf", "1_8_99.dbf", "1_9_99.dbf", "2_1_99.dbf"];
    for name in logs {
        hosts.archive(name, 10);
    }
    hosts.ship(vec![resuming_in(&[(1, 9)]), None]).unwrap();
    assert_eq!(hosts.received(), logs);

    fs::write(hosts.path("mined/notes.txt"), "").unwrap();
    assert_eq!(hosts.ship(vec![resuming_in(&[(1, 9), (2, 4)]), resuming_in(&[(1, 8)])]).unwrap(), 0);
    assert_eq!(hosts.received(), ["1_8_99.dbf", "1_9_99.dbf", "2_1_99.dbf", "notes.txt"]);

    // A position that was set back needs the log again.
    assert_eq!(hosts.ship(vec![resuming_in(&[(1, 7)])]).unwrap(), 10);
}

#[test]
fn two_receivers_never_share_a_folder() {
    let hosts = Hosts::start();
    assert!(LogFolder::open(&hosts.path("mined")).is_err_and(|error| error.cause().contains("another receiver")));
}
