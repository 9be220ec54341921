pub mod apply;
pub mod logs;
pub mod path;
pub mod report;
pub mod show;
pub mod status;
