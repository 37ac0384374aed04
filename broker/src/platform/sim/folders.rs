//! A disk's names: the tree that a reader sees, the one on the platter, and the changes in between.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind},
    path::{Component, Path},
    sync::Arc,
};

use super::{inode::SharedInode, lock};

type FolderId = usize;
/// A folder, and a name in it.
type Place = (FolderId, String);
const ROOT: FolderId = 0;

#[derive(Clone)]
pub(super) enum Node {
    Folder(FolderId),
    File(SharedInode),
}

impl Node {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(one), Self::Folder(other)) => one == other,
            (Self::File(one), Self::File(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

/// A creation has no `from`, a removal no `to`, and a rename has both and is atomic.
struct Move {
    node: Node,
    from: Option<Place>,
    to: Option<Place>,
    synced: bool,
}

impl Move {
    fn apply(&self, names: &mut BTreeMap<Place, Node>) {
        self.from.as_ref().map(|from| names.remove(from));
        self.to.clone().map(|to| names.insert(to, self.node.clone()));
    }
}

#[derive(Default)]
pub(super) struct Folders {
    cached: BTreeMap<Place, Node>,
    durable: BTreeMap<Place, Node>,
    /// Oldest first. A synced move stays only to keep its place behind earlier ones.
    unsynced: VecDeque<Move>,
    last_folder: FolderId,
}

/// A relative path starts at the root.
fn names_in(path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    names
}

impl Folders {
    fn walk(&self, names: Vec<String>) -> io::Result<FolderId> {
        names.into_iter().try_fold(ROOT, |folder, name| match self.cached.get(&(folder, name)) {
            Some(Node::Folder(child)) => Ok(*child),
            Some(Node::File(_)) => Err(ErrorKind::NotADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        })
    }

    fn place(&self, path: &Path) -> io::Result<Place> {
        let mut names = names_in(path);
        let name = names.pop().ok_or(ErrorKind::IsADirectory)?;
        Ok((self.walk(names)?, name))
    }

    fn find(&self, path: &Path) -> io::Result<(Place, Node)> {
        let place = self.place(path)?;
        let node = self.cached.get(&place).ok_or(ErrorKind::NotFound)?.clone();
        Ok((place, node))
    }

    fn children(&self, folder: FolderId) -> impl Iterator<Item = (&str, &Node)> {
        let range = self.cached.range((folder, String::new())..(folder + 1, String::new()));
        range.map(|((_, name), node)| (name.as_str(), node))
    }

    fn change(&mut self, node: Node, from: Option<Place>, to: Option<Place>) {
        let change = Move { node, from, to, synced: false };
        change.apply(&mut self.cached);
        self.unsynced.push_back(change);
    }

    pub fn exists(&self, path: &Path) -> bool {
        names_in(path).is_empty() || self.find(path).is_ok()
    }

    pub fn file(&mut self, path: &Path, create: bool) -> io::Result<SharedInode> {
        let place = self.place(path)?;
        match self.cached.get(&place) {
            Some(Node::File(inode)) => Ok(inode.clone()),
            Some(Node::Folder(_)) => Err(ErrorKind::IsADirectory.into()),
            None if create => {
                let inode = SharedInode::default();
                self.change(Node::File(inode.clone()), None, Some(place));
                Ok(inode)
            }
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        let mut folder = ROOT;
        let mut names = names_in(path).into_iter().peekable();
        while let Some(name) = names.next() {
            let place = (folder, name);
            folder = match (self.cached.get(&place), names.peek()) {
                (Some(Node::Folder(child)), _) => *child,
                (Some(Node::File(_)), Some(_)) => return Err(ErrorKind::NotADirectory.into()),
                (Some(Node::File(_)), None) => return Err(ErrorKind::AlreadyExists.into()),
                (None, _) => {
                    self.last_folder += 1;
                    self.change(Node::Folder(self.last_folder), None, Some(place));
                    self.last_folder
                }
            };
        }
        Ok(())
    }

    pub fn list(&self, path: &Path) -> io::Result<impl Iterator<Item = (&str, &Node)>> {
        Ok(self.children(self.walk(names_in(path))?))
    }

    /// What the files at any depth under `path` take up.
    pub fn used_bytes(&self, path: &Path) -> u64 {
        let children = self.list(path).into_iter().flatten();
        let sizes = children.map(|(name, node)| match node {
            Node::Folder(_) => self.used_bytes(&path.join(name)),
            Node::File(inode) => lock(inode).used_bytes(),
        });
        sizes.sum()
    }

    pub fn rename(&mut self, from_path: &Path, to_path: &Path) -> io::Result<()> {
        let ((from, node), to) = (self.find(from_path)?, self.place(to_path)?);
        let refusal = match (&node, self.cached.get(&to)) {
            _ if from == to => return Ok(()),
            _ if names_in(to_path).starts_with(&names_in(from_path)) => ErrorKind::InvalidInput,
            (Node::File(_), Some(Node::Folder(_))) => ErrorKind::IsADirectory,
            (Node::Folder(_), Some(Node::File(_))) => ErrorKind::NotADirectory,
            (_, Some(Node::Folder(old))) if self.children(*old).next().is_some() => {
                ErrorKind::DirectoryNotEmpty
            }
            _ => {
                self.change(node, Some(from), Some(to));
                return Ok(());
            }
        };
        Err(refusal.into())
    }

    pub fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path, false)?;
        self.remove_tree(path)
    }

    pub fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        if self.list(path)?.next().is_some() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.remove_tree(path)
    }

    pub fn remove_tree(&mut self, path: &Path) -> io::Result<()> {
        let (place, node) = self.find(path)?;
        self.change(node, Some(place), None);
        Ok(())
    }

    pub fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.walk(names_in(path))?;
        for change in &mut self.unsynced {
            change.synced |= change.from.iter().chain(&change.to).any(|place| place.0 == folder);
        }
        while let Some(change) = self.unsynced.pop_front_if(|change| change.synced) {
            change.apply(&mut self.durable);
        }
        Ok(())
    }

    /// Makes the name durable, and those of the folders above it.
    pub fn sync_path(&mut self, path: &Path) -> io::Result<()> {
        path.ancestors().skip(1).try_for_each(|folder| self.sync_dir(folder))
    }

    /// Keeps none, all or some of the unsynced changes, to names and to files alike.
    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        let keep_percent = [0, 100, 50, 80][rng.usize(..4)];
        for change in std::mem::take(&mut self.unsynced) {
            let is_there = |from| self.durable.get(from).is_some_and(|node| node.is(&change.node));
            let is_possible = change.from.as_ref().is_none_or(is_there);
            if change.synced || (is_possible && rng.u8(..100) < keep_percent) {
                change.apply(&mut self.durable);
            }
        }
        self.cached.clone_from(&self.durable);
        for node in self.cached.values() {
            if let Node::File(inode) = node {
                lock(inode).lose_power(rng);
            }
        }
    }
}
