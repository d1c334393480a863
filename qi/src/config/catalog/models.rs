//! A provider's list of models, built when it is first looked at. A run uses one provider of the
//! many presets.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use crate::config::Model;

type List = Vec<Arc<Model>>;

#[derive(Clone, Debug)]
pub struct Models(Arc<LazyLock<List, Box<dyn FnOnce() -> List + Send>>>);

impl Models {
    pub(super) fn later(build: impl FnOnce() -> List + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(build))))
    }

    /// The list, unless it is a preset's that nobody has looked at.
    pub fn if_built(&self) -> &[Arc<Model>] {
        LazyLock::get(&self.0).map_or(&[], Vec::as_slice)
    }
}

impl From<List> for Models {
    fn from(list: List) -> Self {
        let models = Self::later(|| list);
        LazyLock::force(&models.0);
        models
    }
}

impl Deref for Models {
    type Target = List;

    fn deref(&self) -> &List {
        &self.0
    }
}

impl<'a> IntoIterator for &'a Models {
    type Item = &'a Arc<Model>;
    type IntoIter = std::slice::Iter<'a, Arc<Model>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
