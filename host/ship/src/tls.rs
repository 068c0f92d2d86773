//! TLS for both sides, from PEM files.

use std::fmt::Display;
use std::path::Path;

use openssl::ssl::{SslAcceptor, SslConnector, SslFiletype, SslMethod, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use orefine_model::{Error, Result};

pub fn acceptor(certificate: &Path, key: &Path) -> Result<SslAcceptor> {
    let mut builder =
        SslAcceptor::mozilla_modern_v5(SslMethod::tls_server()).map_err(unusable("certificate", certificate))?;
    builder.set_certificate_chain_file(certificate).map_err(unusable("certificate", certificate))?;
    builder.set_private_key_file(key, SslFiletype::PEM).map_err(unusable("key", key))?;
    builder.check_private_key().map_err(unusable("key", key))?;
    Ok(builder.build())
}

/// Trusts the certificates in `authority`, and no others.
pub fn connector(authority: &Path) -> Result<SslConnector> {
    let pem = std::fs::read(authority).map_err(unusable("CA", authority))?;
    let certificates = X509::stack_from_pem(&pem).map_err(unusable("CA", authority))?;
    if certificates.is_empty() {
        return Err(unusable("CA", authority)("it holds no certificate"));
    }
    let build = || {
        let mut store = X509StoreBuilder::new()?;
        certificates.into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
        store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(SslVersion::TLS1_3))?;
        builder.set_cert_store(store.build());
        Ok::<_, openssl::error::ErrorStack>(builder.build())
    };
    build().map_err(unusable("CA", authority))
}

fn unusable<E: Display>(what: &str, path: &Path) -> impl FnOnce(E) -> Error {
    move |error| {
        Error::usage(format!("cannot use the {what} file: {error}"))
            .at(path.display())
            .with_remedy("give readable PEM files, with a key that fits the certificate and has no passphrase")
    }
}
