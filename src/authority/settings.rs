//! The settings in force: the file as it is now.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use crate::config::Settings;
use crate::model::Result;

type Stamp = Option<(u64, u64, i64, i64)>;

struct Loaded {
    stamp: Stamp,
    current: Result<Rc<Settings>>,
    last_good: Option<Rc<Settings>>,
}

pub struct Watched {
    path: PathBuf,
    loaded: RefCell<Option<Loaded>>,
}

impl Watched {
    pub fn new(path: PathBuf) -> Self {
        Self { path, loaded: RefCell::new(None) }
    }

    /// For a launch, which a mistake in the file refuses.
    pub fn current(&self) -> Result<Rc<Settings>> {
        let stamp = self.path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let mut loaded = self.loaded.borrow_mut();
        if let Some(loaded) = loaded.as_ref().filter(|loaded| loaded.stamp == stamp) {
            return loaded.current.clone();
        }
        let current = Settings::load(&self.path).map(Rc::new);
        let last_good = current.clone().ok().or_else(|| loaded.take()?.last_good);
        loaded.insert(Loaded { stamp, current, last_good }).current.clone()
    }

    /// For everything else, so that a mistake in the file does not keep anyone from stopping a seat.
    pub fn last_good(&self) -> Result<Rc<Settings>> {
        self.current()
            .or_else(|error| self.loaded.borrow().as_ref().and_then(|loaded| loaded.last_good.clone()).ok_or(error))
    }
}
