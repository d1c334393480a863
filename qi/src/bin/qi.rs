fn main() -> std::process::ExitCode {
    qi::cli::main()
}
