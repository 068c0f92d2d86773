//! The folder or S3 prefix that a plugin may put objects in.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Attribute, Attributes, MultipartUpload, ObjectStore, PutPayload};
use orefine_model::{Error, Lob, Result};
use url::Url;

use super::{causes, s3};
use crate::plugin::broken;
use crate::sandbox::RUNTIME;
use crate::{Grants, S3Config, codes};

/// S3 takes up to 10,000 parts of at least 5 MiB.
const SMALLEST_PART: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 2;
/// S3's limit on a key.
const LONGEST_PATH: usize = 1024;
const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

/// Tests that a granted store takes objects, and leaves none in it. Returns its URL, if one is granted.
pub fn check_store(grants: &Grants) -> Result<Option<String>> {
    let is_s3 = grants.store.as_deref().is_some_and(|place| place.starts_with("s3://"));
    // A folder that is opened for writing would be created.
    let Some(store) = GrantedStore::open(grants, !is_s3)? else { return Ok(None) };
    match &store.objects {
        Some(objects) => store.try_upload(objects.as_ref())?,
        None => store.try_folder()?,
    }
    Ok(Some(store.url.into()))
}

pub(crate) struct GrantedStore {
    /// `None` when writes are discarded.
    objects: Option<Arc<dyn ObjectStore>>,
    prefix: Path,
    url: Url,
}

impl GrantedStore {
    pub fn open(grants: &Grants, discards_writes: bool) -> Result<Option<Self>> {
        let place = grants.store.as_deref();
        if grants.s3.is_some() && !place.is_some_and(|place| place.starts_with("s3://")) {
            return Err(Error::usage("`grants.s3` is set, but `grants.store` is not an s3:// URL"));
        }
        let store = match place {
            None => return Ok(None),
            Some(url) if url.starts_with("s3://") => Self::s3(url, &grants.s3.clone().unwrap_or_default()),
            Some(other) if other.is_empty() || other.contains("://") => Err(wrong("is not a folder or an s3:// URL")),
            Some(folder) => Self::folder(folder.as_ref(), !discards_writes),
        }?;
        Ok(Some(Self { objects: store.objects.filter(|_| !discards_writes), ..store }))
    }

