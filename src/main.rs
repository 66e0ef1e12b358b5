fn main() -> std::process::ExitCode {
    pg2search::cli::main()
}
