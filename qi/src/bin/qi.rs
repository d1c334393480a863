fn main() -> std::process::ExitCode {
    qi::cli::main(qi::cli::Parts::default())
}
