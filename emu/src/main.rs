fn main() -> std::process::ExitCode {
    trapbox::cli::main()
}
