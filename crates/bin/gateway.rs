fn main() -> std::process::ExitCode {
    fanpipe_gateway::main()
}
