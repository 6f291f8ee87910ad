fn main() -> std::process::ExitCode {
    fanpipe_cli::main()
}
