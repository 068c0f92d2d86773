//! The data model that orefine's stages share.
