//! The projects that a request or a name lookup covers.

#[derive(Clone)]
pub enum ProjectScope {
    /// Every visible project.
    All,
    /// One project without its subprojects. A name lookup finds only the values that its issues accept.
    Project(u64),
    /// A project with its subprojects, regardless of Redmine's setting for displaying them.
    Subtree(u64),
    /// The listed projects without their subprojects. A name lookup treats it as `All`.
    Ids(Vec<u64>),
}

impl ProjectScope {
    /// Keeps a URL under the 8 KB that web servers accept.
    pub const MAX_PROJECTS_PER_URL: usize = 100;

    /// Converts an optional `project_id` argument, which includes subprojects.
    pub fn from_optional_root(root_id: Option<u64>) -> Self {
        root_id.map_or(Self::All, Self::Subtree)
    }

    /// Returns the id of the single project or of the subtree's root.
    pub fn get_project_id(&self) -> Option<u64> {
        match self {
            Self::Project(id) | Self::Subtree(id) => Some(*id),
            Self::All | Self::Ids(_) => None,
        }
    }
}
