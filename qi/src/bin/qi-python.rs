//! qi with Python linked in. `qi` hands over to it when there is a Python extension to load.

fn main() -> std::process::ExitCode {
    qi::internal::main(qi::internal::Parts {
        python: Some(qi::internal::python_host),
        ..Default::default()
    })
}