    fn folder(folder: &std::path::Path, creates: bool) -> Result<Self> {
        let unusable = |error: &dyn std::fmt::Display| wrong(&format!("{} cannot be used: {error}", folder.display()));
        let absolute = match creates {
            true => std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize()),
            false => folder.canonicalize().or_else(|_| std::path::absolute(folder)),
        };
        let absolute = absolute.map_err(|error| unusable(&error))?;
        let url = Url::from_directory_path(&absolute).map_err(|()| unusable(&"it has no URL"))?;
        let files = creates.then(|| LocalFileSystem::new_with_prefix(&absolute)).transpose();
        let files = files.map_err(|error| unusable(&error))?;
        let objects = files.map(|files| Arc::new(files.with_fsync(true)) as Arc<dyn ObjectStore>);
        Ok(Self { objects, prefix: Path::default(), url })
    }

    fn s3(url: &str, config: &S3Config) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| url.username().is_empty() && url.password().is_none());
        let url = url.filter(|url| url.query().is_none() && url.fragment().is_none() && url.port().is_none());
        let malformed = || wrong("must look like s3://BUCKET/PREFIX");
        let url = url.ok_or_else(malformed)?;
        let bucket = url.host_str().ok_or_else(malformed)?;
        let prefix = Path::from_url_path(url.path()).map_err(|_| malformed())?;
        let s3 = s3::builder(config)?.with_bucket_name(bucket).build();
        let s3 = s3.map_err(|error| Error::usage(format!("`grants.s3` cannot be used: {error}")))?;
        Ok(Self { objects: Some(Arc::new(s3)), prefix, url })
    }

    /// To begin an upload takes the same right as to put an object, and an upload that is aborted makes none.
    fn try_upload(&self, objects: &dyn ObjectStore) -> Result<()> {
        let (path, _) = self.locate("orefine-check")?;
        let upload = async {
            let mut upload = objects.put_multipart_opts(&path, Default::default()).await?;
            if upload.abort().await.is_err() {
                tracing::warn!("an empty upload stays unfinished in {}, since it could not be aborted", self.url);
            }
            Ok::<(), object_store::Error>(())
        };
        match RUNTIME.block_on(async { tokio::time::timeout(CHECK_TIMEOUT, upload).await }) {
            Ok(outcome) => outcome.map_err(|error| self.failure(&error)),
            Err(_) => Err(Error::new(codes::STORE_UNAVAILABLE, format!("the store {} gives no answer", self.url))),
        }
    }

    fn try_folder(&self) -> Result<()> {
        let folder = self.url.to_file_path().unwrap_or_default();
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
        tempfile::tempfile_in(nearest).map(drop).map_err(|error| {
            Error::new(codes::STORE_REFUSED, format!("{} cannot be written: {error}", nearest.display()))
                .with_remedy("check `grants.store`, and orefine's rights there")
        })
    }

    pub fn denial() -> Error {
        Error::new(codes::DENIED, "the plugin needs a store, and none is granted").with_remedy(
            "to allow it, set in its [[plugin]]: grants = { store = \"s3://BUCKET/PREFIX\" }, or name a folder",
        )
    }

    /// Returns the object's URL once it is durable.
    pub async fn put(&self, name: &str, content: Lob, content_type: Option<String>) -> Result<String> {
        let (path, url) = self.locate(name)?;
        if content_type.as_ref().is_some_and(|text| reqwest::header::HeaderValue::from_str(text).is_err()) {
            return Err(broken("a content type has a control character"));
        }
        let Some(objects) = &self.objects else { return Ok(url) };
        let mut attributes = Attributes::new();
        if let Some(content_type) = content_type.filter(|_| self.url.scheme() == "s3") {
            attributes.insert(Attribute::ContentType, content_type.into());
        }
        if content.size() <= SMALLEST_PART {
            let whole = part(&content, 0, SMALLEST_PART)?;
            objects.put_opts(&path, whole, attributes.into()).await.map_err(|error| self.failure(&error))?;
        } else {
            let upload = objects.put_multipart_opts(&path, attributes.into()).await;
            self.put_parts(Upload(Some(upload.map_err(|error| self.failure(&error))?)), &content).await?;
        }
        Ok(url)
    }

    /// The name is never printed, since a plugin may have made it from a row.
    fn locate(&self, name: &str) -> Result<(Path, String)> {
        if name.starts_with('/') || name.split(['/', '\\']).any(|part| part == "..") {
            return Err(Error::new(codes::DENIED, format!("the plugin named an object outside {}", self.url))
                .with_remedy("no grant allows `..` or a leading `/`; set `grants.store` to the place that is meant"));
        }
        let is_plain = |part: &str| !part.is_empty() && part.len() <= 240 && !part.contains(['\\', '#']);
        let path = Path::parse(format!("{}/{name}", self.prefix)).ok();
        let path = path.filter(|path| name.split('/').all(is_plain) && path.as_ref().len() <= LONGEST_PATH);
        let path = path.ok_or_else(|| {
            broken("an object's name is too long, or has an empty part, `.`, `#`, `\\` or a control character")
        })?;
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(name.split('/'));
        }
        Ok((path, url.into()))
    }

    async fn put_parts(&self, mut upload: Upload, content: &Lob) -> Result<()> {
        let parts = upload.0.as_mut().expect("it is taken only when done");
        let part_size = SMALLEST_PART.max(content.size().div_ceil(MOST_PARTS));
        let mut offsets = (0..content.size()).step_by(part_size as usize);
        let mut in_flight = FuturesUnordered::new();
        loop {
            for offset in offsets.by_ref().take(PARTS_IN_FLIGHT - in_flight.len()) {
                in_flight.push(parts.put_part(part(content, offset, part_size)?));
            }
            match in_flight.next().await {
                Some(done) => done.map_err(|error| self.failure(&error))?,
                None => break,
            }
        }
        parts.complete().await.map_err(|error| self.failure(&error))?;
        upload.0 = None;
        Ok(())
    }

    /// The library's own text names the object, so only the kind of fault is passed on.
    fn failure(&self, error: &object_store::Error) -> Error {
        use object_store::Error as E;
        let io = causes(error).find_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind);
        let text = error.to_string();
        let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0).filter(|it| it.len() < 60);
        let status = between("status code: ", ":");
        let code = between("<Code>", "</Code>");
        // S3 answers so for a bucket in another region, and the library does not pass the status on.
        let is_redirected = text.contains("redirect without LOCATION");
        let why = match (status, code, io) {
            _ if is_redirected => "the bucket is in another region".into(),
            (Some(status), Some(code), _) => format!("{status}, {code}"),
            (Some(status), ..) => status.to_owned(),
            (.., Some(kind)) => kind.to_string(),
            _ if text.contains("certificate") => "its TLS certificate is not trusted".into(),
            _ => "no answer".into(),
        };
        let will_pass = match error {
            E::NotFound { .. } | E::PermissionDenied { .. } | E::Unauthenticated { .. } => false,
            _ if is_redirected || status.is_some_and(|status| s3::is_refusal(status, code)) => false,
            _ => !matches!(io, Some(ErrorKind::PermissionDenied | ErrorKind::NotADirectory | ErrorKind::IsADirectory)),
        };
        match will_pass {
            true => Error::new(codes::STORE_UNAVAILABLE, format!("the store {} is unavailable: {why}", self.url)),
            false => Error::new(codes::STORE_REFUSED, format!("the store {} refused an object: {why}", self.url))
                .with_remedy("check that it exists in that region, and that orefine's credentials are current and may write to it"),
        }
    }
}

/// Aborted if it is dropped unfinished, by an error or the time limit, so that its parts are not kept and billed.
struct Upload(Option<Box<dyn MultipartUpload>>);

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut upload), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}

fn part(content: &Lob, offset: u64, size: u64) -> Result<PutPayload> {
    if let (Lob::Inline(whole), true) = (content, size >= content.size()) {
        return Ok(bytes::Bytes::from_owner(whole.clone()).into());
    }
    let mut bytes = vec![0; size.min(content.size() - offset) as usize];
    content.read_at(offset, &mut bytes)?;
    Ok(bytes.into())
}

fn wrong(complaint: &str) -> Error {
    Error::usage(format!("`grants.store` {complaint}"))
}
