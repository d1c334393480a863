//! The four protocols, retries, networks, and the subcommands that set them up.

mod protocols;
