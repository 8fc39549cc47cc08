//! Working directories and umasks.

use super::{Files, InodeId, graft, tree::Tree};

/// Names a working directory and a umask: what `CLONE_FS` shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ContextId(u32);

#[derive(Clone)]
pub(crate) struct Context {
    pub directory: InodeId,
    pub umask: u32,
    users: u32,
}

impl Files {
    pub fn first_context(&mut self) -> ContextId {
        let directory = graft::find(&mut self.tree, &self.layout.current_dir).unwrap_or(Tree::ROOT);
        ContextId(self.contexts.insert(Context { directory: self.tree.hold(directory), umask: 0o022, users: 1 }))
    }

    pub fn context(&self, id: ContextId) -> &Context {
        self.contexts.get(id.0)
    }

    pub(super) fn context_mut(&mut self, id: ContextId) -> &mut Context {
        self.contexts.get_mut(id.0)
    }

    pub fn share_context(&mut self, id: ContextId) -> ContextId {
        self.context_mut(id).users += 1;
        id
    }

    pub fn copy_context(&mut self, id: ContextId) -> ContextId {
        let copy = Context { users: 1, ..self.context(id).clone() };
        self.tree.hold(copy.directory);
        ContextId(self.contexts.insert(copy))
    }

    pub fn release_context(&mut self, id: ContextId) {
        self.context_mut(id).users -= 1;
        if self.context(id).users == 0 {
            self.tree.release(self.contexts.remove(id.0).directory);
        }
    }
}
