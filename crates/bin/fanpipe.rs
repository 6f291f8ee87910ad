fn main() -> std::process::ExitCode {
    fanpipe_command::main()
}
