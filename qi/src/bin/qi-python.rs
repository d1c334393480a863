//! qi with Python linked in. `qi` hands over to it when there is a Python extension to load.

fn main() -> std::process::ExitCode {
    qi::cli::main(qi::cli::Parts { python: Some(qi::extensions::python::host), ..Default::default() })
}
