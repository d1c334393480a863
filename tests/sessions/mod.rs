//! Session files, compaction, skills and export.
