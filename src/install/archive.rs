//! A release archive: a gzipped tar of one folder that holds a build and its manifest.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use super::checked;
use super::tree::{Item, Listed, MANIFEST, Tree, hash, parse_manifest};
use crate::model::{Code, Error, OsText, Result};

/// The plain files, by their paths inside the top folder.
fn files(archive: &[u8]) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    let unzipped = flate2::read::GzDecoder::new(archive).take(checked::LARGEST_FILE.0);
    for entry in tar::Archive::new(unzipped).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if let Some((_, path)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
            entry.read_to_end(&mut bytes)?;
            files.insert(path.to_owned(), bytes);
        }
    }
    Ok(files)
}

fn tree(archive: &[u8]) -> Result<Tree, String> {
    let mut files = files(archive).map_err(|cause| format!("it cannot be unpacked as a .tar.gz: {cause}"))?;
    let manifest = parse_manifest(&files.remove(MANIFEST).ok_or("it has no manifest")?)?;
    let item = |(path, listed): (String, Listed)| match (listed, files.remove(&path)) {
        (Listed::Link(to), _) => Ok((path, Item::Link(to))),
        (Listed::File { hash: wanted }, Some(bytes)) if hash(&bytes) == wanted => Ok((path, Item::File(bytes))),
        _ => Err(format!("its {path} is not as its manifest says")),
    };
    manifest.into_iter().map(item).collect::<Result<_, _>>().map(Tree)
}

/// The build in an archive that only `owners` can have written.
pub fn unpack(path: &Path, owners: &[u32]) -> Result<Tree> {
    let archive = checked::read(path, owners).map_err(|error| match error.code {
        Code::Untrusted => error.hint("check it against SHA256SUMS, and give a copy that only you can write to"),
        _ => error.code(Code::BadPath),
    })?;
    tree(&archive).map_err(|why| {
        Error::new(Code::Untrusted, format!("{} is refused: {why}", OsText::from(path)))
            .hint("give a release archive, and check it against SHA256SUMS")
    })
}
