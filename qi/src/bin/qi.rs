fn main() -> std::process::ExitCode {
    qi::internal::main(qi::internal::Parts::default())
}
