//! The schema file on disk.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::guard::{self, Admitted};
use super::refusal::{Refusal, shown};
use crate::bom;
use crate::commands::SchemaFile;
use crate::problem::Problem;
use crate::schema::Source;

#[derive(Clone, Debug, Serialize)]
pub struct Saved {
    pub path: String,
    pub text: String,
    /// Changes when the text does.
    pub version: String,
}

impl Saved {
    pub fn new(path: &Path, text: String) -> Saved {
        Saved {
            path: path.display().to_string(),
            version: hex::encode(Sha256::digest(&text)),
            text,
        }
    }

    /// A file that does not exist yet is an empty one.
    pub fn read(path: &Path) -> Result<Saved, Problem> {
        let text = match path.try_exists() {
            Ok(false) => String::new(),
            _ => Source::read(path)?.text,
        };
        Ok(Saved::new(path, text))
    }

    /// The file, if it is still the one that the page opened.
    pub fn read_version(path: &Path, version: &str) -> Result<Saved, Refusal> {
        let saved = Saved::read(path)?;
        if saved.version == version {
            return Ok(saved);
        }
        let problem = Problem::error(format!(
            "{} has changed on disk since it was opened",
            saved.path
        ));
        Err(Refusal::conflict(
            problem.fix("open the file on disk, and make your changes again"),
        ))
    }

    pub fn parsed(&self) -> SchemaFile {
        SchemaFile::parse(self.source(self.text.clone()))
    }

    /// Reads text from the page, if it is a change that the page may make to this file.
    pub fn admit(&self, text: String) -> Result<Admitted, Refusal> {
        let (draft, saved) = (self.source(text), self.source(self.text.clone()));
        guard::admit(&draft, &saved, &|name| std::env::var(name).ok())
            .map_err(|problems| shown(problems, &draft).into())
    }

    fn source(&self, text: String) -> Source {
        Source {
            name: self.path.clone(),
            text,
        }
    }
}

/// Readers see the old text or the new, never a part. A link is followed, and the file keeps its
/// permissions and its byte order mark.
pub fn write(path: &Path, text: &str) -> Result<(), Problem> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut draft = target.clone().into_os_string();
    draft.push(format!(".{:08x}.tmp", rand::random::<u32>()));
    let draft = PathBuf::from(draft);
    replace(&target, &draft, text).map_err(|error| {
        let _ = fs::remove_file(&draft);
        Problem::error(format!("cannot write {}: {error}", path.display())).fix(
            "see that the file and its directory can be written, or copy the text from Output JSON",
        )
    })
}

fn replace(target: &Path, draft: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .open(draft)?;
    if let Ok(old) = fs::metadata(target) {
        if old.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        file.set_permissions(old.permissions())?;
        if fs::read(target)?.starts_with(bom::MARK.as_bytes()) {
            file.write_all(bom::MARK.as_bytes())?;
        }
    }
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, target)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_write_keeps_the_link_the_permissions_and_the_mark() {
        let directory = tempfile::tempdir().unwrap();
        let [real, link] = ["real.json", "link.json"].map(|name| directory.path().join(name));
        fs::write(&real, "\u{feff}[]").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&real, &link).unwrap();

        write(&link, "[1]").unwrap();

        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "\u{feff}[1]");
        assert_eq!(
            fs::metadata(&real).unwrap().permissions().mode() & 0o777,
            0o640
        );
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_read_only_file_is_left_alone() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("schema.json");
        fs::write(&path, "[]").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();

        assert!(
            write(&path, "[1]")
                .unwrap_err()
                .message
                .starts_with("cannot write")
        );
        assert_eq!(fs::read_to_string(&path).unwrap(), "[]");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
